// How far a problem must be solved. With `Problem::relative`, tol is kept small beside the scores Kb:
//
//     tolerance = tol * min(1, spread of the targets, max(spread of the scores, influence of a support vector))
//
// The influence is how far the largest coefficient moves a typical pair of scores apart. It keeps the tolerance above
// zero where the optimal scores are all equal, as they are when every row lies on the margin.
#pragma once

#include "qp/problem.h"

namespace widemargin {

class Tolerance {
 public:
  explicit Tolerance(const Problem& problem);

  // The violation that each group must reach.
  double operator()(const Ranges& ranges) const { return at_scale(std::min(scale_, margin(ranges))); }
  // The tolerance before any score is known.
  double initial() const { return problem_.tol * std::min(1.0, target_spread_); }
  // What is accepted instead where float64 cannot reach the tolerance: tol in the unit of the targets, or of the scores
  // if there are none.
  double at_rounding(const Ranges& ranges) const;

  // Takes the latest measures of the scores. The influence matters only if their spread is below 1.
  void update(double score_spread, double influence);

 private:
  double at_scale(double scale) const;
  double margin(const Ranges& ranges) const;

  const Problem& problem_;
  double target_spread_ = kInfinity;  // infinite if the targets are all equal
  double score_spread_ = 0;
  double scale_;
};

}  // namespace widemargin
