#include "train/dual_solver.h"

#include <optional>

#include "linear/linear_solver.h"
#include "qp/feasibility.h"
#include "qp/tolerance.h"
#include "remote/remote_shards.h"
#include "remote/sharded_newton.h"
#include "solver/block_gradient.h"
#include "solver/decomposition.h"
#include "solver/local_shards.h"
#include "solver/sharded_gradient.h"
#include "train/chunking.h"
#include "train/sampled_start.h"

namespace widemargin {
namespace {

// A problem whose bounds are within kLargestBound.
class BoundedProblem : public Problem {
 public:
  explicit BoundedProblem(const Problem& given) : Problem(given) {
    bool is_unbounded = false;
    for (Index v = 0; v < size(); ++v) {
      straddles_zero |= (lower[v] < 0) & (upper[v] > 0);
      is_unbounded |= (lower[v] < -kLargestBound) | (upper[v] > kLargestBound);
    }
    if (!is_unbounded) return;
    for (Index v = 0; v < size(); ++v) {
      lower_.push_back(std::max(lower[v], -kLargestBound));
      upper_.push_back(std::min(upper[v], kLargestBound));
    }
    lower = lower_.data();
    upper = upper_.data();
  }
  BoundedProblem(const BoundedProblem&) = delete;

  bool straddles_zero = false;  // whether some box has zero inside

 private:
  std::vector<double> lower_, upper_;
};

// Brings b near the optimum by a method on the weight vector. Returns its steps and, for local rows, its status.
LinearSolution start_linear(Problem problem, KernelMatrix& matrix, remote::Cluster* cluster, std::vector<double>& b) {
  const PhaseTimer timer(matrix.pool().monitor(), "linear");
  matrix.pool().monitor().note("linear_start");
  problem.tol = Tolerance(problem).initial();
  const LinearLimits limits = {matrix.settings().max_steps, matrix.workspace().all.block_bytes()};
  LinearSolution ending;
  if (cluster) {
    ending.steps = remote::sharded_linear_start(problem, *cluster, limits, matrix.pool(), b);
  } else {
    ending = linear_start(problem, *matrix.kernel().linear_rows(), limits, matrix.pool(), b);
  }
  make_feasible(problem, b);
  return ending;
}

// The solution at b, if its certificate holds. That spares the general solver's memory and passes for each variable.
std::optional<Solution> if_optimal(const Problem& problem, KernelMatrix& matrix, std::vector<double>& b, Index steps) {
  const PhaseTimer timer(matrix.pool().monitor(), "certify");
  Solution solution;
  compute_gradient(problem, matrix, b, solution.gradient, solution.error);
  const ExactBlock block = [&](Indices variables, double* out) {
    matrix.exact_block(gather(problem.rows.begin(), variables), out);
  };
  const Certificate certificate(problem, b, solution.gradient, solution.error, block, matrix.pool());
  Tolerance tolerance(problem);
  tolerance.update(certificate.score_spread, certificate.influence);
  solution.tolerance = tolerance(certificate.ranges);
  if (!certificate.proves(solution.tolerance)) return std::nullopt;
  solution.b = std::move(b);
  solution.status = Status::converged;
  solution.violation = certificate.violation;
  solution.rounding = certificate.bound - certificate.violation;
  solution.steps = steps;
  return solution;
}

// Centring the rows has moved every score by the same amount.
void undo_centring(const Problem& problem, const LinearRows& X, Solution& solution, ThreadPool& pool) {
  const std::vector<double> w = X.weighted_sum(problem.rows, solution.b.data(), pool);
  const double shift = loops<double>().dot(w.data(), X.centre().data(), length(w));
  for (double& r : solution.gradient) r -= shift;
}

}  // namespace

DualSolver::DualSolver(Indices rows, Workspace& workspace, remote::Cluster* cluster)
    : rows_(rows), matrix_(rows, workspace), cluster_(cluster) {}

DualSolver DualSolver::on(Indices rows) {
  matrix_.release();
  return {rows, matrix_.workspace(), cluster_};
}

bool DualSolver::has_weights() const {
  return cluster_ ? is_linear(cluster_->formula) : matrix_.kernel().linear_rows() != nullptr;
}

// Returns use(the problem in the order of its shards, its gradient at b), in the given order.
template <class Use>
Solution DualSolver::with_sharded_gradient(const Problem& problem, std::vector<double> b, Use use) {
  ThreadPool& pool = matrix_.pool();
  std::optional<ShardLayout> layout;
  std::unique_ptr<Shards> shards;
  {
    const PhaseTimer timer(pool.monitor(), "prepare");
    if (cluster_) {
      layout.emplace(problem, cluster_->shard_of.begin(), cluster_->shards, pool);
      shards = remote::remote_shards(*cluster_, *layout, matrix_);
    } else {
      layout.emplace(problem, matrix_.kernel(), pool);
      const std::vector<ShardBounds>& all = layout->shards();
      shards = std::make_unique<LocalShards>(layout->problem(), all, length(all), layout->problem().rows, matrix_);
    }
  }
  pool.monitor().note("shards", length(layout->shards()));
  ShardedGradient gradient(layout->problem(), matrix_, *shards, layout->reordered(std::move(b)));
  Solution solution = use(layout->problem(), gradient);
  layout->restore_order(solution);
  return solution;
}

Solution DualSolver::solve(const Problem& given) {
  BoundedProblem problem(given);
  std::vector<double> b(problem.size());
  if (problem.start) std::copy_n(problem.start, problem.size(), b.begin());
  Index steps = 0;
  if (!problem.start && !has_weights() && !matrix_.is_small()) steps = start_from_sample(problem, *this, b);
  make_feasible(problem, b);
  Status status = Status::stalled;
  if (has_weights()) problem.start_gradient = nullptr;  // a fresh one costs only a pass over the data
  if (has_weights() && !matrix_.is_small()) {
    LinearSolution start = cluster_ ? LinearSolution() : solve_by_chunking(problem, *this, b);
    if (start.status != Status::converged) start = start_linear(problem, matrix_, cluster_, b);
    steps = start.steps;
    status = start.status;
  }
  // Without a kink every untouched variable of a regression would be free, and none could be shrunk or left out of a
  // Newton step. This one is lost in the rounding of r.
  if (problem.straddles_zero) problem.epsilon = std::max(problem.epsilon, std::numeric_limits<double>::min());

  std::optional<Solution> solution;
  if (status == Status::converged) solution = if_optimal(problem, matrix_, b, steps);
  if (!solution && matrix_.is_small()) {
    if (cluster_) cluster_->fetch(problem.rows);
    BlockGradient gradient(problem, matrix_, std::move(b));
    solution = decomposition(problem, matrix_, gradient, steps);
  } else if (!solution) {
    solution = with_sharded_gradient(problem, std::move(b), [&](const Problem& reordered, Gradient& gradient) {
      return decomposition(reordered, matrix_, gradient, steps);
    });
  }
  const LinearRows* const linear = matrix_.kernel().linear_rows();
  if (linear && !linear->centre().empty()) undo_centring(problem, *linear, *solution, matrix_.pool());
  return std::move(*solution);
}

Solution DualSolver::gradient_at(const Problem& problem, const std::vector<double>& b) {
  return with_sharded_gradient(problem, b, [](const Problem&, Gradient& gradient) {
    Solution solution;
    solution.violation = gradient.certify(kInfinity).violation;
    gradient.finish(solution);
    return solution;
  });
}

void DualSolver::for_each_problem(Index count, const std::function<void(Index k, const Solve& solve)>& task) {
  if (matrix_.is_small() || matrix_.is_cached() || cluster_ || !matrix_.kernel().is_thread_safe()) {
    for (Index k = 0; k < count; ++k) task(k, [&](const Problem& problem) { return solve(problem); });
    return;
  }
  matrix_.release();
  matrix_.pool().monitor().note("problems_side_by_side", count);
  matrix_.workspace().all.run(count, kLeastCyclesPerVariable * count * rows_.size(),
                              [&](Index k, Workspace& workspace) {
                                DualSolver own(rows_, workspace, nullptr);
                                if (!matrix_.is_f32()) own.matrix_.use_f64();
                                task(k, [&](const Problem& problem) { return own.solve(problem); });
                              });
}

}  // namespace widemargin
