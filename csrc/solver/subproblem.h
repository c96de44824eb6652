#pragma once

#include <vector>

#include "qp/problem.h"

namespace widemargin {

// The problem in the variables of one working set, with all others held fixed.
// Each group is padded with variables that cannot move, so that it is a whole number of vectors.
struct Subproblem {
  Index size() const { return length(variables); }
  Index first_of(int group) const { return group ? split : 0; }
  Index end_of(int group) const { return group ? size() : split; }

  void resize(Index count) {
    variables.resize(count);
    positions.resize(count, -1);
    boxes.resize(count);
    b.resize(count);
    r.resize(count);
  }

  Index count_free() const {
    Index count = 0;
    for (Index i = 0; i < size(); ++i) count += boxes[i].is_free(b[i]);
    return count;
  }

  Ranges ranges() const {
    Ranges ranges;
    for (const int g : {0, 1}) {
      Range range;
      for (Index i = first_of(g); i < end_of(g); ++i) range.see(r[i] + boxes[i].up(b[i]), r[i] + boxes[i].down(b[i]));
      ranges[g] = range;
    }
    return ranges;
  }

  // About how far rounding in the block K, whose items are Real, moves r when b moves from `origin`.
  // A rounded block is slightly indefinite, so a method that goes on past this can chase the noise without end.
  template <class Real>
  double resolution(const Real* K, const double* origin) const {
    double sum = 0, largest = 0;
    for (Index i = 0; i < size(); ++i) {
      const double moved = b[i] - (origin ? origin[i] : 0);
      if (moved == 0 || !boxes[i].is_free(b[i])) continue;
      sum += moved * moved * std::abs(K[i * size() + i]);
      largest = std::max<double>(largest, std::abs(K[i * size() + i]));
    }
    return 2 * kRoundoff<Real> * std::sqrt(sum * largest);
  }

  std::vector<Index> variables;
  std::vector<Index> positions;  // in the active set; negative for padding
  std::vector<Box> boxes;
  std::vector<double> b, r;
  Index split = 0;
  bool is_complete = false;  // whether it has every active variable that violates
};

// What a method achieved on a subproblem.
struct Progress {
  Index steps = 0;
  double gain = 0;  // the fall in the objective
  bool reached = false;
};

}  // namespace widemargin
