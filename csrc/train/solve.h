#pragma once

#include "qp/problem.h"
#include "solver/kernel_matrix.h"

namespace widemargin {

// Solves a feasible problem on the variables of the matrix, by the methods that suit it. See decomposition.h for what
// the solution promises.
Solution solve(Problem problem, KernelMatrix& matrix);

}  // namespace widemargin
