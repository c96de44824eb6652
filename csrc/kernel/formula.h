// Which kernel function: a weighted sum of products of factors, each from one of the families below.
#pragma once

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
    {"linear", Measure::dot, Shape::identity},          // x.z
    {"poly", Measure::dot, Shape::power},               // (gamma x.z + coef0)^degree
    {"sigmoid", Measure::dot, Shape::tanh},             // tanh(gamma x.z + coef0)
    {"rbf", Measure::squared_distance, Shape::decay},   // exp(-gamma |x - z|^2)
    {"laplacian", Measure::l1_distance, Shape::decay},  // exp(-gamma |x - z|_1)
};

struct Factor : Family {
  bool is_linear() const { return shape == Shape::identity; }
  // Whether the value depends on x - z alone.
  bool is_radial() const { return shape == Shape::decay; }
  // A radial value is 2^(-rate * distance).
  double rate() const { return gamma * 1.4426950408889634; }

  template <class Real>
  Link<Real> link() const {
    return {shape, static_cast<Real>(is_radial() ? -rate() : gamma), static_cast<Real>(coef0), degree};
  }

  double gamma, coef0;
  int degree;
};

struct Term {
  // Throws std::invalid_argument unless there is a family of that name.
  void multiply(const std::string& name, double gamma, double coef0, int degree) {
    for (const Family& family : kFamilies) {
      if (name == family.name) return factors.push_back({family, gamma, coef0, degree});
    }
    throw std::invalid_argument("There is no family of kernels named '" + name + "'.");
  }

  double weight;
  std::vector<Factor> factors;
};

using Formula = std::vector<Term>;

// The formula's one factor, or null if it is a combination.
inline const Factor* sole_factor(const Formula& formula) {
  const bool sole = formula.size() == 1 && formula[0].weight == 1 && formula[0].factors.size() == 1;
  return sole ? &formula[0].factors[0] : nullptr;
}

}  // namespace widemargin
