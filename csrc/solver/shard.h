#pragma once

#include <vector>

#include "solver/active_set.h"
#include "solver/shard_layout.h"

namespace widemargin {

// The rows at which a product is taken for some variables.
struct Targets {
  Index place_of(Index k) const { return places.empty() ? k : places[k]; }

  std::vector<Index> rows;    // distinct
  std::vector<Index> places;  // of each variable's row among those; empty if the variables share none
};

// For each group, the least r + up and the greatest r + down that can be among the worst of all the shards.
using Thresholds = Ranges;

// Some of a problem's variables, and every pass over them. One thread works on it at a time. Kernel values are no part
// of it: LocalShards takes each product for all its shards at once.
class alignas(64) Shard {
 public:
  // `own_rows` has each variable's row as the kernel here numbers it. The shard is one of `shards` in all.
  Shard(const Problem& problem, Indices own_rows, const Coefficients& b, const ShardBounds& bounds, Index shards);

  Index size() const { return bounds_.size(); }
  template <class Visit>
  void for_each_variable(Visit visit) const {
    for (const int g : {0, 1}) {
      for (Index v = bounds_.first[g]; v < bounds_.last[g]; ++v) visit(v);
    }
  }
  Targets targets_of(Indices variables) const;

  // Removes the variables that a request to shrink or to rotate sets aside, and stores their r at this mark.
  void shrink(const Request& request, double slack, LazyGradient& lazy, Index mark);
  // The active variables, joined by those that the request adds. The active ones must have been stored.
  std::vector<Index> enlarged(const Request& request, const LazyGradient& lazy);
  // The positions of the active variables that the request is to recompute.
  std::vector<Index> to_recompute(const Request& request);

  // A reply is made in two steps. The first leaves the extremes of every `bucket` variables that are not kept in
  // `highs` and `lows`, from which the thresholds of the second follow.
  void begin_reply(const Request& request, Index bucket);
  void end_reply(const Request& request, const Thresholds& thresholds);

  // Lists the state beside the lazy gradients, for a checkpoint: see remote/archive.h.
  template <class Archive>
  void archive(Archive& items) {
    items(active.variables, active.r, active.error, active.up, active.down, active.split);
    items(queue_, batch_sizes_, is_recomputed_);
  }

  ActiveSet active;
  Reply reply;
  std::vector<double> highs[2], lows[2];  // the second are negated

 private:
  Index place_of(Index v) const;
  std::vector<Index> variables_where(const std::vector<char>& is_chosen) const;
  Index leave_queue(double batches);
  void sample_slopes(int group, std::uint64_t seed);
  std::vector<Candidate> list_worst(const Request& request, int group, double sign, double least);

  const Problem& problem_;
  const Indices own_rows_;
  const Coefficients& b_;
  const ShardBounds bounds_;
  const Index sample_size_;
  // If variables may share rows: the distinct rows in ascending order, and which of them is at each place.
  std::vector<Index> distinct_rows_, row_at_;

  std::vector<Index> queue_;         // the waiting variables, oldest first
  std::vector<Index> batch_sizes_;   // of those that began to wait together
  std::vector<char> is_recomputed_;  // by position, since the last `recompute_doubtful`
  std::vector<Index> kept_;          // positions, between the two steps of a reply
};

}  // namespace widemargin
