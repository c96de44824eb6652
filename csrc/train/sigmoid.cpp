#include "train/sigmoid.h"

#include "qp/optimality.h"
#include "simd/dispatch.h"

namespace widemargin {
namespace {

constexpr int kMaxNewtonSteps = 100, kMaxHalvings = 40;
constexpr double kLargestLogOdds = 100;  // exp(-100) is lost beside 1, and does not underflow

// The weighted cross-entropy of the sigmoid with the slope a and the offset b, and its derivatives in those.
struct Likelihood {
  double a, b;
  double loss = 0, gradient_a = 0, gradient_b = 0, hessian_aa = 0, hessian_ab = 0, hessian_bb = 0;
};

// For scores x in [-1, 1]. `tails` has room for them padded, and takes exp(-|z|), where z = a x + b.
Likelihood likelihood_at(double a, double b, Span<double> x, Span<double> weights, Span<double> targets,
                         double* tails) {
  for (Index v = 0; v < x.size(); ++v) tails[v] = std::min(std::abs(a * x[v] + b), kLargestLogOdds);
  loops<double>().apply({{Shape::decay, -1 / std::log(2.0), 0, 0}, tails, 0, 1, nullptr, nullptr}, x.size(), &tails);
  Likelihood at{a, b};
  double product = 1;  // of 1 + tail over a run of equal weights, which then share one logarithm
  for (Index v = 0; v < x.size(); ++v) {
    const double z = a * x[v] + b;
    const double p = either(z > 0, tails[v], 1) / (1 + tails[v]);
    const double residual = weights[v] * (targets[v] - p);
    const double curvature = weights[v] * p * (1 - p) + 1e-300;
    at.loss += weights[v] * ((targets[v] - 1) * z + (z + std::abs(z)) / 2);
    at.gradient_a += residual * x[v];
    at.gradient_b += residual;
    at.hessian_aa += curvature * x[v] * x[v];
    at.hessian_ab += curvature * x[v];
    at.hessian_bb += curvature;
    product *= 1 + tails[v];
    if (v + 1 == x.size() || weights[v + 1] != weights[v] || product > 1e300) {
      at.loss += weights[v] * std::log(product);
      product = 1;
    }
  }
  return at;
}

// Newton's method with backtracking, from (a, b).
Likelihood maximise(Span<double> x, Span<double> weights, Span<double> targets, double a, double b) {
  std::vector<double> tails(round_up(x.size(), kPad));
  Likelihood at = likelihood_at(a, b, x, weights, targets, tails.data());
  for (int step = 0; step < kMaxNewtonSteps; ++step) {
    // With z = a (x - pivot) + b', the Hessian in a and b' is diagonal.
    const double pivot = at.hessian_ab / at.hessian_bb;
    const double gradient_a = at.gradient_a - pivot * at.gradient_b;
    const double step_a = gradient_a / std::max(at.hessian_aa - pivot * at.hessian_ab, 1e-14 * at.hessian_aa + 1e-300);
    const double step_b = at.gradient_b / at.hessian_bb;
    const double decrease = gradient_a * step_a + at.gradient_b * step_b;
    if (!(decrease > 1e-8 * x.size())) break;
    const Likelihood from = at;
    double t = 1;
    for (int halving = 0; halving < kMaxHalvings; ++halving) {
      const double next_a = from.a - t * step_a;
      const double next_b = from.b - t * (step_b - pivot * step_a);
      at = likelihood_at(next_a, next_b, x, weights, targets, tails.data());
      if (at.loss <= from.loss - 1e-4 * t * decrease) break;
      t /= 2;
    }
  }
  return at;
}

}  // namespace

Sigmoid fit_sigmoid(Span<double> scores, Span<double> y, Span<double> weights, double prior_rows, double least_slope,
                    double pivot) {
  const Index n = scores.size();
  double first_rows = 0, second_rows = 0, score_sum = 0;
  for (Index v = 0; v < n; ++v) {
    first_rows += either(y[v] > 0, weights[v], 0);
    second_rows += either(y[v] > 0, 0, weights[v]);
    score_sum += weights[v] * scores[v];
  }
  const double rows = first_rows + second_rows;
  const double centre = score_sum / rows;
  const double first_target = 1 - prior_rows / (first_rows + 2 * prior_rows);
  const double second_target = prior_rows / (second_rows + 2 * prior_rows);

  std::vector<double> x(n), targets(n);
  for (Index v = 0; v < n; ++v) x[v] = scores[v] - centre;
  const double range = std::max(largest_size(x), std::numeric_limits<double>::min());
  double target_sum = 0, target_moment = 0;
  for (Index v = 0; v < n; ++v) {
    x[v] /= range;
    targets[v] = either(y[v] > 0, first_target, second_target);
    target_sum += weights[v] * targets[v];
    target_moment += weights[v] * targets[v] * x[v];
  }
  double a = 0;
  double b = std::log(rows / target_sum - 1);
  // The loss is convex, so if it rises as A falls from zero, the best sigmoid that keeps the order is flat.
  if (target_moment > 1e-12 * rows) {
    // The start makes a unit of margin worth 2 in log odds, as is common, unless that would saturate the sigmoid.
    const Likelihood best = maximise(x, weights, targets, -std::min(2 * range, 8.0), b);
    a = best.a;
    b = best.b;
  }
  const double A = a / range;
  if (A > -least_slope) return {-least_slope, b + least_slope * pivot};
  return {A, b - A * centre};
}

}  // namespace widemargin
