#pragma once

#include "kernel/tiles/tiled_evaluator.h"

namespace widemargin {

// Float64 products in which a value among the rows that are also columns is computed once, and used both ways.
// A certificate is mostly of that kind. Float32 has no such form, since its bound counts on short sums.
class SymmetricEvaluator final : public TiledEvaluator<double> {
 public:
  // Products with less than `least_share` of such values are taken plainly.
  SymmetricEvaluator(const Tiles<double>& tiles, double least_share, ThreadPool& pool)
      : TiledEvaluator(tiles, nullptr, pool), least_share_(least_share) {}

  // The rows must be distinct.
  void add(const Product& product) override;

 private:
  void add_batch(Index start, Index count);
  void load(Index at, Index count, Scratch<double>& scratch);
  void add_strip(Index at, const Panel<double>& panel, Index width, const WeightedSums<double>& columns,
                 Scratch<double>& scratch);

  const double least_share_;
  std::vector<Index> place_of_row_;  // negative between calls
  // The rows that are columns too, then the other rows, then the other columns; and an item for each.
  std::vector<Index> members_;
  std::vector<double> weights_, factors_, magnitudes_, sums_, masses_;
  Buffer<double> lines_;  // for a batch of columns: their weights and magnitudes, then sums and masses by task
};

}  // namespace widemargin
