// Sequential minimal optimisation with second-order pair selection (Fan, Chen and Lin, 2005).
#pragma once

#include "parallel/monitor.h"
#include "solver/subproblem.h"

namespace widemargin {

// The most variables that the selection loops can index.
constexpr Index kMaxSmoSize = 4096;

// Takes pair steps until the violation is at most `target`, `max_steps` have been taken, or rounding takes over.
// K is the subproblem's Gram block, row by row. Every step lowers the objective, even if K is indefinite.
template <class Real>
Progress smo(Subproblem& sub, const Real* K, double target, Index max_steps, Monitor& monitor);

}  // namespace widemargin
