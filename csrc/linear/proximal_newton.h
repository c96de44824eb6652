#pragma once

#include "linear/design_matrix.h"

namespace widemargin {

// Solves a problem with a squared loss, whose penalty is |w|_1 in place of |w|^2 / 2, from the solution's w.
void proximal_newton(const DesignMatrix& A, const LinearLimits& limits, LinearSolution& solution);

}  // namespace widemargin
