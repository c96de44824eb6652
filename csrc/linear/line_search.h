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
  // Shares of the first slope at which the search ends. Past the minimum a small slope may have lasted a long way.
  constexpr double kShort = 0.05, kPast = 0.01;
  constexpr int kMaxTrials = 100;
  double t = 1, low = 0, high = kInfinity, at_low = first_slope, at_high = 0;
  for (int trial = 0; trial < kMaxTrials; ++trial) {
    const auto [slope, curvature] = slope_at(t);
    if (slope <= -kPast * first_slope && (slope >= kShort * first_slope || t == longest)) return t;
    (slope < 0 ? low : high) = t;
    (slope < 0 ? at_low : at_high) = slope;
    t -= slope / curvature;
    if (std::isinf(high)) {
      t = std::min({t, 16 * low, longest});
    } else if (!(low < t && t < high) || trial % 4 == 3) {
      const double share = at_low / (at_low - at_high);
      t = low + (high - low) * (share > 0.1 ? std::min(share, 0.9) : 0.1);
    }
  }
  return low;
}

}  // namespace widemargin
