#pragma once

#include <vector>

#include "solver/lazy_gradient.h"
#include "solver/messages.h"

namespace widemargin {

// A shard's variables whose gradient is kept up to date, in ascending order, with their state side by side.
// Their items in the lazy gradient are out of date until they are stored.
struct ActiveSet {
  Index size() const { return length(variables); }
  Index first_of(int group) const { return group ? split : 0; }
  Index end_of(int group) const { return group ? size() : split; }
  bool is_free(Index a) const { return up[a] == down[a]; }
  // The ascending positions of those of the ascending variables that are here.
  std::vector<Index> positions_of(Indices some) const;

  // Takes the variables' r from a lazy gradient that has caught up with `b`.
  void load(std::vector<Index> chosen, const Problem& problem, const Coefficients& b, const LazyGradient& lazy);
  void store(LazyGradient& lazy, Index mark) const;
  // Keeps only those at these ascending positions.
  void keep(Indices positions);
  void set_offsets(Index a, const Problem& problem, const Coefficients& b);

  // The ranges if every r were off by its error bound, in the direction that lowers the violation.
  Ranges narrowest_ranges() const;
  // Whether the variable's error bound matters at this scale of violation: it is free, or the bound and a `clearance`
  // together reach past the extremes.
  bool is_doubtful(Index a, const Ranges& extremes, double clearance, double scale) const;

  std::vector<Index> variables;
  std::vector<double> r, error, up, down;
  Index split = 0;
};

}  // namespace widemargin
