#pragma once

#include <vector>

#include "solver/active_set.h"
#include "solver/kernel_matrix.h"

namespace widemargin {

// Chooses each round's working set among the active variables: the free ones, and the worst violators at both ends.
class WorkingSetSelection {
 public:
  WorkingSetSelection(const Problem& problem, KernelMatrix& matrix, const ActiveSet& active);

  // The size that the next working set should have. See Gradient::candidates for `all_free`.
  Index size(bool all_free) const;
  bool goes_by_neighbourhoods() const {
    return has_neighbourhoods_ && active_.free_count > 2 * tuning_.newton_neighbourhood;
  }
  // The ascending positions of at most `size` variables. `seed` varies the choice among equals.
  std::vector<Index> select(Index size, std::uint64_t seed);

  // The next working set keeps the free variables of this one.
  void remember_free(const Subproblem& solved);

 private:
  void add_carried(Index most);
  void add_worst(Index most, const std::vector<Index>* among = nullptr);
  void add_neighbourhood();
  bool find_neighbours(Index position, Index count);
  std::vector<Index> list_at_least(const double* a, const double* b, double sign, double least, Index first,
                                   Index last);
  template <class Key>
  void add_greatest(Indices positions, Index most, Key key);
  void choose(Index position);

  KernelMatrix& matrix_;
  const ActiveSet& active_;
  const Tuning& tuning_;
  const double cap_, base_;
  std::vector<Index> carried_;
  bool has_carried_ = false;
  int rounds_to_wait_ = 0;  // before neighbours are sought again
  bool has_neighbourhoods_ = false;
  // Of the last search: each active variable's kernel value with the centre, those that are near it, and
  // the free ones whose value is not zero.
  std::vector<double> nearness_, errors_;
  std::vector<Index> neighbours_, free_in_reach_;

  // Of the set that is being chosen.
  std::vector<char> is_chosen_;
  std::vector<Index> chosen_;
  Index size_ = 0, room_ = 0;
  std::uint64_t seed_ = 0;
};

}  // namespace widemargin
