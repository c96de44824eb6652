#pragma once

#include "train/dual_solver.h"

namespace widemargin {

// Rounding grows with the coefficients, so where it has swamped a stalled solution, a smaller C may give a model that
// is better even by this problem's primal objective. Returns whether the solution was replaced by such a one. Its
// status stays `stalled`, and its levels come from its own, smaller box.
bool reduce_C(const Problem& problem, DualSolver& solver, Solution& solution, std::array<double, 2>& levels);

}  // namespace widemargin
