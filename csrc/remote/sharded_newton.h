// Newton's method in the primal, on sharded rows. The driver keeps the weights, and each shard its residuals.
#pragma once

#include "linear/linear_model.h"
#include "remote/cluster.h"

namespace widemargin::remote {

// As `fit_linear_model`, for one-vs-rest with the L2 penalty.
std::vector<LinearSolution> fit_sharded_linear_model(Cluster& cluster, const LinearTask& task, ThreadPool& pool);

// As `linear_start`.
Index sharded_linear_start(const Problem& problem, Cluster& cluster, const LinearLimits& limits, ThreadPool& pool,
                           std::vector<double>& b);

}  // namespace widemargin::remote
