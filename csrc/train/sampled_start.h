#pragma once

#include "train/dual_solver.h"

namespace widemargin {

// The nu models' totals force many variables off zero, and most of a blind choice would have to move back. This solves
// a sample roughly, and fills the variables in the order of the gradient that it gives them. It leaves b as it is
// where that would not pay. Returns its steps.
Index start_from_sample(const Problem& problem, DualSolver& solver, std::vector<double>& b);

}  // namespace widemargin
