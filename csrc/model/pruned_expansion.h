#pragma once

#include <optional>

#include "kernel/tree/cell.h"

namespace widemargin {

// Weighted sums of a narrow radial kernel, over the support vectors in a k-d tree. Each row goes down the tree, and
// leaves out the cells that are far from it. A row's results do not depend on the other rows.
template <class Real>
class PrunedExpansion {
 public:
  // Rows that go down together, enough for each cell to meet several.
  static constexpr Index kBatch = 1024;

  PrunedExpansion(const KdTree& tree, const double* weights, const Tuning& tuning, ThreadPool& pool);

  // sums[r] = the weighted sum for rows[r], and errors[r] a bound on its rounding and on what was left out.
  void sums(const Matrix& X, Indices rows, double* sums, double* errors) const;

 private:
  struct Leaf {
    std::optional<Cell<Real>> cell;
    ScaledWeights<Real> scaled;
  };

  void descend(Index node, const double* const* points, Indices arriving, double* sums, double* errors) const;

  const KdTree& tree_;
  const double cutoff_;
  std::vector<Leaf> leaves_;        // by node
  std::vector<double> magnitudes_;  // of each node's weights
};

}  // namespace widemargin
