// Solves a model's problems: one decision function, or one for each pair of classes (one-vs-one), with its sigmoid.
// fitting.h has what comes before and after.
#pragma once

#include <cstdint>

#include "common/pairs.h"
#include "common/zeroed_array.h"
#include "kernel/kernel.h"
#include "kernel/own_matrix.h"
#include "remote/cluster.h"
#include "train/calibration.h"
#include "train/formulation.h"

namespace widemargin {

// Arrays with an item for each row of the kernel's data, which the caller keeps alive.
struct TrainingSet {
  Index rows = 0;
  Index classes = 1;                // 1 for a model without classes
  const Index* labels = nullptr;    // with classes
  const double* y = nullptr;        // for regression
  const double* weights = nullptr;  // factors on C; a row whose weight is not positive is left out
  // Optional: coefficients to begin at, a line of `rows` items for each line of Fit::coefficients, and their
  // intercepts.
  const double* start = nullptr;
  const double* start_intercepts = nullptr;
  // For probabilities: see calibration.h.
  const Index* folds = nullptr;
  const double* prior_weights = nullptr;
  double prior_rows = 0;
  // Optional, with three or more classes: whether each pair is to be solved. The others' results stay zero.
  const std::uint8_t* wanted = nullptr;

  Index outputs() const { return output_count(classes); }
};

constexpr double kCertain = 40;  // log odds at which a sigmoid is 0 or 1 in float64

// The certificate over all the problems of a fit.
struct Report {
  void add(const Report& other);

  double violation = 0, rounding = 0, tolerance = 0;  // the greatest
  double gap = 0;                                     // the sum
  Index kernel_values = 0;
  double epsilon = 0;  // that a nu-SVR has found
};

// A trained model, in the layout of common/pairs.h.
struct Fit {
  Fit() = default;
  // With room for every row as a support vector.
  explicit Fit(const TrainingSet& data);

  // `no_margin` if any output has that, and otherwise that of the first output that is not certified.
  Status status() const;

  std::vector<Index> support;  // the training rows that are support vectors, grouped by class
  std::vector<Index> class_sizes;
  ZeroedArray coefficients;  // lines of one item for each support vector, end to end
  // One for each output. A class without weight loses each of its pairs by a constant score.
  std::vector<double> intercepts;
  std::vector<double> squared_norms;  // |w|^2
  std::vector<Index> steps;
  std::vector<Status> statuses;
  std::vector<double> sigmoids;  // each output's A, and then each one's B, if there are folds
  Report report;
  // Only after a Rescaling: its columns, and each output's weights, which take the place of the sum over the vectors.
  std::vector<Index> rescaled_columns;
  OwnMatrix weights;
};

// One model to train, which must pass `require_trainable`.
struct Job {
  TrainingSet data;
  Formulation formulation;
};

// Trains models on the rows of one kernel. The problems of them all run side by side within one budget of memory, and
// each model reports an equal share of their kernel values. The results do not depend on the size of the pool, whose
// monitor counts finished pairs.
std::vector<Fit> train(const std::vector<Job>& jobs, const Kernel& kernel, const Settings& settings, ThreadPool& pool);
// The same on the rows of a cluster.
std::vector<Fit> train(const std::vector<Job>& jobs, remote::Cluster& cluster, Settings settings, ThreadPool& pool);

// One problem on the kernel's rows.
Solution solve_alone(const Problem& problem, const Kernel& kernel, const Settings& settings, ThreadPool& pool);

}  // namespace widemargin
