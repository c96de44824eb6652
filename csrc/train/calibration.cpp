#include "train/calibration.h"

#include "common/order_statistics.h"
#include "predict/coupling.h"

namespace widemargin {
namespace {

// What a fold's scores lack when every coefficient is at its bound.
constexpr double kMostRescaling = kFolds / (kFolds - 1.0);
// Scores beyond this many margins say nothing of the usual range, however many there are.
constexpr double kLargestUsualScore = 20;
// A row with less than this share of its class's mean weight is as good as left out, and must not count as evidence.
constexpr double kNegligibleWeight = 1e-3;

double mean_of(Span<double> values) { return std::accumulate(values.begin(), values.end(), 0.0) / values.size(); }

double deviation_of(Span<double> values) {
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / values.size());
}

std::vector<double> scores_of(const Problem& problem, const Solution& solution, double bias, Indices variables) {
  std::vector<double> scores(variables.size());
  for (Index i = 0; i < variables.size(); ++i) {
    scores[i] = problem.p[variables[i]] - solution.gradient[variables[i]] + bias;
  }
  return scores;
}

// Tukey's outer fences, on the range from the classes' least quartile to their greatest. Scores beyond them are outliers.
struct Fences {
  Fences(Span<double> scores, Span<double> y) {
    std::vector<double> usual;
    usual.reserve(scores.size());
    for (const double sign : {1.0, -1.0}) {
      usual.clear();
      for (Index i = 0; i < scores.size(); ++i) {
        if (y[i] == sign && std::abs(scores[i]) <= kLargestUsualScore) usual.push_back(scores[i]);
      }
      if (usual.empty()) usual.push_back(sign * kLargestUsualScore);
      const Index quarter = length(usual) / 4;
      low = std::min(low, kth_smallest(usual, quarter));
      high = std::max(high, kth_smallest(usual, length(usual) - 1 - quarter));
    }
    const double width = high - low;
    low -= 3 * width;
    high += 3 * width;
  }

  bool contain(double score) const { return (score >= low) & (score <= high); }

  std::vector<double> winsorise(std::vector<double> scores) const {
    for (double& score : scores) score = std::clamp(score, low, high);
    return scores;
  }

  double low = kInfinity, high = -kInfinity;
};

// Scales and shifts a fold's scores to the spread and level of the whole model's, to which the sigmoid will be applied.
// A fold's own bias is of no use: in a weak fit, one row more of either class moves it by more than the scores vary.
// Only the rows that are outliers for neither model count.
void align(std::vector<double>& scores, Span<double> whole, const Fences& fences) {
  std::vector<Index> inliers = indices_where(whole.size(), [&](Index i) { return fences.contain(whole[i]); });
  if (inliers.empty()) return;
  std::vector<double> shifts(inliers.size());
  for (Index k = 0; k < length(inliers); ++k) shifts[k] = whole[inliers[k]] - scores[inliers[k]];
  const double median_shift = kth_smallest(shifts, length(shifts) / 2);
  for (double& score : scores) score += median_shift;
  const auto is_outlier = [&](Index i) { return !fences.contain(scores[i]); };
  inliers.erase(std::remove_if(inliers.begin(), inliers.end(), is_outlier), inliers.end());
  if (inliers.empty()) return;

  const std::vector<double> from = gather(scores.data(), inliers), to = gather(whole.begin(), inliers);
  const double ratio = deviation_of(to) / std::max(deviation_of(from), 1e-100);
  const double scale = std::clamp(ratio, 1 / kMostRescaling, kMostRescaling);
  const double shift = mean_of(to) - scale * mean_of(from);
  for (double& score : scores) score = scale * score + shift;
}

// The problem with a fold's variables fixed at zero, solved from the whole solution and its gradient.
Solution solve_without(Index fold, Indices folds, Problem problem, const Solution& solution,
                       const std::function<Solution(const Problem&)>& solve) {
  std::vector<double> lower(problem.size()), upper(problem.size());
  for (Index v = 0; v < problem.size(); ++v) {
    lower[v] = either(folds[v] == fold, 0, problem.lower[v]);
    upper[v] = either(folds[v] == fold, 0, problem.upper[v]);
  }
  problem.lower = lower.data();
  problem.upper = upper.data();
  problem.start = solution.b.data();
  problem.start_gradient = solution.gradient.data();
  problem.start_error = solution.error.data();
  return solve(problem);
}

bool holds_support(Index fold, Indices folds, const Solution& solution) {
  for (Index v = 0; v < folds.size(); ++v) {
    if (folds[v] == fold && solution.b[v] != 0) return true;
  }
  return false;
}

// Each variable's weight in the likelihood, in rows. A few heavy rows would decide the sigmoid alone, so the sqrt(m)
// heaviest of a class's m rows are trimmed to the next weight, though not below the class's mean.
std::vector<double> counts_of(Span<double> weights, const double* y) {
  std::vector<double> counts(weights.size());
  Index rows = 0;
  for (const double sign : {1.0, -1.0}) {
    const auto members_above = [&](double least) {
      return indices_where(weights.size(), [&](Index v) { return (y[v] == sign) & (weights[v] > least); });
    };
    const double mean = mean_of(gather(weights.begin(), members_above(0)));
    const std::vector<Index> members = members_above(kNegligibleWeight * mean);
    std::vector<double> own = gather(weights.begin(), members);
    const Index m = length(members);
    const Index trimmed = std::min(static_cast<Index>(std::sqrt(m)), m / 2);
    const double limit = std::max(kth_smallest(own, m - 1 - trimmed), mean);
    for (const Index v : members) counts[v] = std::min(weights[v], limit);
    rows += m;
  }
  const double unit = std::accumulate(counts.begin(), counts.end(), 0.0) / rows;
  for (double& count : counts) count /= unit;
  return counts;
}

// A pair whose smaller class has m rows learns next to nothing from the folds if m is 1 or 2, and a single row is never
// held out. This is Platt's own prior for m = 1, and soon falls below the one that many classes share.
double least_prior(Span<double> y) {
  const Index first = std::count(y.begin(), y.end(), 1.0);
  const double m = std::min(first, y.size() - first);
  return 1 / (m * m * m);
}

// The log loss of the probabilities as prediction clips them, without the worst row, which may be one of a kind.
double trimmed_loss(Sigmoid sigmoid, Span<double> scores, Span<double> y, Span<double> weights) {
  double sum = 0, worst = 0;
  for (Index i = 0; i < scores.size(); ++i) {
    const double probability = 1 / (1 + std::exp(y[i] * (sigmoid.A * scores[i] + sigmoid.B)));
    const double loss = -weights[i] * std::log(std::max(probability, kLeastProbability));
    sum += loss;
    worst = std::max(worst, loss);
  }
  return sum - worst;
}

}  // namespace

Sigmoid calibrate(const Problem& problem, const Solution& solution, double bias, Indices folds, Span<double> weights,
                  double prior_rows, const std::function<Solution(const Problem&)>& solve) {
  const std::vector<double> counts = counts_of(weights, problem.p);
  const std::vector<Index> counted = indices_where(problem.size(), [&](Index v) { return counts[v] > 0; });
  const std::vector<double> y = gather(problem.p, counted);
  const std::vector<double> whole = scores_of(problem, solution, bias, counted);
  const Fences fences(whole, y);
  std::vector<double> held_out = whole;
  for (Index fold = 0; fold < kFolds; ++fold) {
    if (!holds_support(fold, folds, solution)) continue;  // the whole solution is this fold's too
    std::vector<double> scores = scores_of(problem, solve_without(fold, folds, problem, solution, solve), 0, counted);
    align(scores, whole, fences);
    for (Index i = 0; i < length(counted); ++i) {
      if (folds[counted[i]] == fold) held_out[i] = scores[i];
    }
  }

  const std::vector<double> rows = gather(counts.data(), counted);
  const double prior = std::max(prior_rows, least_prior(y));
  const auto fit = [&](Span<double> fitted, Span<double> applied) {
    const double mean = std::inner_product(applied.begin(), applied.end(), rows.begin(), 0.0) / length(rows);
    // About one standard error of the slope. The folds cannot tell less from zero, and zero would lose the ranking.
    const double least_slope = 2 / (std::sqrt(length(rows)) * std::max(deviation_of(applied), problem.tol));
    return fit_sigmoid(fitted, y, rows, prior, least_slope, mean);
  };
  const std::vector<double> usual_held_out = Fences(held_out, y).winsorise(held_out);
  const std::vector<double> usual_whole = fences.winsorise(whole);
  const Sigmoid robust = fit(usual_held_out, usual_whole);
  if (usual_held_out == held_out && usual_whole == whole) return robust;
  // The robust sigmoid is sure of every outlier, which is worse than a flat one if many of those are wrong.
  const Sigmoid plain = fit(held_out, whole);
  return trimmed_loss(plain, held_out, y, rows) < trimmed_loss(robust, held_out, y, rows) ? plain : robust;
}

}  // namespace widemargin
