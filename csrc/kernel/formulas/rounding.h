// How far a computed kernel product can be from the exact one.
//
// Each row has an error factor e, and for any weights w
//     |computed - exact| of sum_j w_j K(i, j)  <=  e_i * sum_j |w_j| e_j * (a function of K(i, j): see ErrorForm).
// For float this is a worst-case bound, so a row that it clears needs no second look. For double, where nothing
// finer is at hand, it is a cautious estimate: k roundings in a row count as sqrt(k) / 2.
// docs/error-bound.md derives every term.
#pragma once

#include <cmath>
#include <cstring>
#include <type_traits>

#include "common/span.h"
#include "kernel/formulas/formula.h"
#include "simd/loops.h"

namespace widemargin {

// Past this exponent, rate * |x|^2, the expansion of a distance into norms and a dot product cancels too many digits,
// and differences are taken directly. Lower is more accurate; the expansion needs half the operations.
constexpr double kExpansionLimit = 512;

// Float's subnormal values have an absolute error, which is covered by keeping every magnitude above this.
template <class Real>
constexpr double kLeastMagnitude = std::is_same_v<Real, float> ? 0x1p-32 : 0;

// The relative error after this many roundings, with its terms of higher order.
template <class Real>
double relative_error(double roundings) {
  return roundings * kRoundoff<Real> * (1 + roundings * kRoundoff<Real>);
}

// How a radial kernel comes by its distances.
enum class Distances {
  prescaled,         // from norms and a dot product, of rows that are scaled by gamma
  expanded,          // likewise, of rows as they are
  expanded_if_near,  // likewise up to kExpansionLimit, and in double beyond it
  subtracted,        // from differences
};

// What multiplies e_i e_j in the error of a value K. Only radial kernels have the last two forms.
enum class ErrorForm {
  absolute,     // 1
  relative,     // K
  by_exponent,  // K (1 + t / 2) for K = 2^-t, which is at most 1
};

template <class Real>
constexpr ErrorForm radial_error_form(Distances distances) {
  const bool is_by_exponent = std::is_same_v<Real, float> && distances == Distances::subtracted;
  return is_by_exponent ? ErrorForm::by_exponent : ErrorForm::relative;
}

template <class Real>
ErrorForm error_form(const Formula& formula, Distances distances) {
  if (!sole_factor(formula) || !sole_factor(formula)->is_radial()) return ErrorForm::absolute;
  return radial_error_form<Real>(distances);
}

// Exceeds log2(a / b) by at most 0.18, for normal numbers. A double's bits are 2^52 (1023 + its log2), less up to
// 0.087.
inline double log_ratio_bound(double a, double b) {
  std::int64_t bits[2];
  std::memcpy(&bits[0], &a, sizeof a);
  std::memcpy(&bits[1], &b, sizeof b);
  return 0x1p-52 * (bits[0] - bits[1]) + 0.087;
}

// The bound on a row's weighted sum, from its error factor, its sum of magnitudes times |K|, and the sum of magnitudes.
template <class Real>
double sum_error(double row_error, double mass, double total_magnitude, ErrorForm form) {
  if (form == ErrorForm::absolute) return row_error * total_magnitude;
  // Values under the exponent's floor were dropped, and tiny weights underflow.
  constexpr double kDropped = sizeof(Real) == 4 ? 0x1p-40 : 0x1p-11;
  mass += kDropped * total_magnitude;
  if (form == ErrorForm::relative) return row_error * mass;
  // t 2^-t is concave in 2^-t, so by Jensen's inequality the terms' mean t is at most log2(total_magnitude / mass).
  return row_error * mass * (1 + std::max(log_ratio_bound(total_magnitude, mass), 0.0) / 2);
}

// The additions in a row that a weighted sum takes, over this many vectors of values.
inline Index sum_terms_of(Index vectors) { return kRunVectors + ceil_div(vectors, kRunVectors); }

struct RowBound {
  double magnitude;  // |K(i, j)| <= magnitude_i * magnitude_j
  double error;
};

template <class Real>
class Rounding {
 public:
  // A norm is Factor::norm. `terms` counts the additions in a row that one measure takes, and `sum_terms` those of a
  // weighted sum of kernel values.
  Rounding(const Factor& factor, Distances distances, double typical_norm, double typical_terms, Index sum_terms)
      : factor_(factor),
        distances_(distances),
        sum_roundings_(growth(std::max(sum_terms, kLeastSumTerms) + kLinkTerms) / (kWorstCase ? 1 : 2)) {
    if (factor.is_radial()) typical_share_ = radial_share(typical_norm, typical_terms);
  }

  RowBound operator()(double norm, double terms) const {
    if (factor_.is_radial()) {
      // The relative error is at most s_i + s_j <= sqrt(s_i^2 / t + t) * sqrt(s_j^2 / t + t), by Cauchy-Schwarz for any
      // t > 0. With t a typical row's share, that is tight for most rows.
      const double share = radial_share(norm, terms);
      const bool is_by_exponent = radial_error_form<Real>(distances_) == ErrorForm::by_exponent;
      const double largest = is_by_exponent ? share * (1 - kFloatExpFloor / 2) : share;
      return {1, largest < kLinearRange ? std::sqrt(share * share / typical_share_ + typical_share_) : kHuge};
    }
    if (factor_.shape == Shape::identity) return scaled(std::sqrt(norm), growth(terms + 2));
    if (factor_.is_normalised()) {
      if (kWorstCase && norm != 0 && !(norm > 0x1p-64 && norm < 0x1p64)) return {1, kHuge};
      return scaled(1, growth(factor_.shape == Shape::cosine ? terms + 6 : 2 * terms + 10));
    }
    const double argument = factor_.gamma * norm + std::abs(factor_.coef0);
    if (factor_.shape == Shape::tanh) {
      return {1, std::sqrt(error_of(terms + 5) * argument + kRoundoff<Real> * sum_roundings_)};
    }
    return scaled(whole_power(std::sqrt(argument), factor_.degree), growth(terms + 6) * factor_.degree);
  }

  // The roundings in a row that `terms` of them count as.
  static double growth(double terms) { return kWorstCase ? terms : std::sqrt(terms) / 2; }

 private:
  static constexpr bool kWorstCase = std::is_same_v<Real, float>;
  static constexpr Index kLeastSumTerms = kWorstCase ? 16 : 64;  // the row cache counts on this many
  static constexpr double kLinkTerms = 16;      // the link's own error, the weight's rounding and the last additions
  static constexpr double kLinearRange = 0.01;  // for shares up to here, 2^x - 1 <= kSlope x
  static constexpr double kSlope = 0.71;
  static constexpr double kHuge = 0x1p21;  // two such factors cover any error, even in a value that was dropped
  // In float64, the errors of values with larger exponents fall within what sum_error allows for dropped ones.
  static constexpr double kLargestExponent = 2;

  static double error_of(double terms) { return relative_error<Real>(growth(terms)); }

  // Every load of a row needs this, and std::pow would be a good part of the load.
  static double whole_power(double base, int degree) {
    double result = 1;
    for (; degree > 0; degree /= 2) {
      if (degree % 2 == 1) result *= base;
      base *= base;
    }
    return result;
  }

  RowBound scaled(double magnitude, double steps) const {
    magnitude = std::max(magnitude, kLeastMagnitude<Real>);
    return {magnitude, magnitude * std::sqrt(relative_error<Real>(steps + sum_roundings_))};
  }

  double radial_share(double norm, double terms) const {
    const double h = factor_.rate() * norm, of_sum = kRoundoff<Real> * sum_roundings_ / 2;
    if (distances_ == Distances::prescaled) return kSlope * error_of(terms + 6) * h + of_sum;
    if (distances_ == Distances::expanded) return kSlope * error_of(terms + 9) * h + of_sum;
    if (distances_ == Distances::expanded_if_near) {
      return kSlope * error_of(terms + 9) * std::min(h, kExpansionLimit) + of_sum;
    }
    const double per_exponent = kSlope * error_of(terms + (factor_.measure == Measure::chi2_distance ? 6 : 4));
    // Double takes its differences from the caller's own values. Float rounds the rows before it subtracts them.
    if (!kWorstCase) return per_exponent * std::min(factor_.is_quadratic() ? 2 * h : h, kLargestExponent) + of_sum;
    const double of_inputs = factor_.measure == Measure::l1_distance ? h : std::sqrt(2 * h);
    return std::max(per_exponent, of_sum) + kSlope * kRoundoff<Real> * of_inputs;
  }

  Factor factor_;
  Distances distances_;
  double sum_roundings_;  // of the link and the weighted sum, which no row's size changes
  double typical_share_ = 0;
};

}  // namespace widemargin
