// What the KKT conditions say of a point b with gradient r.
#pragma once

#include "qp/problem.h"

namespace widemargin {

struct Optimality {
  Optimality(const Problem& problem, const double* b, const double* r);

  // How far any slope lies beyond its group's level, upwards and downwards.
  double excess_up() const { return std::max(ranges[0].max_up - levels[0], ranges[1].max_up - levels[1]); }
  double excess_down() const { return std::max(levels[0] - ranges[0].min_down, levels[1] - ranges[1].min_down); }

  Ranges ranges;
  std::array<double, 2> levels;  // the multiplier of each group's sum
};

inline double level_of(const Problem& problem, const double* b, const double* r) {
  return Optimality(problem, b, r).levels[0];
}

// The primal objective less the dual one, with these multipliers. An infinite bound counts as the largest coefficient,
// which gives the gap of the equivalent finite problem.
double duality_gap(const Problem& problem, const Solution& solution, const std::array<double, 2>& levels);

// |w|^2 = b'Kb.
double squared_norm(const Problem& problem, const Solution& solution);

}  // namespace widemargin
