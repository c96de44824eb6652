#pragma once

#include <vector>

#include "solver/active_set.h"
#include "solver/subproblem.h"

namespace widemargin {

// Gathers the active variables of one round. Each call adds to those already chosen, until there are `size`.
class WorkingSet {
 public:
  // `seed` varies the choice from round to round. The worst violators from both ends of each group are chosen at once,
  // which ensures progress. If the active set is no larger than `size`, all of it is.
  WorkingSet(const ActiveSet& active, const Ranges& ranges, Index size, std::uint64_t seed);

  Index room() const { return size_ - count_; }
  // The position of the worst violator at one end, taken at random, of the worse group.
  Index worst() const;

  // Adds those of the ascending variables that are active, up to `most` of them.
  void add(std::vector<Index> variables, Index most);
  // Adds the `count` worst violators, half from each end.
  void add_worst(Index count);
  // Adds the `most` free variables with the greatest `nearness`, which has an item for each position.
  // Returns the least nearness among them.
  double add_nearest_free(const double* nearness, Index most);
  // Adds `most` violators at random or, if there are too few, the variables closest to violating.
  // If `nearness` is given, it must be at least `least`.
  void add_violators(Index most, const double* nearness = nullptr, double least = 0);

  Subproblem subproblem(const Problem& problem, const Coefficients& b) const;

 private:
  template <class Key>
  double add_greatest(Index first, Index last, Index most, Key key);
  // Calls add(group, its share of `most`) for the groups that are violated.
  template <class Add>
  void share_out(Index most, Add add);
  double level(int group) const;

  const ActiveSet& active_;
  const Ranges ranges_;
  const Index size_;
  const std::uint64_t seed_;
  std::vector<char> is_chosen_;
  std::vector<Index> chosen_;
  Index count_ = 0;
  bool is_complete_ = true;
};

}  // namespace widemargin
