#pragma once

#include <vector>

#include "solver/problem.h"

namespace widemargin {

// Moves `b` into the box and onto each group's total, changing few variables. The problem must be feasible.
void make_feasible(const Problem& problem, std::vector<double>& b);

}  // namespace widemargin
