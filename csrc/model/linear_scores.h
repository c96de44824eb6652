#pragma once

#include "kernel/matrix.h"
#include "parallel/thread_pool.h"

namespace widemargin {

struct LinearWeights {
  const double* weights;
  const double* intercepts;
  Index models;
  bool by_feature;  // whether the models' weights of one feature lie together, and not each model's own
};

// Writes each row's scores to `scores`, and the place of its highest to `best`, whichever is not null.
// A row's results do not depend on the other rows. Returns whether all the scores are finite.
bool linear_scores(const Matrix& X, LinearWeights model, double* scores, Index* best, ThreadPool& pool);

}  // namespace widemargin
