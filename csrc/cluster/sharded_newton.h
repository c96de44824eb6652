// Newton's method in the primal, on sharded rows. The driver keeps the weights, and each shard its residuals.
#pragma once

#include "cluster/cluster_kernel.h"
#include "linear/linear_model.h"

namespace widemargin::cluster {

// As `fit_linear_model`, for one-vs-rest with the L2 penalty.
std::vector<LinearSolution> fit_sharded_linear_model(const ClusterKernel& kernel, const LinearTask& task,
                                                     ThreadPool& pool);

// As `linear_start`.
Index sharded_linear_start(const Problem& problem, const ClusterKernel& kernel, const LinearLimits& limits,
                           ThreadPool& pool, std::vector<double>& b);

}  // namespace widemargin::cluster
