#pragma once

#include "linear/design_matrix.h"

namespace widemargin {

// Improves the solution until it meets the problem's `tol`. `accuracy` is a guess at the start's relative gap.
// Its work grows with the cube of the features or of the free variables, and does not feel the scale of either.
void primal_newton(const DesignMatrix& A, const LinearLimits& limits, double accuracy, LinearSolution& solution);

}  // namespace widemargin
