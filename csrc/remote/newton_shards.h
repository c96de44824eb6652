// A worker's half of Newton's method on sharded rows, and what passes between the halves.
#pragma once

#include "linear/residuals.h"
#include "remote/host.h"

namespace widemargin::remote {

// The opening request has a ShardedProblem and this. Each shard replies with its variables' squared norms, and with the
// rough costs of a row in a product and in the normal matrix.
struct Loss {
  bool squared, free_bias;
  double constant;
};

// Each later request has one of these, a number and a vector. Most are methods of Residuals.
enum class Task : char { reset, recentre, aim, slope_at, advance, matrix, diagonal, multiply, keep_b, kept_b };

// What a shard says after its residuals have changed. The image follows it.
struct ResidualSums {
  Residuals::Totals totals;
  Index free[2];  // in each group
};

// Adds up the vectors of consecutive shards, of which `first` is the first, in a fixed binary tree over all the shards.
// The sum of each whole subtree is left in its first place, and the others are emptied. So a worker can begin the
// sum that the driver ends, and its rounding does not depend on the workers.
void add_up(std::vector<std::vector<double>>& parts, Index first);

std::unique_ptr<Service> newton_service(Host& host, Reader& opening);

}  // namespace widemargin::remote
