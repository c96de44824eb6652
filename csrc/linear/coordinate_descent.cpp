// Dual coordinate descent (Hsieh et al., 2008). Each group's sum is held by an augmented Lagrangian, whose multiplier
// is the bias.
#include "linear/linear_start.h"

namespace widemargin {
namespace {

// Work is capped at this many visits to every row. A problem that needs more is ill-conditioned, and better served by
// the general solver's blocks.
constexpr double kMaxSweeps = 300;
// In units of the mean squared norm. A heavier penalty holds the sums closer, and shortens every step.
constexpr double kPenalty = 0.05;
// Over-relaxation: it saves many sweeps where rows are alike, and costs a few where they are orthogonal.
constexpr double kOvershoot = 1.5;

}  // namespace

Index coordinate_descent(const Problem& problem, const LinearRows& X, Index max_steps, ThreadPool& pool,
                         std::vector<double>& b) {
  const Index n = problem.size();
  std::vector<double> w(X.features());
  std::vector<Index> movable;
  double mean_norm = 0;
  for (Index v = 0; v < n; ++v) {
    if (b[v] != 0) X.add(problem.rows[v], b[v], w.data());
    if (problem.lower[v] < problem.upper[v]) movable.push_back(v);
    mean_norm += X.squared_norm(problem.rows[v]) / n;
  }
  if (mean_norm == 0) return 0;
  const double penalty = kPenalty * mean_norm;
  double biases[2] = {0, 0}, excess[2] = {0, 0};

  std::vector<Index> active = movable;
  double reach = kInfinity;  // a variable pressed against its bound by more than this is set aside
  Index steps = 0;
  for (double visits = 0; visits < kMaxSweeps * n && steps != max_steps && pool.monitor().seconds_left() > 0; ++steps) {
    shuffle(active.data(), length(active), steps);
    const bool is_whole = active.size() == movable.size();
    double worst = 0;
    Index kept = 0;
    for (Index k = 0; k < length(active); ++k) {
      if (k % 4096 == 0) pool.monitor().check();
      if (k + 1 < length(active)) X.prefetch(problem.rows[active[k + 1]]);
      const Index v = active[k];
      const Index row = problem.rows[v];
      const int g = problem.group_of(v);
      const Box box = box_of(problem, v);
      const double r = problem.p[v] - X.dot(row, w.data()) - biases[g] - penalty * excess[g];
      const double push = std::max(r + box.up(b[v]), -(r + box.down(b[v])));
      if (push >= -reach) active[kept++] = v;
      if (push <= 0) continue;
      worst = std::max(worst, push);
      const double inverse = kOvershoot / (X.squared_norm(row) + penalty);
      const double next = shrink_into_box(b[v] + r * inverse, box.epsilon * inverse, box.lower, box.upper);
      X.add(row, next - b[v], w.data());
      excess[g] += next - b[v];
      b[v] = next;
    }
    visits += length(active) + 1;
    active.resize(kept);
    for (const int g : {0, 1}) {
      biases[g] += penalty * excess[g];
      worst = std::max(worst, mean_norm * std::abs(excess[g]));
    }
    pool.monitor().report(2 * worst);
    reach = worst;
    if (worst > problem.tol / 2) continue;
    if (is_whole) return steps + 1;
    active = movable;
  }
  return steps;
}

}  // namespace widemargin
