// Methods for the linear kernel, which work on the weight vector w = X'b. They bring b near the optimum of the same
// problem, with no penalty on the bias, and leave the last steps and the certificate to the general solver.
#pragma once

#include <vector>

#include "kernel/linear_rows.h"
#include "qp/problem.h"

namespace widemargin {

// Each of these improves a feasible `b` in place, and returns its number of steps. The result lies in the box, and
// meets the totals only roughly. `max_steps` is negative for no limit.

// Picks the method by the shape of the data.
Index linear_start(const Problem& problem, const LinearRows& X, Index max_steps, ThreadPool& pool,
                   std::vector<double>& b);

// For many rows and few features.
Index primal_newton(const Problem& problem, const LinearRows& X, Index max_steps, ThreadPool& pool,
                    std::vector<double>& b);

// For many features.
Index coordinate_descent(const Problem& problem, const LinearRows& X, Index max_steps, ThreadPool& pool,
                         std::vector<double>& b);

// The b in the box that minimises (b - x)^2 / 2 + threshold |b|.
inline double shrink_into_box(double x, double threshold, double lower, double upper) {
  return std::min(std::max(x - std::min(std::max(x, -threshold), threshold), lower), upper);
}

}  // namespace widemargin
