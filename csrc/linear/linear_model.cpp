#include "linear/linear_model.h"

#include <stdexcept>

#include "kernel/own_matrix.h"
#include "linear/costs.h"
#include "linear/crammer_singer.h"
#include "linear/dominant_columns.h"
#include "linear/linear_solver.h"
#include "linear/linear_systems.h"
#include "linear/proximal_newton.h"

namespace widemargin {
namespace {

// Matrices may take this much, and as much again as X does.
constexpr double kWorkspaceBytes = 64 << 20;
// The problems that are solved at one time may together take this multiple of that.
constexpr double kSharedWorkspaces = 4;
// A wave has this many tasks of coordinate descent for each thread. More balance the load better, and take more memory.
constexpr Index kTasksPerThread = 4;
// In Newton's method, one step of `max_steps` pays for this many sweeps over the rows, so that the limit bounds the
// time as it would that of coordinate descent. A sweep costs more with the L1 penalty, where it searches along every
// column, and Crammer and Singer's descent makes many in each step, for each class.
constexpr double kSweepsPerStep = 3, kL1SweepsPerStep = 10, kMulticlassSweepsPerStep = 50;
// On small data a step pays for this many cycles.
constexpr double kLeastStepCycles = 3e6;
// A dense entry costs a third of a sparse one. So a sparse X with this share of entries is copied, up to this many
// items.
constexpr double kFullShare = 2.0 / 3, kMostCopiedItems = 1 << 21;
// Likewise a dense X with at most this share.
constexpr double kSparseShare = 1.0 / 5;

class OneVsRest {
 public:
  OneVsRest(const DesignMatrix& A, const LinearTask& task, const LinearLimits& limits)
      : A_(A), task_(task), limits_(limits), solutions_(task.models) {}

  // The models go in waves, which bounds the memory of those that are half solved.
  std::vector<LinearSolution> run() {
    // Coordinate descent cannot start from weights. For the hinge that loses little, as weights say little of b.
    const bool starts_from_weights = task_.is_warm && A_.problem.squared && !task_.duals;
    const bool sweeps = !task_.l1 && !starts_from_weights && is_worth_sweeping(A_, task_.models, limits_);
    if (sweeps) equilibration_.emplace(A_);
    // A wave is a multiple of the lanes, so the threads do not change which models share a sweep.
    const Index lanes = lanes_for(task_.models);
    const Index wave = sweeps ? kTasksPerThread * A_.pool.size() * lanes : task_.models;
    const double cycles_each = 20 * A_.problem.size() * A_.X.row_cycles();
    const double bytes_each = std::min(limits_.bytes, factor_bytes(A_.columns()));
    const Index at_once = kSharedWorkspaces * limits_.bytes / bytes_each;
    for (Index first = 0; first < task_.models; first += wave) {
      const Index count = std::min(wave, task_.models - first);
      if (sweeps) {
        A_.pool.run_ranges(count, lanes, cycles_each * count,
                           [&](Index from, Index to, int) { sweep(first + from, to - from); });
      }
      const std::vector<Index> unsolved =
          indices_where(count, [&](Index k) { return solutions_[first + k].status == Status::stalled; });
      const auto finish_unsolved = [&](Index k, int) { finish(first + unsolved[k]); };
      A_.pool.run(length(unsolved), cycles_each * length(unsolved), finish_unsolved, at_once);
    }
    return std::move(solutions_);
  }

 private:
  void sweep(Index first, Index count) {
    const SomeProblems problems = {task_.targets, first, count, task_.duals};
    std::vector<LinearSolution> found = coordinate_descent(equilibration_->design(), problems, limits_);
    std::move(found.begin(), found.end(), &solutions_[first]);
    for (Index m = first; m < first + count; ++m) {
      equilibration_->undo(solutions_[m]);
      if (solutions_[m].status != Status::stalled) write_weights(m);
    }
  }

  void finish(Index m) {
    ModelProblem problem(task_, m);
    if (equilibration_) problem.equilibrated_norms = equilibration_->squared_norms();
    LinearSolution& solution = solutions_[m];
    if (task_.is_warm && solution.w.empty()) {
      for (Index j = 0; j < A_.columns(); ++j) solution.w.push_back(task_.weights[j * task_.models + m]);
    }
    const DesignMatrix A(problem, A_.X, A_.pool);
    if (task_.l1) {
      proximal_newton(A, limits_, solution);
    } else {
      finish_by_newton(A, limits_, solution);
    }
    write_weights(m);
  }

  void write_weights(Index m) {
    // Moving the points out frees their memory.
    const std::vector<double> w = std::move(solutions_[m].w);
    const std::vector<double> b = std::move(solutions_[m].b);
    for (Index j = 0; j < A_.columns(); ++j) task_.weights[j * task_.models + m] = w[j];
    if (task_.duals) std::copy(b.begin(), b.end(), task_.duals + m * A_.problem.size());
    A_.pool.monitor().finish_one();
  }

  const DesignMatrix& A_;
  const LinearTask& task_;
  const LinearLimits& limits_;
  std::vector<LinearSolution> solutions_;
  std::optional<Equilibration> equilibration_;  // only for sweeps
};

}  // namespace

ModelProblem::ModelProblem(const LinearTask& task, Index m) : LinearProblem(task.problem) {
  const SeveralTargets& targets = task.targets;
  if (targets.is_empty()) return;
  p = p_.reserve(size());
  for (Index v = 0; v < size(); ++v) p_[v] = targets.p(m, v, size());
  if (!targets.are_classes()) return;
  lower = lower_.reserve(size());
  upper = upper_.reserve(size());
  for (Index v = 0; v < size(); ++v) {
    lower_[v] = either(p[v] > 0, 0, task.problem.lower[v] * targets.rest_weight(m));
    upper_[v] = either(p[v] > 0, -task.problem.lower[v] * targets.own_weight(m), 0);
  }
}

std::vector<LinearSolution> fit_linear_model(const Matrix& X, const LinearTask& task, ThreadPool& pool) {
  if (SparseCopy copy; copy_if_mostly_zeros(X, kSparseShare, copy)) {
    pool.monitor().note("sparse_copy");
    return fit_linear_model(copy, task, pool);
  }
  const LinearRows rows(X, false, pool);
  if (!std::all_of(rows.squared_norms(), rows.squared_norms() + X.rows, [](double x) { return x < kInfinity; })) {
    throw std::domain_error(kSquaresTooLarge);
  }
  const double items = 1.0 * X.rows * X.columns;
  if (X.sparse() && X.entries() >= kFullShare * items && items <= kMostCopiedItems) {
    pool.monitor().note("dense_copy");
    return fit_linear_model(OwnMatrix::dense_copy(X).view(), task, pool);
  }
  const DesignMatrix A(task.problem, rows, pool);
  double sweeps = task.l1 ? kL1SweepsPerStep : kSweepsPerStep;
  if (task.crammer_singer) sweeps = kMulticlassSweepsPerStep * task.models;
  const double step_cycles = std::max(kLeastStepCycles, sweeps * X.rows * visit_cycles(rows, 1));
  const LinearLimits limits = {task.max_steps, kWorkspaceBytes + 8.0 * X.entries(), step_cycles};
  if (task.crammer_singer) {
    return {crammer_singer({A, task.targets.labels, task.models}, limits, task.is_warm, task.weights)};
  }
  return OneVsRest(A, task, limits).run();
}

}  // namespace widemargin
