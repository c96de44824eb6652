#pragma once

#include <deque>

#include "solver/active_set.h"

namespace widemargin {

// Partial pricing, as in the simplex method: while violators abound, a part of the bounded variables has enough of them
// to fill a working set. The others wait in a queue, and their gradient catches up when their turn comes. By then the
// free variables have moved several times, but are paid for once.
class PartialPricing {
 public:
  explicit PartialPricing(const Tuning& tuning) : tuning_(tuning) {}

  Index waiting() const { return length(queue_); }
  void clear() { queue_.clear(); }

  // How many bounded variables the next working set of this `size` needs to choose from. Zero if none is waiting and
  // none should.
  Index next_part(const ActiveSet& active, Index size, bool is_allowed) const;

  // Queues variables, in an order that ignores how the rows were sorted.
  void enqueue(std::vector<Index> variables);
  // The ascending `staying`, joined by the `count` that have waited longest, or by all if few would be left.
  std::vector<Index> dequeue(Index count, Indices staying);

  template <class Archive>
  void archive(Archive& items) {
    items(queue_, end_);
  }

 private:
  const Tuning& tuning_;
  std::deque<Index> queue_;
  Index end_ = 0;  // past the greatest variable
};

}  // namespace widemargin
