// Which kernel function: a weighted sum of products of the five families.
#pragma once

#include <vector>

namespace widemargin {

enum class Family {
  linear,      // x.z
  polynomial,  // (gamma x.z + coef0)^degree
  rbf,         // exp(-gamma |x - z|^2)
  sigmoid,     // tanh(gamma x.z + coef0)
  laplacian,   // exp(-gamma |x - z|_1)
};

struct Factor {
  Family family;
  double gamma;
  double coef0;
  int degree;

  // Whether the value depends on x - z alone.
  bool is_radial() const { return family == Family::rbf || family == Family::laplacian; }
  // A radial value is 2^(-rate * distance).
  double rate() const { return gamma * 1.4426950408889634; }
};

struct Term {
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
