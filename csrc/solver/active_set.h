#pragma once

#include <vector>

#include "qp/problem.h"
#include "solver/ledger.h"

namespace widemargin {

// The variables whose gradient is kept up to date, in ascending order, with their state side by side.
struct ActiveSet {
  Index size() const { return length(variables); }
  Index first_of(int group) const { return group ? split : 0; }
  Index end_of(int group) const { return group ? size() : split; }

  // Takes the variables' r from a ledger that has caught up with `b`.
  void load(std::vector<Index> chosen, const Problem& problem, const Coefficients& b, const Ledger& ledger);
  void store(Coefficients& b, Ledger& ledger) const;
  void set_offsets(Index position, const Box& box, double b) {
    up[position] = box.up(b);
    down[position] = box.down(b);
  }

  std::vector<Index> free_variables() const;
  Ranges ranges() const;
  // The ranges if every r were off by `share` of its error bound: outwards, or inwards for a negative share.
  Ranges ranges_with_error(double share) const;
  // The variables at their bounds that would gain by moving, at the level that the free ones suggest.
  Index count_violators(const Ranges& ranges) const;
  // The free variables, and those that violate with a group's extremes by more than `least`, or by more than half of
  // that group's violation. Shrinking drops the others.
  std::vector<Index> contenders(const Ranges& ranges, double least) const;

  std::vector<Index> variables;
  std::vector<double> r, error, up, down;
  Index split = 0;
};

}  // namespace widemargin
