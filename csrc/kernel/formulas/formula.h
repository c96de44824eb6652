// Which kernel function: a weighted sum of products of factors, each from one of the families below.
#pragma once

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>
#include <vector>

#include "simd/loops.h"

namespace widemargin {

// A function of one measure between two rows.
struct Family {
  const char* name;
  Measure measure;
  Shape shape;
};

inline constexpr Family kFamilies[] = {
    {"linear", Measure::dot, Shape::identity},            // x.z
    {"poly", Measure::dot, Shape::power},                 // (gamma x.z + coef0)^degree
    {"sigmoid", Measure::dot, Shape::tanh},               // tanh(gamma x.z + coef0)
    {"rbf", Measure::squared_distance, Shape::decay},     // exp(-gamma |x - z|^2)
    {"laplacian", Measure::l1_distance, Shape::decay},    // exp(-gamma |x - z|_1)
    {"chi2", Measure::chi2_distance, Shape::decay},       // exp(-gamma sum (x - z)^2 / (x + z))
    {"intersection", Measure::overlap, Shape::identity},  // sum min(x, z)
    {"tanimoto", Measure::dot, Shape::tanimoto},          // x.z / (x.x + z.z - x.z)
    {"cosine", Measure::dot, Shape::cosine},              // x.z / (|x| |z|)
};

struct RowSize {
  // With the largest L1 norm that a row of this many entries can have.
  static RowSize of(double squared_norm, double entries) { return {squared_norm, std::sqrt(entries * squared_norm)}; }

  double squared_norm, l1_norm;
};

struct Factor : Family {
  bool is_linear() const { return measure == Measure::dot && shape == Shape::identity; }
  // Whether the value depends on x - z alone.
  bool is_stationary() const { return measure == Measure::squared_distance || measure == Measure::l1_distance; }
  // Whether scaling both rows alike leaves the value as it is.
  bool is_normalised() const { return shape == Shape::tanimoto || shape == Shape::cosine; }
  // Whether the measure grows with the square of the rows, and not in proportion.
  bool is_quadratic() const { return measure == Measure::dot || measure == Measure::squared_distance; }
  // Whether the value falls exponentially with a distance.
  bool is_radial() const { return shape == Shape::decay; }
  // A radial value is 2^(-rate * distance).
  double rate() const { return gamma * 1.4426950408889634; }

  template <class Real>
  Link<Real> link() const {
    return {shape, static_cast<Real>(is_radial() ? -rate() : gamma), static_cast<Real>(coef0), degree};
  }

  // The link of a radial factor whose distance is taken as the two norms, less twice a measure of what the rows share.
  template <class Real>
  Link<Real> expansion_link() const {
    return {Shape::expansion, static_cast<Real>(2 * rate()), 0, 0};
  }

  // A row's measure with itself, or for a distance with the origin.
  double norm(const RowSize& size) const { return is_quadratic() ? size.squared_norm : size.l1_norm; }
  // The norm as a link takes it.
  double link_norm(const RowSize& size) const {
    if (shape == Shape::cosine) return size.squared_norm > 0 ? 1 / std::sqrt(size.squared_norm) : 0;
    return is_radial() ? rate() * norm(size) : norm(size);
  }

  double gamma, coef0;
  int degree;
};

struct Term {
  // Throws std::invalid_argument unless there is a family of that name.
  void multiply(const std::string& name, double gamma, double coef0, int degree) {
    for (const Family& family : kFamilies) {
      if (name != family.name) continue;
      factors.push_back({family, gamma, coef0, degree});
      return;
    }
    throw std::invalid_argument("There is no family of kernels named '" + name + "'.");
  }

  double weight;
  std::vector<Factor> factors;
};

using Formula = std::vector<Term>;

template <class Test>
bool every_factor(const Formula& formula, Test test) {
  return std::all_of(formula.begin(), formula.end(),
                     [&](const Term& term) { return std::all_of(term.factors.begin(), term.factors.end(), test); });
}

// The formula's one factor, or null if it is a combination.
inline const Factor* sole_factor(const Formula& formula) {
  const bool sole = formula.size() == 1 && formula[0].weight == 1 && formula[0].factors.size() == 1;
  return sole ? &formula[0].factors[0] : nullptr;
}

// Whether theory makes the kernel positive semi-definite on any data.
inline bool is_always_valid(const Formula& formula) {
  return every_factor(formula,
                      [](const Factor& f) { return f.shape != Shape::tanh && (f.coef0 >= 0 || f.degree == 0); });
}

inline bool is_linear(const Formula& formula) { return sole_factor(formula) && sole_factor(formula)->is_linear(); }

}  // namespace widemargin
