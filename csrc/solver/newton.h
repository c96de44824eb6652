// The many-variable step: an active-set method (after Scheinberg, 2006), whose pace does not depend on conditioning.
#pragma once

#include <optional>

#include "parallel/thread_pool.h"
#include "solver/subproblem.h"

namespace widemargin {

// Takes Newton steps until the violation is at most `target`, `max_steps` have been taken, or rounding ends the gains.
// Returns nothing if the block K is indefinite; `sub` is then still feasible, and no worse.
// `storage` is room for a Cholesky factor of the size of `sub`.
// `boldness` starts at 1, and carries from call to call what has been learnt about dropping many variables at once.
std::optional<Progress> newton(Subproblem& sub, const double* K, double target, Index max_steps, double* storage,
                               double& boldness, ThreadPool& pool);

}  // namespace widemargin
