#include "linear/linear_model.h"

#include <stdexcept>

#include "linear/crammer_singer.h"
#include "linear/linear_solver.h"
#include "linear/linear_systems.h"
#include "linear/proximal_newton.h"

namespace widemargin {
namespace {

// Matrices may take this much, and as much again as X does.
constexpr double kWorkspaceBytes = 64 << 20;

// Calls solve(k, pool) for each k below `count`, at most `at_once` at a time. Spare threads help within each.
template <class Solve>
void share_out(Index count, Index at_once, double cycles, ThreadPool& pool, Solve solve) {
  const Index shares = std::min({count, at_once, Index{pool.size()}});
  if (shares == pool.size()) {
    pool.run(count, cycles, [&](Index k, int) {
      ThreadPool alone(1, pool.monitor());
      solve(k, alone);
    });
  } else if (shares <= 1) {
    for (Index k = 0; k < count; ++k) solve(k, pool);
  } else {
    ThreadPool(shares, pool.monitor()).run(count, cycles, [&](Index k, int thread) {
      ThreadPool helpers((pool.size() + thread) / shares, pool.monitor());
      solve(k, helpers);
    });
  }
}

class OneVsRest {
 public:
  OneVsRest(const DesignMatrix& A, const LinearTask& task, const LinearLimits& limits)
      : A_(A), task_(task), limits_(limits), solutions_(task.models) {}

  // The models go in waves, which bounds the memory of those that are half solved.
  std::vector<LinearSolution> run() {
    // The sweeps cannot start from weights. For the hinge that loses little, as weights say little of b.
    const bool sweeps =
        !task_.l1 && !(task_.is_warm && A_.problem.squared) && is_worth_sweeping(A_, task_.models, limits_);
    const Index lanes = lanes_for(task_.models), wave = sweeps ? 4 * A_.pool.size() * lanes : task_.models;
    const double cycles_each = 20 * A_.problem.size() * A_.X.row_cycles();
    const Index at_once = std::max(1.0, 4 * limits_.bytes / std::min(limits_.bytes, factor_bytes(A_.columns())));
    for (Index first = 0; first < task_.models; first += wave) {
      const Index count = std::min(wave, task_.models - first);
      if (sweeps) {
        A_.pool.run_ranges(count, lanes, cycles_each * count,
                           [&](Index from, Index to, int) { sweep(first + from, to - from); });
      }
      const std::vector<Index> left =
          indices_where(count, [&](Index k) { return solutions_[first + k].status == Status::stalled; });
      share_out(length(left), at_once, cycles_each * length(left), A_.pool,
                [&](Index k, ThreadPool& pool) { finish(first + left[k], pool); });
    }
    return std::move(solutions_);
  }

 private:
  void sweep(Index first, Index count) {
    std::vector<LinearSolution> found =
        coordinate_descent(A_, {task_.labels, task_.class_weights, first, count}, limits_);
    std::move(found.begin(), found.end(), &solutions_[first]);
    for (Index m = first; m < first + count; ++m) {
      if (solutions_[m].status != Status::stalled) deliver(m);
    }
  }

  void finish(Index m, ThreadPool& pool) {
    const ModelProblem problem(task_, m);
    LinearSolution& solution = solutions_[m];
    if (task_.is_warm && solution.w.empty()) {
      for (Index j = 0; j < A_.columns(); ++j) solution.w.push_back(task_.weights[j * task_.models + m]);
    }
    (task_.l1 ? proximal_newton : finish_by_newton)({problem, A_.X, pool}, limits_, solution);
    deliver(m);
  }

  void deliver(Index m) {
    const std::vector<double> w = std::move(solutions_[m].w), b = std::move(solutions_[m].b);
    for (Index j = 0; j < A_.columns(); ++j) task_.weights[j * task_.models + m] = w[j];
    A_.pool.monitor().finish_one();
  }

  const DesignMatrix& A_;
  const LinearTask& task_;
  const LinearLimits& limits_;
  std::vector<LinearSolution> solutions_;
};

}  // namespace

ModelProblem::ModelProblem(const LinearTask& task, Index m) : LinearProblem(task.problem) {
  if (!task.labels) return;
  p = p_.reserve(size());
  lower = lower_.reserve(size());
  upper = upper_.reserve(size());
  for (Index v = 0; v < size(); ++v) {
    const bool is_own = task.labels[v] == m;
    p_[v] = either(is_own, 1, -1);
    lower_[v] = either(is_own, 0, task.problem.lower[v]);
    upper_[v] = either(is_own, -task.problem.lower[v] * task.class_weights[m], 0);
  }
}

std::vector<LinearSolution> fit_linear_model(const Matrix& X, const LinearTask& task, ThreadPool& pool) {
  const LinearRows rows(X, false, pool);
  if (!std::all_of(rows.squared_norms(), rows.squared_norms() + X.rows, [](double x) { return x < kInfinity; })) {
    throw std::domain_error(kSquaresTooLarge);
  }
  const DesignMatrix A(task.problem, rows, pool);
  const LinearLimits limits = {task.max_steps, kWorkspaceBytes + 8.0 * X.entries()};
  if (task.crammer_singer) return {crammer_singer({A, task.labels, task.models}, limits, task.is_warm, task.weights)};
  return OneVsRest(A, task, limits).run();
}

}  // namespace widemargin
