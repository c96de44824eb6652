// How far a computed kernel product can be from the exact one.
//
// Each row has an error factor e, and for any weights w
//     |computed - exact| of sum_j w_j K(i, j)  <=  e_i * sum_j |w_j| e_j * (|K(i, j)| if relative, else 1).
// For float this is a worst-case bound, so a row that it clears needs no second look. For double, where nothing
// finer is at hand, it is a cautious estimate: k roundings in a row count as sqrt(k) / 2.
#pragma once

#include <cmath>
#include <type_traits>

#include "common/span.h"
#include "kernel/formula.h"
#include "simd/loops.h"

namespace widemargin {

// Past this exponent, rate * |x|^2, the expansion of a distance into norms and a dot product cancels too many digits,
// and differences are taken directly. Lower is more accurate; the expansion needs half the operations.
constexpr double kExpansionLimit = 512;

struct RowBound {
  double magnitude;  // |K(i, j)| <= magnitude_i * magnitude_j
  double error;
};

template <class Real>
class Rounding {
 public:
  // A norm is |x|^2, or |x|_1 for the Laplacian. `terms` counts the additions in a row that one measure takes, and
  // `sum_terms` those of a weighted sum of kernel values.
  Rounding(const Factor& factor, bool differences, double typical_norm, double typical_terms, Index sum_terms)
      : factor_(factor),
        differences_(differences),
        common_(growth(std::max(sum_terms, kLeastSumTerms) + kLinkTerms) / (kWorstCase ? 1 : 2)) {
    if (factor.is_radial()) pivot_ = radial_share(typical_norm, typical_terms);
  }

  RowBound operator()(double norm, double terms) const {
    if (factor_.is_radial()) {
      // The relative error is at most share_i + share_j, which Cauchy-Schwarz turns into a product.
      const double share = radial_share(norm, terms);
      return {1, share < kLinearRange ? std::sqrt(share * share / pivot_ + pivot_) : kHuge};
    }
    const double steps = growth(terms + 4);
    if (factor_.family == Family::linear) return scaled(std::sqrt(norm), steps);
    const double argument = factor_.gamma * norm + std::abs(factor_.coef0);
    if (factor_.family == Family::sigmoid) return {1, std::sqrt(kRoundoff<Real> * (steps * argument + common_))};
    return scaled(whole_power(std::sqrt(argument), factor_.degree), steps * factor_.degree);
  }

 private:
  static constexpr bool kWorstCase = std::is_same_v<Real, float>;
  static constexpr Index kLeastSumTerms = 32;   // the cache and the predictor count on this many
  static constexpr double kLinkTerms = 16;      // the link's own error, the weight's rounding and the last additions
  static constexpr double kLinearRange = 0.01;  // up to here 2^x - 1 <= 0.7 x
  static constexpr double kHuge = 1e6;

  static double growth(double terms) { return kWorstCase ? terms : std::sqrt(terms) / 2; }

  // Every load of a row needs this, and std::pow would be a good part of the load.
  static double whole_power(double base, int degree) {
    double result = 1;
    for (; degree > 0; degree >>= 1, base *= base) result *= degree & 1 ? base : 1;
    return result;
  }

  RowBound scaled(double magnitude, double steps) const {
    // Float's subnormal values have an absolute error, which this floor covers.
    if (kWorstCase) magnitude = std::max(magnitude, 0x1p-40);
    return {magnitude, magnitude * std::sqrt(kRoundoff<Real> * (steps + common_))};
  }

  double radial_share(double norm, double terms) const {
    const double h = factor_.rate() * norm;
    double exponent_error = growth(terms + 6) * std::min(h, kExpansionLimit);
    if (differences_) {
      // Only exponents above the floor count. Double takes its differences from the caller's own values.
      exponent_error = growth(terms + 3) * std::min(2 * h, kWorstCase ? -kFloatExpFloor / 2.0 : 2.0);
      if (kWorstCase) exponent_error += factor_.family == Family::rbf ? 2 * std::sqrt(-kFloatExpFloor * h) : h;
    }
    return kRoundoff<Real> * (0.7 * exponent_error + common_ / 2);
  }

  Factor factor_;
  bool differences_;
  double common_;
  double pivot_ = 0;
};

}  // namespace widemargin
