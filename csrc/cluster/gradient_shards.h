#pragma once

#include "cluster/host.h"

namespace widemargin::cluster {

// A worker's half of a ShardedGradient. `states` has each of its shards' state at a checkpoint, or is empty.
std::unique_ptr<Service> gradient_shards(const Share& share, Reader& opening, Span<std::string> states);

}  // namespace widemargin::cluster
