// The decomposition method (Osuna, Freund and Girosi, 1997; Joachims, 1999): choose working sets, minimise over each,
// update the gradient, and shrink. Steps are taken in float32 while that makes headway, since their error scales with
// the step. Float64 corrects the gradient (iterative refinement), takes over if need be, and gives the certificate.
#pragma once

#include "solver/gradient.h"
#include "solver/kernel_matrix.h"

namespace widemargin {

// Solves a problem from the feasible point that the gradient holds, after `steps_taken` by another method. The status
// is `converged` only if the certificate proves the tolerance. The result does not depend on the size of the pool.
// Throws Interrupted if the pool's monitor is stopped.
Solution decomposition(const Problem& problem, KernelMatrix& matrix, Gradient& gradient, Index steps_taken);

}  // namespace widemargin
