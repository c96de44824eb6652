#pragma once

#include "linear/linear_problem.h"
#include "train/dual_solver.h"

namespace widemargin {

// Chunking (Boser, Guyon and Vapnik, 1992), for a linear kernel on classes that lie apart. It solves a few rows as a
// small problem, and then their support with the worst violators among the others, until there are none. If the support
// stays small it gets there in a few passes, and b is the result. Otherwise it leaves b as it is, and its status is
// `stalled`.
LinearSolution solve_by_chunking(const Problem& problem, DualSolver& solver, std::vector<double>& b);

}  // namespace widemargin
