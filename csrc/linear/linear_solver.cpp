#include "linear/linear_solver.h"

#include "linear/costs.h"
#include "linear/semismooth_newton.h"

namespace widemargin {
namespace {

// With many more rows than features, every few rows give nearly the same model as all do. Sets the solution's w to
// theirs, and returns a guess at its relative gap.
double start_from_sample(const DesignMatrix& A, const LinearLimits& limits, LinearSolution& solution) {
  constexpr Index kStride = 8, kRowsPerWeight = 16, kLeastRows = 256;
  const LinearProblem& whole = A.problem;
  const Index count = whole.size() / kStride;
  if (count < kRowsPerWeight * A.columns() + kLeastRows) return 1;
  // With a total that is not zero the objective has a large constant part, and a share of it says little.
  if (whole.free_bias && whole.totals[0] + whole.totals[1] != 0) return 1;
  std::vector<Index> variables(count);
  for (Index k = 0; k < count; ++k) variables[k] = k * kStride + scramble(k) % kStride;
  const std::vector<Index> rows = gather(whole.rows.begin(), variables);
  std::vector<double> p = gather(whole.p, variables), lower(count), upper(count);
  LinearProblem sample = whole;
  sample.rows = rows;
  sample.p = p.data();
  sample.lower = lower.data();
  sample.upper = upper.data();
  sample.split = std::lower_bound(variables.begin(), variables.end(), whole.split) - variables.begin();
  double least[2] = {}, most[2] = {};
  for (Index k = 0; k < count; ++k) {
    lower[k] = kStride * whole.lower[variables[k]];
    upper[k] = kStride * whole.upper[variables[k]];
    least[sample.group_of(k)] += lower[k];
    most[sample.group_of(k)] += upper[k];
  }
  if (whole.free_bias) {
    for (int g = 0; g < whole.groups(); ++g) {
      const bool is_feasible = least[g] < whole.totals[g] && whole.totals[g] < most[g];
      if (!is_feasible) return 1;
    }
  }
  const double accuracy = static_cast<double>(A.columns()) / count;
  sample.gap_tol = std::max(accuracy, whole.gap_tol);
  sample.is_rough = true;
  A.pool.monitor().note("newton_sampled_start");
  LinearSolution found;
  finish_by_newton({sample, A.X, A.pool}, limits, found);
  solution.w = std::move(found.w);
  return std::max(accuracy, found.relative_gap());
}

}  // namespace

bool is_worth_sweeping(const DesignMatrix& A, Index problems, const LinearLimits& limits) {
  if (is_near_identity(A)) return false;
  constexpr double kLeastSweeps = 10;  // too few of them give a worse start than a sample does
  const double n = A.problem.size(), free = std::min<double>(n / 2, 100 * A.columns());
  constexpr double kSmallFit = 1e6;  // Newton's method then gives more digits, at no cost that shows
  return newton_cycles(A, free, limits) > kSmallFit + kLeastSweeps * n * visit_cycles(A.X, problems);
}

void finish_by_newton(const DesignMatrix& A, const LinearLimits& limits, LinearSolution& solution) {
  const double accuracy = solution.w.empty() ? start_from_sample(A, limits, solution) : solution.relative_gap();
  primal_newton(A, limits, std::max(accuracy, 1e-8), solution);
}

LinearSolution linear_start(const Problem& given, const LinearRows& X, LinearLimits limits, ThreadPool& pool,
                            std::vector<double>& b) {
  limits.bytes += 8 * X.row_entries() * given.size();  // in place of a copy of the rows
  LinearProblem problem = {given};
  problem.start = b.data();
  problem.free_bias = true;
  const DesignMatrix A(problem, X, pool);
  LinearSolution solution;
  double support = problem.size() / 2;
  if (is_worth_sweeping(A, 1, limits)) {
    solution = std::move(coordinate_descent(A, {}, limits)[0]);
    support = problem.size() - std::count(solution.b.begin(), solution.b.end(), 0.0);
  }
  const double by_newton = newton_cycles(A, std::min<double>(support, 2 * A.columns()), limits);
  if (solution.status == Status::stalled && by_newton < decomposition_cycles(A, support)) {
    finish_by_newton(A, limits, solution);
  } else if (solution.status == Status::stalled) {
    // An optimum needs no more free variables than columns. Pair steps would have to clear the others one by one.
    const auto is_free = [&](Index v) { return box_of(problem, v).is_free(solution.b[v]); };
    if (length(indices_where(length(solution.b), is_free)) > A.columns()) solution.b.clear();
  }
  if (!solution.b.empty()) b = std::move(solution.b);
  return solution;
}

}  // namespace widemargin
