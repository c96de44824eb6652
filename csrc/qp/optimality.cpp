#include "qp/optimality.h"

namespace widemargin {

Optimality::Optimality(const Problem& problem, const double* b, const double* r) {
  for (const int g : {0, 1}) {
    Range range;
    Level level;
    for (Index v = problem.first_of(g); v < problem.end_of(g); ++v) {
      const Box box = box_of(problem, v);
      range.see(r[v] + box.up(b[v]), r[v] + box.down(b[v]));
      level.see(box.is_free(b[v]) & (b[v] != 0), r[v] + box.up(b[v]));
    }
    ranges[g] = range;
    levels[g] = level.value(range);
  }
}

double duality_gap(const Problem& problem, const Solution& solution, const std::array<double, 2>& levels) {
  if (solution.violation == kInfinity) return kInfinity;
  const double largest = largest_size(solution.b), epsilon = problem.epsilon;
  double gap = 0;
  for (Index v = 0; v < problem.size(); ++v) {
    const double b = solution.b[v], excess = solution.gradient[v] - levels[problem.group_of(v)];
    const double bound = either(excess > 0, problem.upper[v], problem.lower[v]);
    const double finite_bound = std::isinf(bound) ? std::copysign(largest, bound) : bound;
    const double best = either(std::abs(excess) > epsilon, finite_bound, 0);  // maximises excess b - epsilon |b|
    gap += excess * (best - b) - epsilon * (std::abs(best) - std::abs(b));
  }
  return gap;
}

double squared_norm(const Problem& problem, const Solution& solution) {
  double sum = 0;
  for (Index v = 0; v < problem.size(); ++v) sum += solution.b[v] * (problem.p[v] - solution.gradient[v]);
  return sum;
}

}  // namespace widemargin
