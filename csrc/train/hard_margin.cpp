#include "train/hard_margin.h"

#include <stdexcept>

#include "common/order_statistics.h"

namespace widemargin {
namespace {

// A tolerance, as a share of the targets' range, that only a problem without a solution should miss.
constexpr double kLoose = 1e-2;

// The rows of one output, and the least and the greatest value that its function may take on each.
struct Constraints {
  Constraints(const Job& job, Pair pair, Indices candidates) {
    const TrainingSet& data = job.data;
    for (const Index row : candidates) {
      const bool is_in_pair = data.y || data.labels[row] == pair.i || data.labels[row] == pair.j;
      if (!(data.weights[row] > 0 && is_in_pair)) continue;
      rows.push_back(row);
      if (data.y) {
        least.push_back(data.y[row] - job.formulation.epsilon);
        most.push_back(data.y[row] + job.formulation.epsilon);
      } else {
        least.push_back(data.labels[row] == pair.i ? 1 : -kInfinity);
        most.push_back(data.labels[row] == pair.i ? kInfinity : -1);
      }
    }
  }

  Index size() const { return length(rows); }

  std::vector<Index> rows;
  std::vector<double> least, most;
};

// Whether the coefficients grow until rounding swamps even a very loose tolerance. The constraints are on `rows` of the
// kernel.
bool diverges(const Kernel& kernel, Indices rows, const Constraints& wanted, const Settings& settings,
              ThreadPool& pool) {
  const Index n = wanted.size();
  std::vector<double> p(n), lower(n), upper(n);
  double epsilon = 0;
  for (Index v = 0; v < n; ++v) {
    const double least = wanted.least[v], most = wanted.most[v];
    const bool may_rise = std::isfinite(least), may_fall = std::isfinite(most);
    p[v] = ((may_rise ? least : most) + (may_fall ? most : least)) / 2;
    lower[v] = may_fall ? -kInfinity : 0;
    upper[v] = may_rise ? kInfinity : 0;
    if (may_rise && may_fall) epsilon = (most - least) / 2;
  }
  const double middle = median(p);
  for (double& target : p) target -= middle;
  Problem problem{rows, p.data(), lower.data(), upper.data(), epsilon, n};
  const auto [smallest, greatest] = std::minmax_element(p.begin(), p.end());
  if (*smallest == *greatest) return false;  // a constant will do
  problem.tol = kLoose * (*greatest - *smallest);
  const Solution solution = solve_alone(problem, kernel, settings, pool);
  return solution.status == Status::stalled && largest_size(solution.b) > 0;
}

// Whether two equal rows ask for values that no function gives.
bool has_conflicting_copies(const Matrix& given, const Constraints& wanted) {
  const OwnMatrix copy = OwnMatrix::sparse_copy(given);
  const Matrix X = copy.view();
  const auto precedes = [&](Index i, Index j) {
    const SparseRow a = X.sparse_row(i), b = X.sparse_row(j);
    if (a.count != b.count) return a.count < b.count;
    for (Index k = 0; k < a.count; ++k) {
      if (a.columns[k] != b.columns[k]) return a.columns[k] < b.columns[k];
      if (a.values[k] != b.values[k]) return a.values[k] < b.values[k];
    }
    return false;
  };
  std::vector<Index> order = first_indices(X.rows);
  std::sort(order.begin(), order.end(), precedes);
  Range common;
  for (Index k = 0; k < X.rows; ++k) {
    if (k > 0 && precedes(order[k - 1], order[k])) common = {};
    common.see(wanted.least[order[k]], wanted.most[order[k]]);
    if (common.violation() > 0) return true;
  }
  return false;
}

// The rows with every column's largest entry at 1, after centring if that is allowed and they are dense.
OwnMatrix equilibrated(const Matrix& given, bool may_centre) {
  OwnMatrix X = OwnMatrix::rows_of(UsedColumns(given).matrix(), first_indices(given.rows));
  const auto for_each_entry = [&](auto visit) {
    for (Index i = 0; i < X.rows; ++i) X.for_each_entry(i, visit);
  };
  std::vector<double> centres(X.columns), sizes(X.columns);
  if (may_centre && !X.sparse()) for_each_entry([&](Index j, double value) { centres[j] += value / X.rows; });
  for_each_entry([&](Index j, double value) { sizes[j] = std::max(sizes[j], std::abs(value - centres[j])); });
  for_each_entry([&](Index j, double& value) { value = sizes[j] > 0 ? (value - centres[j]) / sizes[j] : 0; });
  return X;
}

// These kernels fit any distinct rows.
bool is_universal(const Formula& formula) {
  return std::any_of(formula.begin(), formula.end(), [](const Term& term) {
    const auto decays = [](const Factor& factor) { return factor.is_radial() && factor.gamma > 0; };
    return term.weight > 0 && std::any_of(term.factors.begin(), term.factors.end(), decays);
  });
}

bool has_no_solution(TrainingRows& rows, const Constraints& wanted, const Settings& settings, ThreadPool& pool) {
  if (rows.given_kernel()) return diverges(*rows.given_kernel(), wanted.rows, wanted, settings, pool);
  Formula formula = rows.formula();
  OwnMatrix X = rows.copy(wanted.rows);
  if (is_universal(formula)) return has_conflicting_copies(X.view(), wanted);
  // The functions of these kernels are the same on rescaled features, where float64 can tell.
  const Factor* const sole = sole_factor(formula);
  if (sole && (sole->is_linear() || (sole->shape == Shape::power && sole->coef0 >= 0))) {
    X = equilibrated(X.view(), sole->is_linear() || sole->coef0 > 0);
    Factor& factor = formula[0].factors[0];
    factor.gamma = factor.gamma > 0;
    factor.coef0 = factor.coef0 > 0;
  }
  const auto kernel = formula_kernel(X.view(), formula, true, settings.tuning, pool);
  return diverges(*kernel, first_indices(X.rows), wanted, settings, pool);
}

}  // namespace

void require_solutions(TrainingRows& rows, const Job& job, const Fit& fit, const Settings& settings, ThreadPool& pool) {
  // The coefficients have run off on rows that conflict, so those are enough where rows are costly to copy.
  const std::vector<Index> candidates = rows.is_remote() ? fit.support : first_indices(job.data.rows);
  const std::vector<Pair> pairs = pairs_of(job.data.classes);
  for (Index output = 0; output < length(pairs); ++output) {
    if (fit.statuses[output] != Status::stalled) continue;
    const Constraints wanted(job, pairs[output], candidates);
    if (wanted.size() == 0 || !has_no_solution(rows, wanted, settings, pool)) continue;
    throw std::domain_error(
        job.data.y ? "C=inf is infeasible: no function of this kernel comes within epsilon of every target. Use a "
                     "finite C."
                   : "C=inf asks for a hard margin, but the classes are not separable in the kernel's feature space. "
                     "Use a finite C.");
  }
}

}  // namespace widemargin
