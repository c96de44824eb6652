#pragma once

#include "kernel/evaluator.h"
#include "parallel/thread_pool.h"
#include "simd/dispatch.h"

namespace widemargin {

// out[r][offset + c] = the value between the strip's row r and the panel's lane c, for c < count.
template <class Real>
void write_strip(const Tiles<Real>& tiles, const Strip<Real>& strip, const Panel<Real>& panel, Index count,
                 Real* const* out, Index offset, Scratch<Real>& scratch) {
  tiles.for_each_tile(strip, panel, round_up(count, kPad), scratch, [&](int first, const Measures<Real>& tile) {
    Real* places[kTileRows];
    for (int r = 0; r < tile.row_count; ++r) places[r] = out[first + r] + offset;
    loops<Real>().apply(tile, count, places);
  });
}

// For each row of the scratch's strip, adds its weighted sum over the columns to `sums`, and a bound to `errors`.
template <class Real>
void sum_strip(const Tiles<Real>& tiles, const Columns<Real>& columns, const ScaledWeights<Real>& scaled, double* sums,
               double* errors, Scratch<Real>& scratch) {
  const Strip<Real>& strip = scratch.strip;
  const TileTraits& traits = tiles.traits();
  const auto apply_and_sum = loops<Real>().apply_and_sum;
  double own[kStripRows] = {}, masses[kStripRows] = {};
  for (Index c = 0; c < length(columns.rows); c += traits.panel_width) {
    const Panel<Real>& panel = columns.panels[c / traits.panel_width];
    tiles.for_each_tile(strip, panel, panel.width, scratch, [&](int first, const Measures<Real>& tile) {
      apply_and_sum(tile, panel.width, &scaled.weights[c], &scaled.magnitudes[c], own + first, masses + first);
    });
  }
  for (int r = 0; r < strip.count; ++r) {
    sums[r] += own[r] * scaled.unit;
    errors[r] += scaled.error(strip.bounds[r].error, masses[r], traits.error_form);
  }
}

// Blocks and products of a kernel formula, spread over a pool's threads.
template <class Real>
class TiledEvaluator : public Evaluator<Real> {
 public:
  // The rows are those of the tiles' own matrix. So are the columns, unless they are `imported`.
  TiledEvaluator(const Tiles<Real>& tiles, const Matrix* imported, ThreadPool& pool)
      : tiles_(tiles), columns_from_(imported ? *imported : tiles.matrix()), pool_(pool) {}

  void pack(Indices rows, Columns<Real>& columns) override;
  void fill(Indices rows, const Columns<Real>& columns, Real* const* out) override;
  void add(const Product& product) override;
  void block(Indices rows, Indices columns, Real* const* out) override;
  void square(Indices rows, Real* const* out, double* errors) override;
  void for_each_row(Indices rows, Indices columns, const std::function<void(Index, const double*)>& visit) override;
  ErrorForm error_form() const override { return tiles_.traits().error_form; }

 protected:
  // How many rows, in multiples of `unit`, are loaded or packed at once.
  Index batch_size(Index unit, double least = 1) const;
  Scratch<Real>& scratch_of(int thread) const { return pool_.template scratch<Scratch<Real>>(thread); }

  const Tiles<Real>& tiles_;
  const Matrix& columns_from_;
  ThreadPool& pool_;
  Columns<Real> batch_;

 private:
  template <class Also>
  void pack(Indices rows, Columns<Real>& columns, Also also);
  template <class Visit>
  void visit_pairs(const Matrix& from, Indices rows, const Columns<Real>& columns, Visit visit);

  std::vector<Strip<Real>> strips_;
  ScaledWeights<Real> scaled_;
};

}  // namespace widemargin
