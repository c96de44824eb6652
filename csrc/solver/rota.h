#pragma once

#include <deque>
#include <vector>

#include "common/span.h"

namespace widemargin {

// Variables at their bounds that take turns in the active set.
//
// While violators abound, a share of the variables has enough of them to fill a working set. The others rest, and catch
// up when their turn comes. By then the free variables have moved several times, but are paid for once.
class Rota {
 public:
  Index resting() const { return length(queue_); }

  // Queues variables, in an order that ignores how the rows were sorted.
  void rest(std::vector<Index> variables);
  // The ascending `staying`, joined by the `count` that have rested longest, or by all if few would be left.
  std::vector<Index> call(Index count, Indices staying);

 private:
  std::deque<Index> queue_;
  Index end_ = 0;  // past the greatest variable
};

}  // namespace widemargin
