#pragma once

#include "cluster/round.h"
#include "solver/active_set.h"

namespace widemargin::cluster {

// One shard's share of a working set, by the rules of WorkingSetSelection. The shards are alike, being random samples
// of the rows, so the union of their shares is much what one process would choose, and it takes one round trip.
class ShardSelection {
 public:
  // `last` has the variables of the shard's last share. `nearness`, unless null, has each active variable's kernel
  // value with the centre.
  ShardSelection(const ActiveSet& active, const Orders& orders, Index shards, const Tuning& tuning, Indices last,
                 const double* nearness);

  // Ascending.
  std::vector<Index> positions() const {
    return indices_where(active_.size(), [&](Index a) { return state_[a] == kChosen; });
  }

  bool has_neighbourhood = false;

 private:
  enum State : char { kOpen, kInFlight, kChosen };

  template <class Key>
  double add_greatest(Indices positions, Index most, State barred, Key key);
  void add_worst(Index most, const std::vector<Index>* among = nullptr);
  bool add_neighbourhood(const double* nearness, Index count);

  const ActiveSet& active_;
  const Orders& orders_;
  const Tuning& tuning_;
  const bool has_two_groups_;
  std::vector<State> state_;
  Index room_;
  bool has_extremes_ = false;
};

}  // namespace widemargin::cluster
