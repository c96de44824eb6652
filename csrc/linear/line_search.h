#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/span.h"

namespace widemargin {

// The step in (0, longest] that nearly minimises a convex, piecewise quadratic function, whose first slope is negative.
// slope_at(t) gives its first and second derivatives. This is Newton's method from t = 1, kept within a bracket.
template <class SlopeAt>
double line_search(double first_slope, double longest, SlopeAt slope_at) {
  // Shares of the first slope at which the search ends, before the minimum and past it.
  constexpr double kShort = 0.05, kPast = 0.01;
  constexpr int kMaxTrials = 100;
  double t = 1, low = 0, high = kInfinity, at_low = first_slope, at_high = 0;
  for (int trial = 0; trial < kMaxTrials; ++trial) {
    const auto [slope, curvature] = slope_at(t);
    // Where the function is nearly straight, a small rising slope may have lasted long enough to undo all the gain.
    const bool is_past = slope > kPast * std::min(-first_slope, 10 * curvature * t);
    if (!is_past && (slope >= kShort * first_slope || t == longest)) return t;
    const bool is_flat = slope > at_high / 2 && std::isfinite(high);
    if (slope < 0) {
      low = t;
      at_low = slope;
    } else {
      high = t;
      at_high = slope;
    }
    t -= slope / curvature;
    if (std::isinf(high)) {
      t = std::min({t, 16 * low, longest});
    } else if (!(low < t && t < high) || trial % 4 == 3) {
      // A hinge's slope levels off, so the minimum may lie many orders of magnitude below where the secant puts it.
      double share = at_low / (at_low - at_high);
      if (is_flat) share = low > 0 ? 1 / (1 + std::sqrt(high / low)) : 0;  // t = sqrt(low high)
      t = low + (high - low) * (share > 0.1 ? std::min(share, 0.9) : 0.1);
    }
  }
  return low;
}

}  // namespace widemargin
