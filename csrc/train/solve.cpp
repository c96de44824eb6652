#include "train/solve.h"

#include "cluster/sharded_gradient.h"
#include "cluster/sharded_newton.h"
#include "linear/linear_solver.h"
#include "qp/feasibility.h"
#include "qp/tolerance.h"
#include "solver/block_gradient.h"
#include "solver/decomposition.h"
#include "solver/local_gradient.h"

namespace widemargin {
namespace {

const cluster::ClusterKernel* remote_kernel(const Workspace& workspace) {
  return dynamic_cast<const cluster::ClusterKernel*>(&workspace.kernel);
}

// Brings b near the optimum by a method on the weight vector. Returns its steps.
Index start_linear(Problem problem, Workspace& workspace, std::vector<double>& b) {
  problem.tol = Tolerance(problem).initial();
  const LinearLimits limits = {workspace.settings.max_steps, workspace.block_bytes};
  const auto* const remote = remote_kernel(workspace);
  const Index steps = remote ? sharded_linear_start(problem, *remote, limits, workspace.pool, b)
                             : linear_start(problem, *workspace.kernel.linear_rows(), limits, workspace.pool, b);
  make_feasible(problem, b);
  return steps;
}

// Centring the rows has moved every score by the same amount.
void undo_centring(const Problem& problem, const LinearRows& X, Solution& solution, ThreadPool& pool) {
  const std::vector<double> w = X.weighted_sum(problem.rows, solution.b.data(), pool);
  const double shift = loops<double>().dot(w.data(), X.centre().data(), length(w));
  for (double& r : solution.gradient) r -= shift;
}

}  // namespace

Solution solve(Problem problem, KernelMatrix& matrix) {
  Workspace& workspace = matrix.workspace();
  const LinearRows* const linear = workspace.kernel.linear_rows();
  const Index n = problem.size(), values_before = workspace.values_computed(), hits_before = matrix.cache_hits();

  std::vector<double> lower(n), upper(n), b(n);
  bool straddles_zero = false;
  for (Index v = 0; v < n; ++v) {
    lower[v] = std::max(problem.lower[v], -kLargestBound);
    upper[v] = std::min(problem.upper[v], kLargestBound);
    straddles_zero |= (lower[v] < 0) & (upper[v] > 0);
  }
  problem.lower = lower.data();
  problem.upper = upper.data();
  if (problem.start) std::copy_n(problem.start, n, b.begin());
  make_feasible(problem, b);
  const auto* const remote = remote_kernel(workspace);
  const bool has_weights = linear || (remote && is_linear(remote->formula));
  if (has_weights) problem.start_gradient = nullptr;  // a fresh one costs only a pass over the data
  const Index steps = has_weights && !matrix.is_small() ? start_linear(problem, workspace, b) : 0;
  // Without a kink every untouched variable of a regression would be free, and none could be shrunk or left out of a
  // Newton step. This one is lost in the rounding of r.
  if (straddles_zero) problem.epsilon = std::max(problem.epsilon, std::numeric_limits<double>::min());

  const auto run = [&](Gradient&& gradient) {
    return decomposition(problem, workspace.settings, gradient, workspace.kernel.may_be_asymmetric(), steps,
                         workspace.pool);
  };
  Solution solution = matrix.is_small() ? run(BlockGradient(problem, matrix, std::move(b)))
                      : remote          ? run(cluster::ShardedGradient(problem, matrix, *remote, b))
                                        : run(LocalGradient(problem, matrix, b));
  if (linear && !linear->centre().empty()) undo_centring(problem, *linear, solution, workspace.pool);
  solution.kernel_values = workspace.values_computed() - values_before;
  solution.cache_hits = matrix.cache_hits() - hits_before;
  return solution;
}

}  // namespace widemargin
