// The solver's shards on a cluster. Each worker runs LocalShards, and this only carries their requests and replies.
#pragma once

#include "remote/host.h"
#include "solver/kernel_matrix.h"
#include "solver/messages.h"
#include "solver/shard_layout.h"

namespace widemargin::remote {

// The driver's end. The matrix is on the cluster's kernel, and the layout has the cluster's shards.
std::unique_ptr<Shards> remote_shards(Cluster& cluster, const ShardLayout& layout, KernelMatrix& matrix);

// A worker's end.
std::unique_ptr<Service> gradient_service(Host& host, Reader& opening);

}  // namespace widemargin::remote
