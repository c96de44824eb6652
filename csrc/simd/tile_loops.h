// Measures between rows and columns, a register tile at a time. See loops.h for the contracts.
#pragma once

#include "simd/loops.h"
#include "simd/vector.h"

namespace widemargin {
namespace {

template <Measure M, class V>
WM_INLINE V add_term(V sum, V a, V b) {
  if constexpr (M == Measure::dot || M == Measure::expansion) return fma(a, b, sum);
  if constexpr (M == Measure::squared_distance) return fma(a - b, a - b, sum);
  if constexpr (M == Measure::l1_distance) return sum + abs(a - b);
  if constexpr (M == Measure::chi2_distance) return fma(a - b, share_of(a - b, a + b), sum);
  if constexpr (M == Measure::overlap) return sum + min(a, b);
}

// RowCount x Vectors accumulators over features [first, last). The first run sets `out`, and later ones add to it.
template <Measure M, int RowCount, int Vectors, class Real>
WM_INLINE void measure_run(const Tile<Real>& tile, const Real* const* rows, const Real* panel, Real* out, Index column,
                           Index first, Index last) {
  const Index row_step = tile.row_step, depth_step = tile.depth_step;
  const Index group_step = tile.group_step, out_stride = tile.out_stride;
  Vec<Real> sums[RowCount][Vectors];
  WM_UNROLL
  for (int r = 0; r < RowCount; ++r) {
    WM_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[r][v] = Vec<Real>{};
  }
  panel += first * depth_step;
  Index k = first * row_step;
  const Index end = last * row_step;
  do {
    Vec<Real> columns[Vectors];
    WM_UNROLL
    for (int v = 0; v < Vectors; ++v)
      columns[v] = load(panel + v / kTileVectors * group_step + v % kTileVectors * kLanes<Real>);
    WM_UNROLL
    for (int r = 0; r < RowCount; ++r) {
      const Vec<Real> feature = splat(rows[r][k]);
      WM_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = add_term<M>(sums[r][v], feature, columns[v]);
    }
    panel += depth_step;
    k += row_step;
  } while (k < end);
  if (first > 0) {
    WM_UNROLL
    for (int r = 0; r < RowCount; ++r) {
      WM_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] += load(out + r * out_stride + v * kLanes<Real>);
    }
  }
  if (M == Measure::expansion && last == tile.depth) {
    WM_EACH(r, RowCount) {
      WM_EACH(v, Vectors) sums[r][v] -= load(tile.column_norms + column + v * kLanes<Real>) + tile.row_norms[r];
    }
  }
  WM_UNROLL
  for (int r = 0; r < RowCount; ++r) {
    WM_UNROLL
    for (int v = 0; v < Vectors; ++v) store(out + r * out_stride + v * kLanes<Real>, sums[r][v]);
  }
}

template <Measure M, int RowCount, int Vectors, class Real>
WM_INLINE void measure_vectors(const Tile<Real>& tile, const Real* const* rows, const Real* panel, Real* out,
                               Index column) {
  for (Index first = 0; first < tile.depth; first += kRunDepth) {
    measure_run<M, RowCount, Vectors>(tile, rows, panel, out, column, first, min(first + kRunDepth, tile.depth));
  }
}

// One group of columns, of which `vectors` are wanted.
template <Measure M, int RowCount, int Vectors, class Real>
WM_INLINE void measure_group(const Tile<Real>& tile, const Real* const* rows, const Real* panel, Real* out,
                             Index column, Index vectors) {
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) return measure_group<M, RowCount, Vectors - 1>(tile, rows, panel, out, column, vectors);
  }
  measure_vectors<M, RowCount, Vectors>(tile, rows, panel, out, column);
}

template <Measure M, int RowCount, class Real>
__attribute__((noinline)) void measure_rows(Tile<Real> tile, int first_row) {
  if (M == Measure::expansion) tile.row_norms += first_row;
  constexpr Index kGroup = kTileVectors * kLanes<Real>;
  const Real* rows[RowCount];
  WM_UNROLL
  for (int r = 0; r < RowCount; ++r) rows[r] = tile.rows[first_row + r];
  const Real* panel = tile.panel;
  Real* out = tile.out + first_row * tile.out_stride;
  Index c = 0;
  // A few rows take several groups at once, since it takes eight sums to keep the multipliers busy.
  constexpr int kVectors = 8 / RowCount;
  if constexpr (kVectors > kTileVectors) {
    for (; c + kVectors * kLanes<Real> <= tile.width; c += kVectors * kLanes<Real>) {
      measure_vectors<M, RowCount, kVectors>(tile, rows, panel, out + c, c);
      panel += kVectors / kTileVectors * tile.group_step;
    }
  }
  for (; c < tile.width; c += kGroup) {
    measure_group<M, RowCount, kTileVectors>(tile, rows, panel, out + c, c, (tile.width - c) / kLanes<Real>);
    panel += tile.group_step;
  }
}

template <Measure M, class Real>
void measure_tile(const Tile<Real>& tile) {
  if (tile.row_count == kTileRows) return measure_rows<M, kTileRows>(tile, 0);
  int r = 0;
  for (; r + 2 <= tile.row_count; r += 2) measure_rows<M, 2>(tile, r);
  if (r < tile.row_count) measure_rows<M, 1>(tile, r);
}

template <class Real>
void measure(Measure kind, const Tile<Real>& tile) {
  switch (kind) {
    case Measure::dot:
      return measure_tile<Measure::dot>(tile);
    case Measure::expansion:
      return measure_tile<Measure::expansion>(tile);
    case Measure::squared_distance:
      return measure_tile<Measure::squared_distance>(tile);
    case Measure::l1_distance:
      return measure_tile<Measure::l1_distance>(tile);
    case Measure::chi2_distance:
      return measure_tile<Measure::chi2_distance>(tile);
    case Measure::overlap:
      return measure_tile<Measure::overlap>(tile);
  }
}

}  // namespace
}  // namespace widemargin
