#pragma once

#include <vector>

#include "qp/problem.h"
#include "solver/lazy_gradient.h"

namespace widemargin {

// The variables whose gradient is kept up to date, in ascending order, with their state side by side.
struct ActiveSet {
  Index size() const { return length(variables); }
  Index first_of(int group) const { return group ? split : 0; }
  Index end_of(int group) const { return group ? size() : split; }
  bool is_free(Index a) const { return up[a] == down[a]; }
  // Where the variable is or would be, at `first` or later.
  Index position_of(Index variable, Index first = 0) const {
    return std::lower_bound(variables.begin() + first, variables.end(), variable) - variables.begin();
  }

  // Takes the variables' r from a lazy gradient that has caught up with `b`.
  void load(std::vector<Index> chosen, const Problem& problem, const Coefficients& b, const LazyGradient& lazy);
  void store(Coefficients& b, LazyGradient& lazy) const;
  // Notes a coefficient's new value. After that, or a change in r, `find_ranges` is due.
  void move(Index a, const Box& box, double b);
  void find_ranges();

  std::vector<Index> free_variables() const;
  // The ranges if every r were off by its error bound, in the direction that lowers the violation.
  Ranges narrowest_ranges() const;
  // The variables at their bounds that would gain by moving.
  Index count_violators() const;
  // The free variables, and those that violate with a group's extremes by more than `slack` times the violation, or by
  // more than half of that group's violation. Shrinking drops the others.
  std::vector<Index> contenders(double slack) const;
  // The variables whose error bounds matter at this scale of violation, unless they lie `clearance` further inside
  // these ranges. `is_done` has an item for each position, and keeps a variable from being returned twice.
  std::vector<Index> doubtful(const Ranges& extremes, double clearance, double scale, std::vector<char>& is_done) const;

  std::vector<Index> variables;
  std::vector<double> r, error, up, down;
  Index split = 0, free_count = 0;
  Ranges ranges;
};

}  // namespace widemargin
