// The many-variable step: an active-set method (after Scheinberg, 2006), whose pace does not depend on conditioning.
#pragma once

#include <optional>

#include "parallel/thread_pool.h"
#include "solver/subproblem.h"

namespace widemargin {

// Takes Newton steps until the violation is at most `target`, `max_steps` have been taken, or rounding ends the gains.
// The block must be float64. Returns nothing if it is indefinite; `sub` is then still feasible, and no worse.
std::optional<Progress> newton(Subproblem& sub, double target, Index max_steps, const Tuning& tuning, ThreadPool& pool);

}  // namespace widemargin
