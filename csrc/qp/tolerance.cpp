#include "qp/tolerance.h"

#include "qp/spread.h"

namespace widemargin {
namespace {

// The spread of the labels -1 and 1, in which the margin is the unit.
constexpr double kLabelSpread = 2 * kDeviations;
// Scores that differ by less than this share of their size are equal but for rounding.
constexpr double kEqualScores = 0x1p-40;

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

void Tolerance::update(double score_spread, double influence) {
  if (!problem_.relative) return;
  score_spread_ = score_spread;
  scale_ = std::min({1.0, target_spread_, std::max(score_spread, influence)});
}

double Tolerance::at_rounding(const Ranges& ranges) const {
  if (!problem_.relative) return at_scale(1);
  if (problem_.relative_to_margin) return at_scale(margin(ranges));
  if (std::isfinite(target_spread_)) {
    return at_scale(std::max(std::min(1.0, target_spread_), target_spread_ / kLabelSpread));
  }
  const double last_digits = std::min(problem_.tol, kEqualScores * std::abs(ranges[0].midpoint()));
  return std::max(at_scale(std::max(scale_, score_spread_ / kLabelSpread)), last_digits);
}

// Two groups get half each, since the scores depend on both their levels.
double Tolerance::at_scale(double scale) const {
  return scale * (problem_.split < problem_.size() ? problem_.tol / 2 : problem_.tol);
}

double Tolerance::margin(const Ranges& ranges) const {
  if (!problem_.relative_to_margin) return kInfinity;
  return std::max((ranges[1].midpoint() - ranges[0].midpoint()) / 2 - violation_of(ranges), 0.0);
}

}  // namespace widemargin
