#include "train/stalls.h"

#include "qp/optimality.h"

namespace widemargin {
namespace {

// Scores that are uncertain by more than this share of the targets' range make a poor model.
constexpr double kNoisy = 1e-2;
constexpr int kMaxReductions = 4;

// A problem whose box and totals are multiplied by a factor. An infinite bound counts as `largest`.
struct Scaled : Problem {
  Scaled(const Problem& whole, double largest, double factor) : Problem(whole), lower_(size()), upper_(size()) {
    for (Index v = 0; v < size(); ++v) {
      lower_[v] = factor * (std::isinf(whole.lower[v]) ? -largest : whole.lower[v]);
      upper_[v] = factor * (std::isinf(whole.upper[v]) ? largest : whole.upper[v]);
      widest = std::max(widest, upper_[v] - lower_[v]);
    }
    lower = lower_.data();
    upper = upper_.data();
    for (double& total : totals) total *= factor;
    start = start_gradient = start_error = nullptr;  // they have led to the stall
  }
  Scaled(const Scaled&) = delete;

  double widest = 0;

 private:
  std::vector<double> lower_, upper_;
};

// The primal objective at a solution's model, with a share of its rounding error counted against it.
double cautious_primal(const Problem& problem, const Solution& solution, const std::array<double, 2>& levels) {
  double sum =
      std::abs(squared_norm(problem, solution)) / 2 + levels[0] * problem.totals[0] + levels[1] * problem.totals[1];
  for (Index v = 0; v < problem.size(); ++v) {
    const double excess = solution.gradient[v] - levels[problem.group_of(v)];
    sum += std::max(std::abs(excess) - problem.epsilon, 0.0) * (excess > 0 ? problem.upper[v] : -problem.lower[v]);
    sum += solution.error[v] * (problem.upper[v] - problem.lower[v]) / 8;
  }
  return sum;
}

}  // namespace

bool reduce_C(const Problem& problem, DualSolver& solver, Solution& best, std::array<double, 2>& best_levels) {
  const auto [least, greatest] = std::minmax_element(problem.p, problem.p + problem.size());
  const double allowed = kNoisy * (*greatest - *least);
  const double largest = largest_size(best.b);
  const double rounding = best.rounding;
  if (allowed == 0) return false;  // the box only sets the scale of the scores, so a smaller one is no easier
  const Scaled finite(problem, largest, 1);
  best_levels = Optimality(problem, best.b.data(), best.gradient.data()).levels;
  const Index steps = best.steps;
  bool is_replaced = false;
  Solution last = best;
  for (int reduction = 0; reduction < kMaxReductions; ++reduction) {
    const double noise = std::min(last.violation, 10 * last.rounding) + last.rounding;
    if (!(noise > allowed) || largest_size(last.b) == 0) break;
    // Noise is in proportion to the largest |b|, so a box of width |b| allowed / (4 noise) should leave allowed / 4.
    const double factor = largest_size(last.b) / finite.widest * allowed / noise / 4;
    const Scaled smaller(problem, largest, factor);
    last = solver.solve(smaller);
    const std::array<double, 2> levels = Optimality(smaller, last.b.data(), last.gradient.data()).levels;
    if (cautious_primal(finite, last, levels) >= cautious_primal(finite, best, best_levels)) continue;
    best = last;
    best_levels = levels;
    best.status = Status::stalled;
    best.rounding = rounding;
    best.steps += steps;
    is_replaced = true;
  }
  return is_replaced;
}

}  // namespace widemargin
