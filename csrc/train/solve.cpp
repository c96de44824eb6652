#include "train/solve.h"

#include <optional>

#include "cluster/sharded_gradient.h"
#include "cluster/sharded_newton.h"
#include "linear/linear_solver.h"
#include "qp/feasibility.h"
#include "qp/tolerance.h"
#include "solver/block_gradient.h"
#include "solver/certificate.h"
#include "solver/decomposition.h"
#include "solver/local_gradient.h"
#include "train/sampled_start.h"

namespace widemargin {
namespace {

const cluster::ClusterKernel* remote_kernel(const Workspace& workspace) {
  return dynamic_cast<const cluster::ClusterKernel*>(&workspace.kernel);
}

// Brings b near the optimum by a method on the weight vector. Returns its steps and, for local rows, its status.
LinearSolution start_linear(Problem problem, Workspace& workspace, std::vector<double>& b) {
  problem.tol = Tolerance(problem).initial();
  const LinearLimits limits = {workspace.settings.max_steps, workspace.block_bytes};
  LinearSolution ending;
  if (const auto* const remote = remote_kernel(workspace)) {
    ending.steps = sharded_linear_start(problem, *remote, limits, workspace.pool, b);
  } else {
    ending = linear_start(problem, *workspace.kernel.linear_rows(), limits, workspace.pool, b);
  }
  make_feasible(problem, b);
  return ending;
}

// The solution at b, if its certificate holds. That spares the general solver's memory and passes for each variable.
std::optional<Solution> if_optimal(const Problem& problem, Gram<double>& gram, std::vector<double>& b, Index steps) {
  std::vector<double> r(problem.p, problem.p + problem.size()), error(r.size());
  for (Index v = 0; v < problem.size(); ++v) error[v] = kRoundoff<double> * std::abs(r[v]);
  gram.subtract(first_indices(problem.size()), Change::from_zero(b), r.data(), error.data());
  const Certificate certificate(problem, b, r, error, gram);
  Tolerance tolerance(problem);
  tolerance.update(certificate.score_spread, certificate.influence);
  const double goal = tolerance(certificate.ranges), violation = certificate.violation;
  if (!certificate.proves(goal)) return std::nullopt;
  return Solution{
      std::move(b), std::move(r), std::move(error), Status::converged, violation, certificate.bound - violation,
      goal,         steps};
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

  bool straddles_zero = false, is_unbounded = false;
  for (Index v = 0; v < n; ++v) {
    straddles_zero |= (problem.lower[v] < 0) & (problem.upper[v] > 0);
    is_unbounded |= (problem.lower[v] < -kLargestBound) | (problem.upper[v] > kLargestBound);
  }
  std::vector<double> lower(is_unbounded ? n : 0), upper(lower.size()), b(n);
  for (Index v = 0; v < length(lower); ++v) {
    lower[v] = std::max(problem.lower[v], -kLargestBound);
    upper[v] = std::min(problem.upper[v], kLargestBound);
  }
  if (is_unbounded) problem.lower = lower.data(), problem.upper = upper.data();
  if (problem.start) std::copy_n(problem.start, n, b.begin());
  const auto* const remote = remote_kernel(workspace);
  const bool has_weights = linear || (remote && is_linear(remote->formula));
  const Index sample_steps =
      problem.start || has_weights || matrix.is_small() ? 0 : start_from_sample(problem, matrix, b);
  make_feasible(problem, b);
  if (has_weights) problem.start_gradient = nullptr;  // a fresh one costs only a pass over the data
  const LinearSolution start =
      has_weights && !matrix.is_small() ? start_linear(problem, workspace, b) : LinearSolution();
  // Without a kink every untouched variable of a regression would be free, and none could be shrunk or left out of a
  // Newton step. This one is lost in the rounding of r.
  if (straddles_zero) problem.epsilon = std::max(problem.epsilon, std::numeric_limits<double>::min());

  const auto run = [&](Gradient&& gradient) {
    return decomposition(problem, workspace.settings, gradient, workspace.kernel.may_be_asymmetric(),
                         start.steps + sample_steps, workspace.pool);
  };
  std::optional<Solution> found;
  if (start.status == Status::converged) found = if_optimal(problem, matrix.exact(), b, start.steps);
  Solution solution = found               ? std::move(*found)
                      : matrix.is_small() ? run(BlockGradient(problem, matrix, std::move(b)))
                      : remote            ? run(cluster::ShardedGradient(problem, matrix, *remote, b))
                                          : run(LocalGradient(problem, matrix, b));
  if (linear && !linear->centre().empty()) undo_centring(problem, *linear, solution, workspace.pool);
  solution.kernel_values = workspace.values_computed() - values_before;
  solution.cache_hits = matrix.cache_hits() - hits_before;
  return solution;
}

}  // namespace widemargin
