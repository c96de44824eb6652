#pragma once

#include <vector>

#include "linear/design_matrix.h"

namespace widemargin {

// Problems that differ from a given one in the variables of one class each, whose p and box are mirrored.
struct OwnClasses {
  const Index* labels = nullptr;    // by variable. Null for the given problem alone.
  const double* weights = nullptr;  // by class: a factor on the mirrored boxes
  Index first = 0, count = 1;
};

// How many of so many problems go into one call.
Index lanes_for(Index problems);

// Solves the problems together, for as long as that seems to cost less than Newton's method would. A single problem
// starts from its `start`, if it has one. A step is a visit to as many variables as there are. It is quick where rows
// are far from parallel, as in text, and otherwise gives a start.
std::vector<LinearSolution> coordinate_descent(const DesignMatrix& A, const OwnClasses& classes,
                                               const LinearLimits& limits);

}  // namespace widemargin
