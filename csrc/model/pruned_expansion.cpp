#include "model/pruned_expansion.h"

namespace widemargin {

template <class Real>
PrunedExpansion<Real>::PrunedExpansion(const KdTree& tree, const double* weights, const Tuning& tuning,
                                       ThreadPool& pool)
    : tree_(tree), cutoff_(pruning_cutoff<Real>(tuning)), leaves_(tree.nodes().size()), magnitudes_(leaves_.size()) {
  const std::vector<KdTree::Node>& nodes = tree.nodes();
  pool.run(length(nodes), 2.0 * tree.matrix().entries(), [&](Index n, int) {
    if (nodes[n].children) return;
    const Indices vectors = tree.order().slice(nodes[n].first, nodes[n].last - nodes[n].first);
    leaves_[n].cell.emplace(tree, n, vectors, cutoff_);
    leaves_[n].scaled.assign(gather(weights, vectors), std::vector<double>(vectors.size(), 1.0).data());
  });
  for (Index n = length(nodes) - 1; n >= 0; --n) {
    const Index child = nodes[n].children;
    magnitudes_[n] = child ? magnitudes_[child] + magnitudes_[child + 1] : leaves_[n].scaled.total_magnitude;
  }
}

template <class Real>
void PrunedExpansion<Real>::sums(const Matrix& X, Indices rows, double* sums, double* errors) const {
  std::fill_n(sums, rows.size(), 0.0);
  std::fill_n(errors, rows.size(), 0.0);
  RowPointers pointers;
  descend(0, pointers.assign(X, rows), first_indices(rows.size()), sums, errors);
}

template <class Real>
void PrunedExpansion<Real>::descend(Index n, const double* const* points, Indices arriving, double* sums,
                                    double* errors) const {
  std::vector<double> exponents(arriving.size());
  tree_.exponents(n, points, arriving, false, exponents.data());
  std::vector<Index> near(arriving.size());
  Index kept = 0;
  for (Index k = 0; k < arriving.size(); ++k) {
    const bool is_near = exponents[k] < cutoff_;
    near[kept] = arriving[k];
    kept += is_near;
    errors[arriving[k]] += !is_near * magnitudes_[n] * bound_on_value(exponents[k]);
  }
  if (kept == 0) return;
  const Index children = tree_.nodes()[n].children;
  if (children != 0) {
    for (const Index child : {children, children + 1}) descend(child, points, {near.data(), kept}, sums, errors);
    return;
  }
  const Cell<Real>& cell = *leaves_[n].cell;
  const ScaledWeights<Real>& scaled = leaves_[n].scaled;
  cell.for_each_tile(points, {near.data(), kept}, [&](Index first, const Measures<Real>& tile, const double* factors) {
    double own[kTileRows] = {}, masses[kTileRows] = {};
    loops<Real>().apply_and_sum(tile, cell.width(), scaled.weights.data(), scaled.magnitudes.data(), own, masses);
    for (int r = 0; r < tile.row_count; ++r) {
      sums[near[first + r]] += factors[r] * own[r] * scaled.unit;
      errors[near[first + r]] += factors[r] * cell.error(masses[r] * scaled.unit, scaled.total_magnitude);
    }
  });
}

template class PrunedExpansion<float>;
template class PrunedExpansion<double>;

}  // namespace widemargin
