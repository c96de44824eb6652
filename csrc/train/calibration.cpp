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

// Quantiles are taken from at most about this many scores of each class, and a fold's level from this many.
constexpr Index kQuartileSample = 128, kLevelSample = 9;

// The mean and the standard deviation of values that are near `origin`, where their squares do not cancel.
class Moments {
 public:
  explicit Moments(double origin) : origin_(origin) {}

  void add(double value) {
    count_ += 1;
    sum_ += value - origin_;
    squares_ += (value - origin_) * (value - origin_);
  }
  bool empty() const { return count_ == 0; }
  double mean() const { return origin_ + sum_ / count_; }
  double deviation() const { return std::sqrt(std::max(squares_ - sum_ * sum_ / count_, 0.0) / count_); }

 private:
  double origin_, count_ = 0, sum_ = 0, squares_ = 0;
};

std::vector<double> scores_of(const Problem& problem, const Solution& solution, double bias, Indices variables) {
  std::vector<double> scores(variables.size());
  for (Index i = 0; i < variables.size(); ++i) {
    scores[i] = problem.p[variables[i]] - solution.gradient[variables[i]] + bias;
  }
  return scores;
}

// Tukey's outer fences, on the range from the classes' least quartile to their greatest. Scores beyond them are
// outliers.
struct Fences {
  // The first class has the scores before `split`.
  Fences(Span<double> scores, Index split) {
    cover(scores.slice(0, split), 1);
    cover(scores.slice(split, scores.size()), -1);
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

 private:
  void cover(Span<double> scores, double sign) {
    std::vector<double> usual;
    usual.reserve(std::min(scores.size(), kQuartileSample));
    const Index stride = ceil_div(scores.size(), kQuartileSample);
    for (Index i = 0; i < scores.size(); i += stride) {
      if (std::abs(scores[i]) <= kLargestUsualScore) usual.push_back(scores[i]);
    }
    if (usual.empty()) usual.push_back(sign * kLargestUsualScore);
    const Index quarter = length(usual) / 4;
    low = std::min(low, kth_smallest(usual, quarter));
    high = std::max(high, kth_smallest(usual, length(usual) - 1 - quarter));
  }
};

// Scales and shifts a fold's scores to the spread and level of the whole model's, to which the sigmoid will be applied.
// A fold's own bias is of no use: in a weak fit, one row more of either class moves it by more than the scores vary.
// Of the whole model's `inliers`, only those count that are within its fences for the fold too.
void align(std::vector<double>& scores, Span<double> whole, Indices inliers, const Fences& fences) {
  if (inliers.empty()) return;
  const Index count = std::min(inliers.size(), kLevelSample);
  std::array<double, kLevelSample> shifts;
  for (Index k = 0; k < count; ++k) {
    const Index i = inliers[k * inliers.size() / count];
    shifts[k] = whole[i] - scores[i];
  }
  std::sort(shifts.begin(), shifts.begin() + count);
  const double median_shift = shifts[count / 2];

  Moments from(whole[inliers[0]] - median_shift), to(whole[inliers[0]]);
  for (const Index i : inliers) {
    if (!fences.contain(scores[i] + median_shift)) continue;
    from.add(scores[i]);
    to.add(whole[i]);
  }
  double scale = 1, shift = median_shift;
  if (!from.empty()) {
    scale = std::clamp(to.deviation() / std::max(from.deviation(), 1e-100), 1 / kMostRescaling, kMostRescaling);
    shift = to.mean() - scale * from.mean();
  }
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

// A few heavy rows would decide the sigmoid alone, so the sqrt(m)
// heaviest of a class's m rows are trimmed to the next weight, though not below the class's mean.
void trim_weights(Span<double> weights, double* trimmed) {
  double sum = 0, rows = 0, heaviest = 0;
  for (const double weight : weights) {
    sum += weight;
    rows += weight > 0;
    heaviest = std::max(heaviest, weight);
  }
  const double mean = sum / rows;
  const double negligible = kNegligibleWeight * mean;
  double limit = mean;
  if (heaviest > mean) {
    std::vector<double> kept;
    std::copy_if(weights.begin(), weights.end(), std::back_inserter(kept), [&](double w) { return w > negligible; });
    const Index m = length(kept);
    const Index heavy = std::min(static_cast<Index>(std::sqrt(m)), m / 2);
    limit = std::max(kth_smallest(kept, m - 1 - heavy), mean);
  }
  for (Index v = 0; v < weights.size(); ++v) trimmed[v] = weights[v] > negligible ? std::min(weights[v], limit) : 0;
}

// A pair whose smaller class has m rows learns next to nothing from the folds if m is 1 or 2, and a single row is never
// held out. This is Platt's own prior for m = 1, and soon falls below the one that many classes share.
double least_prior(double m) { return 1 / (m * m * m); }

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
  const Index n = problem.size();
  const Index first_size = std::count(problem.p, problem.p + n, 1.0);
  std::vector<double> trimmed(n);
  trim_weights(weights.slice(0, first_size), trimmed.data());
  trim_weights(weights.slice(first_size, n), trimmed.data() + first_size);
  // From here on, arrays have an item for each variable that counts, and the weights have a mean of 1.
  const std::vector<Index> counted = indices_where(n, [&](Index v) { return trimmed[v] > 0; });
  const Index m = length(counted);
  const std::vector<double> y = gather(problem.p, counted);
  const Index split = std::count(y.begin(), y.end(), 1.0);
  std::vector<double> rows = gather(trimmed.data(), counted);
  const double mean_weight = std::accumulate(rows.begin(), rows.end(), 0.0) / m;
  for (double& weight : rows) weight /= mean_weight;

  const std::vector<double> whole = scores_of(problem, solution, bias, counted);
  const Fences fences(whole, split);
  const std::vector<Index> inliers = indices_where(m, [&](Index i) { return fences.contain(whole[i]); });
  std::vector<double> held_out = whole;
  for (Index fold = 0; fold < kFolds; ++fold) {
    if (!holds_support(fold, folds, solution)) continue;  // the whole solution is this fold's too
    std::vector<double> scores = scores_of(problem, solve_without(fold, folds, problem, solution, solve), 0, counted);
    align(scores, whole, inliers, fences);
    for (Index i = 0; i < m; ++i) held_out[i] = either(folds[counted[i]] == fold, scores[i], held_out[i]);
  }

  const double prior = std::max(prior_rows, least_prior(std::min(split, m - split)));
  // Fits the sigmoid to some scores, for use on others like `applied`.
  const auto fit = [&](Span<double> fitted, Span<double> applied) {
    const double mean = std::inner_product(applied.begin(), applied.end(), rows.begin(), 0.0) / m;
    Moments moments(mean);
    for (const double score : applied) moments.add(score);
    // About one standard error of the slope. The folds cannot tell less from zero, and zero would lose the ranking.
    const double least_slope = 2 / (std::sqrt(m) * std::max(moments.deviation(), problem.tol));
    return fit_sigmoid(fitted, y, rows, prior, least_slope, mean);
  };
  const Fences held_out_fences(held_out, split);
  const auto is_inlier = [&](double score) { return held_out_fences.contain(score); };
  if (length(inliers) == m && std::all_of(held_out.begin(), held_out.end(), is_inlier)) return fit(held_out, whole);
  // The robust sigmoid is sure of every outlier, which is worse than a flat one if many of those are wrong.
  const Sigmoid robust = fit(held_out_fences.winsorise(held_out), fences.winsorise(whole));
  const Sigmoid plain = fit(held_out, whole);
  return trimmed_loss(plain, held_out, y, rows) < trimmed_loss(robust, held_out, y, rows) ? plain : robust;
}

}  // namespace widemargin
