#include "solver/tolerance.h"

namespace widemargin {
namespace {

// A spread is this many median absolute deviations, which is about 2.7 standard deviations of normal data.
constexpr double kDeviations = 4;
// The spread of the labels -1 and 1, in which the margin is the unit.
constexpr double kLabelSpread = 2 * kDeviations;
// A spread is measured on at most this many items, and a distance among this many rows.
constexpr Index kSample = 1024, kSampledRows = 12;
// Scores that differ by less than this share of their size are equal but for rounding.
constexpr double kEqualScores = 0x1p-40;

// Zero if there are none.
double median_of_nonzero(std::vector<double>& items) {
  const auto end = std::remove_if(items.begin(), items.end(), [](double x) { return !(x > 0); });
  const auto middle = items.begin() + (end - items.begin() - 1) / 2;
  std::nth_element(items.begin(), middle, end);
  return end == items.begin() ? 0 : *middle;
}

// Items equal to the median are left out, so that a majority of equal items does not make the spread zero.
template <class Item>
double spread(Index count, Item item) {
  std::vector<double> sample;
  for (Index s = 0; s < std::min(count, kSample); ++s) {
    const double x = item(count <= kSample ? s : scramble(s) % count);
    if (std::isfinite(x)) sample.push_back(x);
  }
  if (sample.empty()) return 0;
  const auto middle = sample.begin() + length(sample) / 2;
  std::nth_element(sample.begin(), middle, sample.end());
  const double median = *middle;
  for (double& x : sample) x = std::abs(x - median);
  return kDeviations * median_of_nonzero(sample);
}

}  // namespace

Tolerance::Tolerance(const Problem& problem) : problem_(problem) {
  if (problem.relative) {
    double found = spread(problem.size(), [&](Index v) { return problem.p[v]; });
    if (found == 0) {  // the sample may have missed a few rows that differ
      const auto [least, greatest] = std::minmax_element(problem.p, problem.p + problem.size());
      found = kDeviations * (*greatest - *least);
    }
    if (found > 0) target_spread_ = std::max(found, problem.epsilon);
  }
  scale_ = std::min(1.0, target_spread_);
}

void Tolerance::update(Span<double> b, Span<double> r, Gram<double>& gram) {
  if (!problem_.relative) return;
  double largest = 0;
  for (const double coefficient : b) largest = std::max(largest, std::abs(coefficient));
  score_spread_ = spread(problem_.size(), [&](Index v) { return problem_.p[v] - r[v]; });
  scale_ = std::min(1.0, target_spread_);
  if (largest == 0 || score_spread_ >= scale_) return;
  scale_ = std::min(scale_, std::max(score_spread_, largest * squared_distance(gram) / kDeviations));
}

double Tolerance::at_rounding(const Ranges& ranges) const {
  if (!problem_.relative) return at_scale(1);
  if (problem_.relative_to_margin) return at_scale(margin(ranges));
  if (std::isfinite(target_spread_)) {
    return at_scale(std::max(std::min(1.0, target_spread_), target_spread_ / kLabelSpread));
  }
  const double last_digits = std::min(problem_.tol, kEqualScores * std::abs(ranges[0].level()));
  return std::max(at_scale(std::max(scale_, score_spread_ / kLabelSpread)), last_digits);
}

// Two groups get half each, since the scores depend on both their levels.
double Tolerance::at_scale(double scale) const {
  return scale * (problem_.split < problem_.size() ? problem_.tol / 2 : problem_.tol);
}

double Tolerance::margin(const Ranges& ranges) const {
  if (!problem_.relative_to_margin) return kInfinity;
  return std::max((ranges[1].level() - ranges[0].level()) / 2 - violation_of(ranges), 0.0);
}

// The typical squared distance between two different rows in feature space.
double Tolerance::squared_distance(Gram<double>& gram) {
  if (squared_distance_ >= 0) return squared_distance_;
  const Index n = std::min(problem_.size(), kSampledRows);
  std::vector<Index> variables(n);
  for (Index s = 0; s < n; ++s) variables[s] = s * problem_.size() / n;
  std::vector<double> K(n * n), squares;
  gram.block(variables, K.data(), n);
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < i; ++j) squares.push_back(std::abs(K[i * n + i] + K[j * n + j] - 2 * K[i * n + j]));
  }
  return squared_distance_ = median_of_nonzero(squares);
}

}  // namespace widemargin
