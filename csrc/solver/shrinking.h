// The estimates by which the driver decides to shrink the active set, or to price only a part of it.
#pragma once

#include "solver/messages.h"

namespace widemargin {

// From the wanted variables and the sample of a reply.
struct ActiveCounts {
  ActiveCounts(const Problem& problem, const std::vector<double>& b, const Reply& reply, const Tuning& tuning);

  double free = 0;
  double contenders = 0;  // which include the free
  double violators = 0;   // the bounded ones that would gain by moving
  double waiting = 0;
};

// Partial pricing, as in the simplex method: while violators abound, a part of the bounded variables has enough of them
// to fill a round of this `size`. The others wait in a queue, and their r catches up when their turn comes. By then the
// free variables have moved several times, but are paid for once.
// Returns the share of the queue to make active next, or zero if none is waiting and none should.
double share_to_price(const ActiveCounts& counts, Index size, bool is_allowed, const Tuning& tuning);

}  // namespace widemargin
