#pragma once

#include "kernel/kernel.h"
#include "qp/problem.h"
#include "solver/descent.h"

namespace widemargin {

// Solves a feasible problem. The status is `converged` only if float64 finds the violation, over all variables and with
// its own rounding allowed for, to be within the tolerance. The result does not depend on the size of the pool.
// Throws Interrupted if the pool's monitor is stopped.
Solution solve(Problem problem, const Kernel& kernel, const Settings& settings, Worker& worker);

}  // namespace widemargin
