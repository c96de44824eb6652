#include "solver/certificate.h"

#include "qp/feasibility.h"
#include "qp/optimality.h"
#include "qp/spread.h"

namespace widemargin {
namespace {

// The median squared distance in feature space among a few rows.
double squared_distance(Index variables, Gram<double>& gram) {
  constexpr Index kSample = 12;
  const Index n = std::min(variables, kSample);
  std::vector<Index> sample(n);
  for (Index s = 0; s < n; ++s) sample[s] = s * variables / n;
  double K[kSample * kSample], squares[kSample * kSample];
  gram.block(sample, K, n);
  Index count = 0;
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < i; ++j) squares[count++] = std::abs(K[i * n + i] + K[j * n + j] - 2 * K[i * n + j]);
  }
  return median_of_positive(squares, count);
}

}  // namespace

Certificate::Certificate(const Problem& problem, const std::vector<double>& b, Span<double> r, Span<double> error,
                         Gram<double>& gram) {
  Ranges widest;
  const double largest = largest_size(b);
  bool is_known = true;
  for (Index v = 0; v < problem.size(); ++v) {
    const Box box = box_of(problem, v);
    const double up = r[v] + box.up(b[v]), down = r[v] + box.down(b[v]);
    ranges[problem.group_of(v)].see(up, down);
    widest[problem.group_of(v)].see(up + error[v], down - error[v]);
    objective_error += std::abs(b[v]) * error[v];
    is_known &= std::isfinite(r[v] + error[v]);
  }
  if (!is_known) return;
  violation = violation_of(ranges);
  bound = violation_of(widest);
  is_feasible = largest < kLargestBound && meets_totals(problem, b);
  if (!problem.relative) return;
  score_spread = spread(problem.size(), [&](Index v) { return problem.p[v] - r[v]; });
  if (largest == 0) influence = kInfinity;  // with no support vector there are no scores to be small
  if (largest > 0 && score_spread < 1) influence = largest * squared_distance(problem.size(), gram) / kDeviations;
}

bool restore_feasibility(const Problem& problem, std::vector<double>& b, double tolerance, Gram<double>& gram) {
  const auto is_negligible = [&](Index v, double move) {
    double diagonal;
    gram.block({&v, 1}, &diagonal, 1);
    return std::abs(move * diagonal) <= kNegligible * tolerance;
  };
  const bool has_changed = make_feasible(problem, b);
  if (!round_to_bounds(problem, b, is_negligible)) return has_changed;
  make_feasible(problem, b);
  return true;
}

}  // namespace widemargin
