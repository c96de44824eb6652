// Most of the gain of a sweep of coordinate descent soon comes from a few coordinates, such as those of rows or columns
// that are nearly alike. These get sweeps of their own, and so in turn do the few among them.
#pragma once

#include <utility>
#include <vector>

#include "common/span.h"

namespace widemargin {

// What a sweep costs apart from its visits, in visits.
constexpr double kSweepOverhead = 16;

// The coordinates that gained far more than the mean, if together they gained the most. gains[k] is that of order[k].
inline std::vector<Index> largest_gains(Indices order, const double* gains) {
  constexpr double kOverMean = 3;
  const double total = std::accumulate(gains, gains + order.size(), 0.0), least = kOverMean * total / order.size();
  std::vector<Index> few = indices_where(order.size(), [&](Index k) { return gains[k] > least; });
  double held = 0;
  for (Index& k : few) {
    held += gains[k];
    k = order[k];
  }
  if (!(held > total / 2)) few.clear();
  return few;
}

// Sweeps again over the `few` coordinates that gained most in a sweep of `swept`. Returns the visits that this made.
// sweep(coordinates, seed) may drop some of them, and returns their `largest_gains`.
template <class Sweep>
double revisit(std::vector<Index> few, Index swept, Index seed, const Sweep& sweep) {
  // More work than this on the few is undone by the others' next steps.
  constexpr double kShareOfSweep = 0.6;
  constexpr Index kMaxSweeps = 20;
  double visits = 0;
  for (Index k = 0; k < kMaxSweeps && !few.empty(); ++k) {
    const Index count = length(few);
    if (visits + count + kSweepOverhead > kShareOfSweep * swept) break;
    std::vector<Index> fewer = sweep(few, seed + k);
    const double inner_visits = revisit(std::move(fewer), count, seed + k, sweep);
    visits += count + kSweepOverhead + inner_visits;
  }
  return visits;
}

}  // namespace widemargin
