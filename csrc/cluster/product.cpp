#include "cluster/product.h"

#include <utility>

#include "kernel/kernel.h"

namespace widemargin::cluster {
namespace {

// Columns are copied so many at a time. Each batch converts the rows again, and should stay in the last-level cache.
constexpr double kBatchBytes = 8 << 20, kLeastBatch = 128, kMostBatch = 8192;

// Packs into panels that outlive it. Dask has its workers return freed memory at once, and new pages are slow.
template <class Real>
class BatchValues final : public TiledValues<Real> {
 public:
  BatchValues(const Tiles<Real>& tiles, const Matrix& from, ThreadPool& pool, Columns<Real>& panels)
      : TiledValues<Real>(tiles, from, pool), panels_(panels) {
    std::swap(this->batch_, panels_);
  }
  ~BatchValues() override { std::swap(this->batch_, panels_); }

 private:
  Columns<Real>& panels_;
};

}  // namespace

Product::Product(const Matrix& X, Indices ends, const Formula& formula, const Tuning& tuning, ThreadPool& pool)
    : Product(X, formula, pool) {
  for (Index s = 0; s < ends.size(); ++s) {
    Shard& shard = shards_.emplace_back();
    shard.first = s > 0 ? ends[s - 1] : 0, shard.last = ends[s];
    traits.push_back(shard.last > shard.first ? prepare(shard, tuning) : KernelTraits());
    is_pruned_ |= traits.back().is_pruned;
  }
}

KernelTraits Product::prepare(Shard& shard, const Tuning& tuning) {
  Matrix X = X_;
  X.rows = shard.last - shard.first;
  RowList copy;
  if (X.sparse()) {
    for (Index i = shard.first; i < shard.last; ++i) copy.add(i, X_, i);
    X = copy.matrix();
  } else {
    X.values = X_.address(shard.first, 0);
  }
  const TilePair& tiles = shard.tiles.emplace(X, formula_, false, pool_);
  const TileTraits own = tiles.f32 ? tiles.f32->traits() : tiles.f64->traits();
  const KernelTraits found = {tiles.f32 != nullptr, own.relative, false, is_linear(formula_) ? 0 : own.cycles};
  shard.tree = KdTree::if_worthwhile(tiles.f64->matrix(), formula_, own.cycles, tuning, pool_);
  if (!shard.tree) return shard.tiles.reset(), found;
  if (tiles.f32) shard.f32.emplace(*tiles.f32, *shard.tree, tuning, pool_);
  shard.f64.emplace(*tiles.f64, *shard.tree, tuning, pool_);
  return {found.has_f32, true, true, shard.tree->cycles()};
}

void Product::add(Indices rows, const RowList& list, Indices columns, const double* weights, bool may_use_f32,
                  double* sums, double* errors) {
  if (rows.empty() || columns.empty()) return;
  // A weight vector pays unless it is far longer than the columns are.
  const bool by_weights = is_linear(formula_) && (!X_.sparse() || X_.columns <= columns.size() * list.row_bytes());
  if (!by_weights && !is_pruned_) return add_tiled(rows, list, columns, weights, may_use_f32, sums, errors);
  if (shards_.empty()) return add_linear(rows, list, columns, weights, sums, errors);
  Index first = 0;
  for (Shard& shard : shards_) {
    const Index count = std::lower_bound(rows.begin(), rows.end(), shard.last) - rows.begin() - first;
    std::vector<Index> own(rows.begin() + first, rows.begin() + first + count);
    const auto add_pruned = [&](auto& values) {
      for (Index& i : own) i -= shard.first;
      values.allowance = allowance;
      values.product(own, list.matrix(), columns, weights, sums + first, errors + first);
      computed += std::exchange(values.computed, 0);
    };
    if (count == 0) continue;
    if (shard.tree) {
      may_use_f32&& shard.f32 ? add_pruned(*shard.f32) : add_pruned(*shard.f64);
    } else if (by_weights) {
      add_linear(own, list, columns, weights, sums + first, errors + first);
    } else {
      add_tiled(own, list, columns, weights, may_use_f32, sums + first, errors + first);
    }
    first += count;
  }
}

void Product::add_tiled(Indices rows, const RowList& list, Indices columns, const double* weights, bool may_use_f32,
                        double* sums, double* errors) {
  const Index size = std::clamp(kBatchBytes / list.row_bytes(), kLeastBatch, kMostBatch);
  for (Index start = 0; start < columns.size(); start += size) {
    batch_.clear();
    for (const Index c : columns.slice(start, size)) batch_.add(list, c);
    const TilePair tiles(batch_.matrix(), formula_, false, pool_);
    const auto multiply = [&](auto&& values) {
      values.product(rows, first_indices(batch_.size()), weights + start, sums, errors);
      computed += values.computed;
    };
    may_use_f32&& tiles.f32 ? multiply(BatchValues(*tiles.f32, X_, pool_, f32_panels_))
                            : multiply(BatchValues(*tiles.f64, X_, pool_, f64_panels_));
  }
}

void Product::add_linear(Indices rows, const RowList& list, Indices columns, const double* weights, double* sums,
                         double* errors) {
  batch_.clear();
  for (const Index i : rows) batch_.add(i, X_, i);
  for (const Index c : columns) batch_.add(list, c);
  const std::vector<Index> all = first_indices(batch_.size());
  formula_kernel(batch_.matrix(), formula_, false, {}, pool_)
      ->f64_values(pool_)
      ->product(Indices(all).slice(0, rows.size()), Indices(all).slice(rows.size(), columns.size()), weights, sums,
                errors);
}

}  // namespace widemargin::cluster
