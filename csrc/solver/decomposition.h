// The decomposition method (Osuna, Freund and Girosi, 1997; Joachims, 1999): choose a working set, minimise over it,
// update the gradient, and shrink. Steps are taken in float32 while that makes headway, since their error scales with
// the step. Float64 corrects the gradient (iterative refinement), takes over if need be, and gives the certificate.
#pragma once

#include "parallel/thread_pool.h"
#include "solver/gradient.h"

namespace widemargin {

// Solves a problem from the feasible point that the gradient holds, after `steps_taken` by another method. The status
// is `converged` only if the certificate proves the tolerance. The result does not depend on the size of the pool.
// Throws Interrupted if the pool's monitor is stopped.
Solution decomposition(const Problem& problem, const Settings& settings, Gradient& gradient, bool may_be_asymmetric,
                       Index steps_taken, ThreadPool& pool);

}  // namespace widemargin
