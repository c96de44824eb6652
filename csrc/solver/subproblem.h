#pragma once

#include <vector>

#include "solver/problem.h"

namespace widemargin {

// The problem in the variables of one working set, with all others held fixed.
// Each group is padded with variables that cannot move, so that it is a whole number of vectors.
struct Subproblem {
  Index size() const { return length(variables); }
  Index first_of(int group) const { return group ? split : 0; }
  Index end_of(int group) const { return group ? size() : split; }

  Ranges ranges() const {
    Ranges ranges;
    for (Index i = 0; i < size(); ++i) ranges[i >= split].see(r[i] + boxes[i].up(b[i]), r[i] + boxes[i].down(b[i]));
    return ranges;
  }

  std::vector<Index> variables;
  std::vector<Index> positions;  // in the active set; negative for padding
  std::vector<Box> boxes;
  std::vector<double> b, r;
  Index split = 0;
};

// What a method achieved on a subproblem.
struct Progress {
  Index steps = 0;
  double gain = 0;  // the fall in the objective
  bool reached = false;
};

}  // namespace widemargin
