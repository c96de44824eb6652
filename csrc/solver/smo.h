// Sequential minimal optimisation with second-order pair selection (Fan, Chen and Lin, 2005).
#pragma once

#include "parallel/monitor.h"
#include "solver/subproblem.h"

namespace widemargin {

// The most variables that the selection loops can index.
constexpr Index kMaxSmoSize = 4096;

// Takes pair steps until the violation is at most `target`, `max_steps` have been taken, or rounding takes over.
// Every step lowers the objective, even if the block is indefinite.
Progress smo(Subproblem& sub, double target, Index max_steps, const Tuning& tuning, Monitor& monitor);

}  // namespace widemargin
