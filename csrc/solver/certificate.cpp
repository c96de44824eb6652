#include "solver/certificate.h"

#include "parallel/algorithms.h"
#include "qp/feasibility.h"
#include "qp/optimality.h"
#include "qp/spread.h"

namespace widemargin {
namespace {

// The median squared distance in feature space among a few of this many variables.
double squared_distance(Index variables, const ExactBlock& block) {
  constexpr Index kSample = 12;
  const Index n = std::min(variables, kSample);
  Index sample[kSample];
  for (Index s = 0; s < n; ++s) sample[s] = s * variables / n;
  double K[kSample * kSample];
  block({sample, n}, K);
  double squares[kSample * kSample];
  Index count = 0;
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < i; ++j) squares[count++] = std::abs(K[i * n + i] + K[j * n + j] - 2 * K[i * n + j]);
  }
  return median_of_positive(squares, count);
}

// Of some variables.
struct Summary {
  void see(const Summary& other) {
    for (const int g : {0, 1}) {
      ranges[g].see(other.ranges[g]);
      widest[g].see(other.widest[g]);
    }
    largest = std::max(largest, other.largest);
    objective_error += other.objective_error;
    is_known &= other.is_known;
  }

  Ranges ranges, widest;  // the second with every error counted against them
  double largest = 0;     // |b|
  double objective_error = 0;
  bool is_known = true;
};

}  // namespace

Certificate::Certificate(const Problem& problem, const std::vector<double>& b, Span<double> r, Span<double> error,
                         const ExactBlock& block, ThreadPool& pool) {
  const auto parts = summaries(problem.size(), 15, pool, [&](Index first, Index last) {
    Summary part;
    for (Index v = first; v < last; ++v) {
      const Box box = box_of(problem, v);
      const double up = r[v] + box.up(b[v]), down = r[v] + box.down(b[v]);
      part.ranges[problem.group_of(v)].see(up, down);
      part.widest[problem.group_of(v)].see(up + error[v], down - error[v]);
      part.largest = std::max(part.largest, std::abs(b[v]));
      part.objective_error += std::abs(b[v]) * error[v];
      part.is_known &= std::isfinite(r[v] + error[v]);
    }
    return part;
  });
  Summary all;
  for (const Summary& part : parts) all.see(part);
  ranges = all.ranges;
  objective_error = all.objective_error;
  if (!all.is_known) return;
  violation = violation_of(ranges);
  bound = violation_of(all.widest);
  const double largest = all.largest;
  is_feasible = largest < kLargestBound && meets_totals(problem, b);
  if (!problem.relative) return;
  score_spread = spread(problem.size(), [&](Index v) { return problem.p[v] - r[v]; });
  if (largest == 0) influence = kInfinity;  // with no support vector there are no scores to be small
  if (largest > 0 && score_spread < 1) influence = largest * squared_distance(problem.size(), block) / kDeviations;
}

bool restore_feasibility(const Problem& problem, std::vector<double>& b, double tolerance, const ExactBlock& block) {
  const auto is_negligible = [&](Index v, double move) {
    double diagonal;
    block({&v, 1}, &diagonal);
    return std::abs(move * diagonal) <= kNegligible * tolerance;
  };
  const bool has_changed = make_feasible(problem, b);
  if (!round_to_bounds(problem, b, is_negligible)) return has_changed;
  make_feasible(problem, b);
  return true;
}

}  // namespace widemargin
