// From data to a model: one decision function, or one for each pair of classes (one-vs-one), with its sigmoid.
#pragma once

#include <cstdint>

#include "kernel/kernel.h"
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

  Index outputs() const { return std::max<Index>(classes * (classes - 1) / 2, 1); }
};

// The caller's arrays for the result, all zeros. Pairs run (0, 1), (0, 2), ..., and are positive for their first class.
struct Fit {
  Index* support;      // rows: takes the support vectors, grouped by class
  Index* class_sizes;  // classes
  // max(classes - 1, 1) x rows. Takes lines of one item for each support vector, end to end: a vector of class c has
  // its coefficient against class o in line o - (o > c).
  double* coefficients;
  // One for each output. A class without weight loses each of its pairs by a constant score.
  double* intercepts;
  double* squared_norms;  // |w|^2
  Index* steps;
  std::uint8_t* statuses;  // a Status, or kNoMargin
  double* sigmoids;        // 2 x outputs, if there are folds
};

constexpr std::uint8_t kNoMargin = 4;

// The certificate over all the problems of a fit.
struct Report {
  void add(const Report& other);

  double violation = 0, rounding = 0, tolerance = 0;  // the greatest
  double gap = 0;                                     // the sum
  Index kernel_values = 0, uncertified = 0;
  double epsilon = 0;  // that a nu-SVR has found
};

// One model to train. There must be a row of positive weight and, with classes, two classes that have one. A nu must be
// feasible.
struct Job {
  TrainingSet data;
  Formulation formulation;
  Fit fit;
};

// Trains models on the rows of one kernel. The problems of them all run side by side within one budget of memory, and
// each model reports an equal share of their kernel values. The results do not depend on the size of the pool, whose
// monitor counts finished pairs.
std::vector<Report> train(const std::vector<Job>& jobs, const Kernel& kernel, const Settings& settings,
                          ThreadPool& pool);
// The same on the rows of a cluster.
std::vector<Report> train(const std::vector<Job>& jobs, remote::Cluster& cluster, Settings settings, ThreadPool& pool);

// One problem on the kernel's rows.
Solution solve_alone(const Problem& problem, const Kernel& kernel, const Settings& settings, ThreadPool& pool);

}  // namespace widemargin
