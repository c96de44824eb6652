#include "cluster/product.h"

#include "kernel/kernel.h"
#include "kernel/tiled_values.h"

namespace widemargin::cluster {
namespace {

// Columns are copied so many at a time. Each batch converts the rows again, and should stay in the last-level cache.
constexpr double kBatchBytes = 8 << 20, kLeastBatch = 128, kMostBatch = 8192;

}  // namespace

void Product::add(const Matrix& X, Indices rows, Indices ends, const RowList& list, Indices columns,
                  const double* weights, bool may_use_f32, double* sums, double* errors) {
  if (rows.empty() || columns.empty()) return;
  // A weight vector pays unless it is far longer than the columns are.
  if (is_linear(formula_) && (!X.sparse() || X.columns <= columns.size() * list.row_bytes())) {
    Index first = 0;
    for (const Index end : ends) {
      if (end > first)
        add_linear(X, rows.slice(first, end - first), list, columns, weights, sums + first, errors + first);
      first = end;
    }
    return;
  }
  const Index size = std::clamp(kBatchBytes / list.row_bytes(), kLeastBatch, kMostBatch);
  for (Index start = 0; start < columns.size(); start += size) {
    batch_.clear();
    for (const Index c : columns.slice(start, size)) batch_.add(list, c);
    const TilePair tiles(batch_.matrix(), formula_, false, pool_);
    const auto multiply = [&](auto&& values) {
      values.product(rows, first_indices(batch_.size()), weights + start, sums, errors);
      computed += values.computed;
    };
    may_use_f32&& tiles.f32 ? multiply(TiledValues(*tiles.f32, X, pool_)) : multiply(TiledValues(*tiles.f64, X, pool_));
  }
}

void Product::add_linear(const Matrix& X, Indices rows, const RowList& list, Indices columns, const double* weights,
                         double* sums, double* errors) {
  batch_.clear();
  for (const Index i : rows) batch_.add(i, X, i);
  for (const Index c : columns) batch_.add(list, c);
  const std::vector<Index> all = first_indices(batch_.size());
  formula_kernel(batch_.matrix(), formula_, false, {}, pool_)
      ->f64_values(pool_)
      ->product(Indices(all).slice(0, rows.size()), Indices(all).slice(rows.size(), columns.size()), weights, sums,
                errors);
}

}  // namespace widemargin::cluster
