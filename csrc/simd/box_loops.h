// Points and the boxes of a k-d tree. See loops.h for the contracts.
#pragma once

#include "simd/tile_loops.h"

namespace widemargin {
namespace {

template <class Real>
void widen_box(const Real* __restrict point, Index depth, Real* __restrict low, Real* __restrict high) {
  for (Index k = 0; k < depth; ++k) {
    low[k] = min(point[k], low[k]);
    high[k] = max(point[k], high[k]);
  }
}

// Several points share the loads of the box.
template <Measure M, bool FlatOnly, int Points, class Real>
WM_INLINE void distances_to_box(const Real* const* points, const Index* chosen, const Real* low, const Real* high,
                                Index depth, Real* out) {
  Vec<Real> sums[Points] = {};
  const auto add = [&](Index k, auto read) {
    const Vec<Real> lows = read(low + k), highs = read(high + k);
    WM_EACH(p, Points) {
      const Vec<Real> x = read(points[chosen[p]] + k);
      // With FlatOnly, a feature in which the box has some width adds nothing.
      const Vec<Real> nearest = FlatOnly ? (lows == highs ? lows : x) : min(max(x, lows), highs);
      sums[p] = add_term<M>(sums[p], x, nearest);
    }
  };
  Index k = 0;
  for (; k + kLanes<Real> <= depth; k += kLanes<Real>) add(k, [](const Real* from) { return load(from); });
  if (k < depth) add(k, [&](const Real* from) { return load_first(from, depth - k); });
  WM_EACH(p, Points) out[p] = sum_of<Real>(sums[p]);
}

template <Measure M, bool FlatOnly, class Real>
void all_distances_to_box(const Real* const* points, const Index* chosen, Index count, const Real* low,
                          const Real* high, Index depth, Real* out) {
  Index p = 0;
  for (; p + 4 <= count; p += 4) distances_to_box<M, FlatOnly, 4>(points, chosen + p, low, high, depth, out + p);
  for (; p < count; ++p) distances_to_box<M, FlatOnly, 1>(points, chosen + p, low, high, depth, out + p);
}

inline void box_distances(Measure kind, const double* const* points, const Index* chosen, Index count,
                          const double* low, const double* high, Index depth, bool flat_only, double* out) {
  constexpr Measure kL1 = Measure::l1_distance, kL2 = Measure::squared_distance;
  const auto loop =
      kind == kL1 ? (flat_only ? all_distances_to_box<kL1, true, double> : all_distances_to_box<kL1, false, double>)
                  : (flat_only ? all_distances_to_box<kL2, true, double> : all_distances_to_box<kL2, false, double>);
  loop(points, chosen, count, low, high, depth, out);
}

}  // namespace
}  // namespace widemargin
