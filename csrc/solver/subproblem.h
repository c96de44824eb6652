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

  void reserve(Index count) {
    variables.reserve(count);
    positions.reserve(count);
    boxes.reserve(count);
    b.reserve(count);
    r.reserve(count);
  }

  void add(Index variable, Index position, const Box& box, double value, double gradient) {
    variables.push_back(variable);
    positions.push_back(position);
    boxes.push_back(box);
    b.push_back(value);
    r.push_back(gradient);
  }

  Ranges ranges() const {
    Ranges ranges;
    for (Index i = 0; i < size(); ++i) ranges[i >= split].see(r[i] + boxes[i].up(b[i]), r[i] + boxes[i].down(b[i]));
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
