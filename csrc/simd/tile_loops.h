// Kernel values, a register tile at a time: the measure, then the link and the weighted sum while it is still in L1.
#pragma once

#include "simd/elementary.h"
#include "simd/loops.h"
#include "simd/vector.h"

namespace widemargin {
namespace {

template <Measure M, class V>
WM_INLINE V add_term(V sum, V a, V b) {
  if constexpr (M == Measure::dot) return fma(a, b, sum);
  if constexpr (M == Measure::squared_distance) return fma(a - b, a - b, sum);
  if constexpr (M == Measure::l1_distance) return sum + abs(a - b);
}

// Rows x Vectors accumulators over features [first, last). The first run sets `out`, and later ones add to it.
template <Measure M, int Rows, int Vectors, class Real>
WM_INLINE void measure_run(const Tile<Real>& tile, const Real* const* rows, const Real* panel, Real* out, Index first,
                           Index last) {
  const Index row_step = tile.row_step, depth_step = tile.depth_step, out_stride = tile.out_stride;
  Vec<Real> sums[Rows][Vectors];
  WM_UNROLL
  for (int r = 0; r < Rows; ++r) {
    WM_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[r][v] = Vec<Real>{};
  }
  panel += first * depth_step;
  Index k = first * row_step;
  const Index end = last * row_step;
  do {
    Vec<Real> columns[Vectors];
    WM_UNROLL
    for (int v = 0; v < Vectors; ++v) columns[v] = load(panel + v * kLanes<Real>);
    WM_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Vec<Real> feature = splat(rows[r][k]);
      WM_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = add_term<M>(sums[r][v], feature, columns[v]);
    }
    panel += depth_step;
    k += row_step;
  } while (k < end);
  if (first > 0) {
    WM_UNROLL
    for (int r = 0; r < Rows; ++r) {
      WM_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] += load(out + r * out_stride + v * kLanes<Real>);
    }
  }
  WM_UNROLL
  for (int r = 0; r < Rows; ++r) {
    WM_UNROLL
    for (int v = 0; v < Vectors; ++v) store(out + r * out_stride + v * kLanes<Real>, sums[r][v]);
  }
}

// One group of columns, of which `vectors` are wanted.
template <Measure M, int Rows, int Vectors, class Real>
WM_INLINE void measure_group(const Tile<Real>& tile, const Real* const* rows, const Real* panel, Real* out,
                             Index vectors) {
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) return measure_group<M, Rows, Vectors - 1>(tile, rows, panel, out, vectors);
  }
  for (Index first = 0; first < tile.depth; first += kRunDepth) {
    measure_run<M, Rows, Vectors>(tile, rows, panel, out, first, min(first + kRunDepth, tile.depth));
  }
}

template <Measure M, int Rows, class Real>
__attribute__((noinline)) void measure_rows(const Tile<Real> tile, int first_row) {
  constexpr Index kGroup = kTileVectors * kLanes<Real>;
  const Real* rows[Rows];
  WM_UNROLL
  for (int r = 0; r < Rows; ++r) rows[r] = tile.rows[first_row + r];
  const Real* panel = tile.panel;
  Real* out = tile.out + first_row * tile.out_stride;
  for (Index c = 0; c < tile.width; c += kGroup, panel += tile.group_step) {
    measure_group<M, Rows, kTileVectors>(tile, rows, panel, out + c, (tile.width - c) / kLanes<Real>);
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
    case Measure::squared_distance:
      return measure_tile<Measure::squared_distance>(tile);
    case Measure::l1_distance:
      return measure_tile<Measure::l1_distance>(tile);
  }
}

// Calls use(value), where value(r, c) is the vector of kernel values in row r from column c on.
template <class Real, class Use>
WM_INLINE void with_link(const Measures<Real>& measures, Use use) {
  const Measures<Real> m = measures;
  const Vec<Real> scale = splat(m.link.scale), offset = splat(m.link.offset);
  const auto at = [=](int r, Index c) { return load(m.values + r * m.stride + c); };
  switch (m.link.shape) {
    case Shape::identity:
      return use(at);
    case Shape::expansion:
      return use([=](int r, Index c) { return exp2<Real>(at(r, c) - (load(m.column_norms + c) + m.row_norms[r])); });
    case Shape::decay:
      return use([=](int r, Index c) { return exp2<Real>(at(r, c) * scale); });
    case Shape::power:
      return use([=](int r, Index c) { return power<Real>(fma(at(r, c), scale, offset), m.link.degree); });
    case Shape::tanh:
      return use([=](int r, Index c) { return tanh<Real>(fma(at(r, c), scale, offset)); });
  }
}

template <class Real>
__attribute__((flatten)) void apply(const Measures<Real>& m, Index count, Real* const* out) {
  with_link(m, [=, row_count = m.row_count](auto value) {
    for (int r = 0; r < row_count; ++r) {
      Real* row = out[r];
      Index c = 0;
      for (; c + kLanes<Real> <= count; c += kLanes<Real>) store(row + c, value(r, c));
      if (c < count) store_first(row + c, value(r, c), count - c);
    }
  });
}

template <int Rows, class Real, class Value>
WM_INLINE void sum_rows(Value value, int first, Index width, const Real* weights, const Real* magnitudes, double* sums,
                        double* masses, bool positive) {
  Vec<Real> sum[Rows] = {}, mass[Rows] = {};
  for (Index c = 0; c < width; c += kLanes<Real>) {
    const Vec<Real> weight = load(weights + c), magnitude = load(magnitudes + c);
    WM_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Vec<Real> k = value(first + r, c);
      sum[r] = fma(k, weight, sum[r]);
      mass[r] = fma(positive ? k : abs(k), magnitude, mass[r]);
    }
  }
  WM_UNROLL
  for (int r = 0; r < Rows; ++r) {
    sums[first + r] += sum_of<Real>(sum[r]);
    masses[first + r] += sum_of<Real>(mass[r]);
  }
}

template <class Real>
__attribute__((flatten)) void apply_and_sum(const Measures<Real>& m, Index width, const Real* weights,
                                            const Real* magnitudes, double* sums, double* masses) {
  // Rows side by side share the loads of the weights, and hide the latency of one another's polynomials.
  constexpr int kTogether = kTileVectors == 4 ? 3 : 2;
  const auto sum_all = [=, row_count = m.row_count](auto value, bool positive) {
    int r = 0;
    for (; r + kTogether <= row_count; r += kTogether) {
      sum_rows<kTogether>(value, r, width, weights, magnitudes, sums, masses, positive);
    }
    for (; r < row_count; ++r) sum_rows<1>(value, r, width, weights, magnitudes, sums, masses, positive);
  };
  if (m.link.shape == Shape::expansion) return with_link(m, [=](auto value) { sum_all(value, true); });
  with_link(m, [=](auto value) { sum_all(value, false); });
}

}  // namespace
}  // namespace widemargin
