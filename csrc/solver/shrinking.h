// The estimates by which the driver decides to shrink the active set, or to price only a part of it.
#pragma once

#include "solver/messages.h"

namespace widemargin {

// Of the variables at their bounds. Those that are active are estimated from a reply's sample.
struct BoundedCounts {
  BoundedCounts(const Reply& reply, const Tuning& tuning);

  double contenders = 0;
  double violators = 0;  // which would gain by moving
  Index waiting;         // under partial pricing
};

// Partial pricing, as in the simplex method: while violators abound, a part of the bounded variables has enough of them
// to fill a round. The others wait in a queue, and their r catches up when their turn comes. By then the free variables
// have moved several times, but are paid for once. Each batch that has waited together takes a product of its own, so
// batches stay whole where they can.
// Returns Request::batches for a round of `size` variables, of which some are free; zero if none waits and none should.
double batches_to_price(const BoundedCounts& counts, Indices batch_sizes, Index size, Index free, bool is_allowed,
                        const Tuning& tuning);

}  // namespace widemargin
