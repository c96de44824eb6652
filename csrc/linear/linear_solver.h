// The choice among the linear methods, by their estimated cost.
#pragma once

#include "linear/coordinate_descent.h"

namespace widemargin {

// Whether coordinate descent should go before Newton's method, on so many problems at once.
bool is_worth_sweeping(const DesignMatrix& A, Index problems, const LinearLimits& limits);

// Solves the problem by Newton's method, from the solution's start or, if it has none, from a sample's solution.
void finish_by_newton(const DesignMatrix& A, const LinearLimits& limits, LinearSolution& solution);

// For the linear kernel. Brings a feasible `b` near the optimum, and returns the status and steps. The result lies in
// the box, and meets the totals only roughly. The certificate and any last steps are left to the caller.
LinearSolution linear_start(const Problem& problem, const LinearRows& X, LinearLimits limits, ThreadPool& pool,
                            std::vector<double>& b);

}  // namespace widemargin
