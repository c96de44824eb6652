// Mini-batch subgradient descent on the primal problem, for one class against the rest:
//
//     minimise  1/2 |w|^2 + C sum_i s_i max(0, 1 - y_i (w . x_i + b))
#pragma once

#include <cstdint>
#include <vector>

#include "kernel/matrix.h"
#include "parallel/thread_pool.h"

namespace widemargin {

// The rows of one call: all of the data, or one chunk of a stream.
struct LabelledRows {
  Matrix X;
  Indices rows;                     // the ones to visit; not empty
  const Index* labels = nullptr;    // by row of X
  const double* weights = nullptr;  // s, by row of X; none negative
};

struct SubgradientSettings {
  double C = 1;
  double learning_rate = 1;
  Index batch_size = 1;  // at most total_rows
  Index total_rows = 1;  // in the whole objective, of which the rows of this call are a sample
  Index max_epochs = 1;
  double tol = 0;  // stop once the objective has stayed within this share of itself for half of the run; 0 never does
  std::uint64_t seed = 0;
};

// All that a descent carries from call to call, in the caller's arrays. They are zeros at the start, and are not valid
// after an exception. There are d features, and one model for each positive label.
struct SubgradientState {
  Indices positive_labels;
  double* totals = nullptr;     // 2: the count and the weight of the rows given so far
  double* means = nullptr;      // d: of the features over those rows, weighted
  double* variances = nullptr;  // d
  double* iterates = nullptr;   // models x (d + 1): w, then b
  double* averages = nullptr;   // models x (d + 1): the result
  double* clocks = nullptr;     // models x 2: the steps taken, and the sum of their squared subgradient norms
};

struct LossCurve {
  std::vector<double> objectives;  // of the averages after each epoch, summed over the models
  double drift = kInfinity;        // their relative range over the second half of the run, once it is long enough
};

// Advances `state` by some epochs. An epoch costs the entries of the rows for each model, and the call O(d) more.
// The threads share out the models and do not change them. Throws std::domain_error if float64 overflows.
LossCurve subgradient_descent(const LabelledRows& data, const SubgradientSettings& settings,
                              const SubgradientState& state, ThreadPool& pool);

}  // namespace widemargin
