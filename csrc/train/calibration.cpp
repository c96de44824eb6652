#include "train/calibration.h"

#include "common/order_statistics.h"
#include "model/coupling.h"

namespace widemargin {
namespace {

// With every coefficient at its bound, a fold's scores are (kFolds - 1) / kFolds of the whole model's. That is the
// limit.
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
struct TukeyFences {
  // The first class has the scores before `split`.
  TukeyFences(Span<double> scores, Index split) {
    include_quartiles(scores.slice(0, split), 1);
    include_quartiles(scores.slice(split, scores.size()), -1);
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
  void include_quartiles(Span<double> scores, double sign) {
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
void align(std::vector<double>& scores, Span<double> whole, Indices inliers, const TukeyFences& fences) {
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
                       const DualSolver::Solve& solve) {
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

// A few heavy rows would decide the sigmoid alone, so the sqrt(m) heaviest of a class's m rows are trimmed to the next
// weight, though not below the class's mean.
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

// The variables that count in the likelihood. The first class has those before `split`.
struct Observations {
  Observations(const Problem& problem, Span<double> given_weights) {
    const Index n = problem.size();
    const Index first_size = std::count(problem.p, problem.p + n, 1.0);
    std::vector<double> trimmed(n);
    trim_weights(given_weights.slice(0, first_size), trimmed.data());
    trim_weights(given_weights.slice(first_size, n), trimmed.data() + first_size);
    variables = indices_where(n, [&](Index v) { return trimmed[v] > 0; });
    y = gather(problem.p, variables);
    split = std::count(y.begin(), y.end(), 1.0);
    weights = gather(trimmed.data(), variables);
    const double mean_weight = std::accumulate(weights.begin(), weights.end(), 0.0) / size();
    for (double& weight : weights) weight /= mean_weight;
  }

  Index size() const { return length(variables); }

  std::vector<Index> variables;
  std::vector<double> y, weights;  // the weights have a mean of 1
  Index split;
};

// Fits the sigmoid to the held-out scores, for use on scores like the whole model's, which are known to within `tol`.
Sigmoid fit_to(Span<double> held_out, Span<double> whole, const Observations& rows, double prior_rows, double tol) {
  // The folds say next to nothing of a class of m = 1 or 2 rows. So the prior is at least 1 / m^3, which is Platt's own
  // for a single row, and soon falls below the one that many classes share.
  const double m = std::min(rows.split, rows.size() - rows.split);
  const double prior = std::max(prior_rows, 1 / (m * m * m));
  const double mean = std::inner_product(whole.begin(), whole.end(), rows.weights.begin(), 0.0) / rows.size();
  Moments moments(mean);
  for (const double score : whole) moments.add(score);
  // About one standard error of the slope. The folds cannot tell less from zero, and zero would lose the ranking.
  const double least_slope = 2 / (std::sqrt(rows.size()) * std::max(moments.deviation(), tol));
  return fit_sigmoid(held_out, rows.y, rows.weights, prior, least_slope, mean);
}

// The log loss of the probabilities as prediction clips them. One or two outliers may be one of a kind, so the worst
// row is then left out. More of them will recur, and some on the wrong side: Jeffreys' prior adds half a row there.
double held_out_loss(Sigmoid sigmoid, Span<double> scores, const Observations& rows, Index outliers) {
  const auto loss_at = [&](Index i, double y) {
    return -std::log(std::max(1 / (1 + std::exp(y * (sigmoid.A * scores[i] + sigmoid.B))), kLeastProbability));
  };
  double sum = 0, worst = 0, worst_possible = 0;
  for (Index i = 0; i < scores.size(); ++i) {
    const double loss = rows.weights[i] * loss_at(i, rows.y[i]);
    sum += loss;
    worst = std::max(worst, loss);
  }
  if (outliers <= 2) return sum - worst;
  for (const auto extreme :
       {std::min_element(scores.begin(), scores.end()), std::max_element(scores.begin(), scores.end())}) {
    const Index i = extreme - scores.begin();
    worst_possible = std::max({worst_possible, loss_at(i, 1), loss_at(i, -1)});
  }
  return sum + worst_possible / 2;
}

Sigmoid choose_sigmoid(const std::vector<double>& held_out, const std::vector<double>& whole, const TukeyFences& fences,
                       Index outliers, const Observations& rows, double prior_rows, double tol) {
  const Sigmoid plain = fit_to(held_out, whole, rows, prior_rows, tol);
  const std::vector<double> winsorised = TukeyFences(held_out, rows.split).winsorise(held_out);
  if (outliers == 0 && winsorised == held_out) return plain;
  // The robust sigmoid is sure of every outlier, which is worse than a flat one if many of those are wrong.
  const Sigmoid robust = fit_to(winsorised, fences.winsorise(whole), rows, prior_rows, tol);
  return held_out_loss(plain, held_out, rows, outliers) < held_out_loss(robust, held_out, rows, outliers) ? plain
                                                                                                          : robust;
}

}  // namespace

Calibration calibrate(const Problem& problem, const Solution& solution, double bias, Indices folds,
                      Span<double> weights, double prior_rows, DualSolver& solver) {
  const Observations rows(problem, weights);
  const std::vector<double> whole = scores_of(problem, solution, bias, rows.variables);
  const TukeyFences fences(whole, rows.split);
  const std::vector<Index> inliers = indices_where(rows.size(), [&](Index i) { return fences.contain(whole[i]); });
  std::vector<double> held_out = whole;
  Calibration endings[kFolds];
  solver.for_each_problem(kFolds, [&](Index fold, const DualSolver::Solve& solve) {
    if (!holds_support(fold, folds, solution)) return;  // the whole solution is this fold's too
    const Solution without = solve_without(fold, folds, problem, solution, solve);
    endings[fold] = {{}, without.status, without.violation, without.rounding};
    std::vector<double> scores = scores_of(problem, without, 0, rows.variables);
    align(scores, whole, inliers, fences);
    for (Index i = 0; i < rows.size(); ++i) {
      if (folds[rows.variables[i]] == fold) held_out[i] = scores[i];
    }
  });

  const Index outliers = rows.size() - length(inliers);
  Calibration calibration{choose_sigmoid(held_out, whole, fences, outliers, rows, prior_rows, problem.tol)};
  for (const Calibration& ending : endings) {
    if (ending.status == Status::converged) continue;
    if (calibration.status == Status::converged) calibration.status = ending.status;
    calibration.violation = std::max(calibration.violation, ending.violation);
    calibration.rounding = std::max(calibration.rounding, ending.rounding);
  }
  return calibration;
}

}  // namespace widemargin
