#pragma once

#include <vector>

#include "linear/design_matrix.h"

namespace widemargin {

// The problems from `first` on among some targets. Without targets, the given problem alone.
struct SomeProblems {
  SeveralTargets targets;
  Index first = 0, count = 1;
  // Optional: each problem's b in turn, to start from and then to overwrite.
  double* duals = nullptr;
};

// How many of so many problems go into one call.
Index lanes_for(Index problems);

// Solves the problems together, for as long as that seems to cost less than Newton's method would. A single problem
// starts from its `start`, if it has one. A step is a visit to as many variables as there are. It is quick where rows
// are far from parallel, as in text, and otherwise gives a start.
std::vector<LinearSolution> coordinate_descent(const DesignMatrix& A, const SomeProblems& problems,
                                               const LinearLimits& limits);

}  // namespace widemargin
