// The quadratic model of a proximal Newton step, which is a lasso: minimise |x|_1 - g'(x - w) + 1/2 (x - w)'H(x - w).
#pragma once

#include <cmath>
#include <vector>

#include "common/buffer.h"
#include "parallel/thread_pool.h"

namespace widemargin {

// A sparse matrix, stored line by line.
struct SparseLines {
  std::vector<Index> starts = {0};
  std::vector<std::int32_t> places;
  std::vector<double> values;

  Index lines() const { return length(starts) - 1; }
  SparseLines transposed(Index width) const;
};

// How far x is from optimal, where `descent` is minus the slope of the smooth part.
inline double lasso_violation(double x, double descent) {
  return x == 0 ? std::abs(descent) - 1 : std::abs(descent - std::copysign(1.0, x));
}

// Both improve x, with descent = g - H(x - w), and end early if no violation is above `goal`.

// For H = B'B, given the columns of B, which has `height` rows. Makes at most `most` sweeps, and returns their number.
Index lasso_by_columns(const SparseLines& columns, Index height, double goal, Index most, Monitor& monitor,
                       std::vector<double>& x, std::vector<double>& descent);

// For a whole H, stored row by row. It ends at the minimum over the signs that a few sweeps find, and so does not feel
// how H is conditioned. A second factor gains more in the next Newton step, whose model is a better one.
void lasso_by_matrix(const std::vector<double>& H, double goal, ThreadPool& pool, std::vector<double>& x,
                     std::vector<double>& descent);

}  // namespace widemargin
