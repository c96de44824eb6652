#include "train/calibration.h"

#include "qp/optimality.h"

namespace widemargin {
namespace {

// What a fold's scores lack when every coefficient is at its bound.
constexpr double kMostRescaling = kFolds / (kFolds - 1.0);
// Twice the distance between the margins, which is about the most that holding a row out moves its score.
constexpr double kLargestShift = 4;
constexpr int kMaxNewtonSteps = 100, kMaxHalvings = 40;

double mean_of(Span<double> values) { return std::accumulate(values.begin(), values.end(), 0.0) / values.size(); }

double deviation_of(Span<double> values) {
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / values.size());
}

std::vector<double> scores_of(const Problem& problem, const Solution& solution, double bias) {
  std::vector<double> scores(problem.size());
  for (Index v = 0; v < problem.size(); ++v) scores[v] = problem.p[v] - solution.gradient[v] + bias;
  return scores;
}

// Scales and shifts a fold's scores to the spread and level of the whole model's, to which the sigmoid will be applied.
// A fold's own bias is of no use: in a weak fit, one row more of either class moves it by more than the scores vary.
// Scale and shift are bounded, so that one outlier sets neither.
void align(std::vector<double>& scores, Span<double> whole, double whole_deviation) {
  const double ratio = whole_deviation / std::max(deviation_of(scores), 1e-100);
  const double scale = std::clamp(ratio, 1 / kMostRescaling, kMostRescaling);
  std::vector<double> shifts(scores.size());
  for (Index v = 0; v < whole.size(); ++v) shifts[v] = whole[v] - (scores[v] *= scale);
  const auto [least, greatest] = std::minmax_element(shifts.begin(), shifts.end());
  if (*greatest - *least > kLargestShift) {
    std::nth_element(shifts.begin(), shifts.begin() + whole.size() / 2, shifts.end());
    const double median = shifts[whole.size() / 2];
    for (double& shift : shifts) shift = std::clamp(shift, median - kLargestShift, median + kLargestShift);
  }
  const double shift = mean_of(shifts);
  for (double& score : scores) score += shift;
}

// The weighted cross-entropy of a sigmoid on scores x in [-1, 1], with its derivatives in the slope a and the offset b.
struct Likelihood {
  Likelihood(Span<double> x, Span<double> weights, Span<double> targets, double a, double b) : a(a), b(b) {
    for (Index v = 0; v < x.size(); ++v) {
      const double z = a * x[v] + b, tail = std::exp(-std::abs(z)), p = either(z > 0, tail, 1) / (1 + tail);
      const double residual = weights[v] * (targets[v] - p), curvature = weights[v] * p * (1 - p) + 1e-300;
      loss += weights[v] * ((targets[v] - 1) * z + std::max(z, 0.0) + std::log(1 + tail));
      slope_a += residual * x[v], slope_b += residual;
      aa += curvature * x[v] * x[v], ab += curvature * x[v], bb += curvature;
    }
  }

  double a, b, loss = 0, slope_a = 0, slope_b = 0, aa = 0, ab = 0, bb = 0;
};

// Newton's method with backtracking, from the slope `a`.
Likelihood maximise(Span<double> x, Span<double> weights, Span<double> targets, double a, double b) {
  Likelihood at(x, weights, targets, a, b);
  for (int step = 0; step < kMaxNewtonSteps; ++step) {
    const double pivot = at.ab / at.bb, slope_a = at.slope_a - pivot * at.slope_b;  // about it, a and b separate
    const double step_a = slope_a / std::max(at.aa - pivot * at.ab, 1e-14 * at.aa + 1e-300),
                 step_b = at.slope_b / at.bb;
    const double decrease = slope_a * step_a + at.slope_b * step_b;
    if (!(decrease > 1e-8 * x.size())) break;
    const Likelihood from = at;
    double t = 1;
    for (int halving = 0; halving < kMaxHalvings; ++halving, t /= 2) {
      at = Likelihood(x, weights, targets, from.a - t * step_a, from.b - t * (step_b - pivot * step_a));
      if (at.loss <= from.loss - 1e-4 * t * decrease) break;
    }
  }
  return at;
}

// The sigmoid of greatest likelihood. One whose -A is below `least_slope` is turned about the mean score to that slope.
Sigmoid fit_sigmoid(std::vector<double> x, const double* y, Span<double> given_weights, double prior_rows,
                    double least_slope) {
  const Index n = length(x);
  std::vector<double> weights(n), targets(n);
  const double mean_weight = mean_of(given_weights);
  double above = 0, centre = 0, target_sum = 0, target_moment = 0;
  for (Index v = 0; v < n; ++v) {
    weights[v] = given_weights[v] / mean_weight;
    above += weights[v] * (y[v] > 0);
    centre += weights[v] * x[v] / n;
  }
  for (double& score : x) score -= centre;
  const double range = std::max(largest_size(x), std::numeric_limits<double>::min());
  for (Index v = 0; v < n; ++v) {
    x[v] /= range;
    targets[v] = y[v] > 0 ? 1 - prior_rows / (above + 2 * prior_rows) : prior_rows / (n - above + 2 * prior_rows);
    target_sum += weights[v] * targets[v];
    target_moment += weights[v] * targets[v] * x[v];
  }
  double a = 0, b = std::log(n / target_sum - 1);
  // The loss is convex, so if it rises as A falls from zero, the best sigmoid that keeps the order is flat.
  if (target_moment > 1e-12 * n) {
    // The start makes a unit of margin worth 2 in log odds, as is common, unless that would saturate the sigmoid.
    const Likelihood best = maximise(x, weights, targets, -std::min(2 * range, 8.0), b);
    a = best.a, b = best.b;
  }
  const double A = std::min(a / range, -least_slope);
  return {A, b - A * centre};
}

}  // namespace

Sigmoid calibrate(const Problem& problem, const Solution& solution, double bias, Indices folds, Span<double> weights,
                  double prior_rows, const std::function<Solution(const Problem&)>& solve) {
  const Index n = problem.size();
  const std::vector<double> whole = scores_of(problem, solution, bias);
  const double deviation = deviation_of(whole);
  std::vector<double> held_out = whole, lower(n), upper(n);
  // Each fold starts from the whole solution and its gradient.
  Problem without = problem;
  without.lower = lower.data(), without.upper = upper.data();
  without.start = solution.b.data();
  without.start_gradient = solution.gradient.data(), without.start_error = solution.error.data();
  for (int fold = 0; fold < kFolds; ++fold) {
    bool holds_support = false;
    for (Index v = 0; v < n; ++v) {
      lower[v] = either(folds[v] == fold, 0, problem.lower[v]);
      upper[v] = either(folds[v] == fold, 0, problem.upper[v]);
      holds_support |= (folds[v] == fold) & (solution.b[v] != 0);
    }
    if (!holds_support) continue;  // the whole solution is this fold's too
    std::vector<double> scores = scores_of(problem, solve(without), 0);
    align(scores, whole, deviation);
    for (Index v = 0; v < n; ++v) held_out[v] = either(folds[v] == fold, scores[v], held_out[v]);
  }
  // About one standard error of the slope. The folds cannot tell less from zero, and zero would lose the ranking.
  const double least_slope = 2 / (std::sqrt(n) * std::max(deviation, problem.tol));
  return fit_sigmoid(std::move(held_out), problem.p, weights, prior_rows, least_slope);
}

}  // namespace widemargin
