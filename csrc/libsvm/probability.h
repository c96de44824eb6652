// What LIBSVM's -b 1 gives a model without classes.
#pragma once

#include "libsvm/model.h"

namespace widemargin::libsvm {

// From a one-class model's training scores: the midpoints of bins that split the outliers, and the inliers, into equal
// shares. A side without rows has all its edges at zero.
inline std::vector<double> density_marks(std::vector<double> scores) {
  constexpr Index kSide = kDensityMarks / 2;
  std::sort(scores.begin(), scores.end());
  const Index outliers = std::lower_bound(scores.begin(), scores.end(), 0.0) - scores.begin();
  const Index inliers = length(scores) - outliers;
  std::vector<double> edges(kDensityMarks + 1), marks(kDensityMarks);
  for (Index k = 0; k < kSide; ++k) {
    if (outliers > 0) edges[k] = scores[k * outliers / kSide];
    if (inliers > 0) edges[kSide + 1 + k] = scores[outliers + std::max<Index>((k + 1) * inliers / kSide - 1, 0)];
  }
  for (Index k = 0; k < kDensityMarks; ++k) marks[k] = (edges[k] + edges[k + 1]) / 2;
  return marks;
}

inline double inlier_probability(double score, const double* marks) {
  const double passed = std::count_if(marks, marks + kDensityMarks, [&](double mark) { return mark <= score; });
  return std::clamp(passed / kDensityMarks, 0.001, 0.999);
}

// The mean absolute error, without errors beyond five standard deviations (Lin and Weng, 2004).
inline double laplace_scale(Span<double> errors) {
  double limit = 0, sum = 0, count = 0;
  for (const double error : errors) limit += 5 * std::sqrt(2.0) * std::abs(error) / errors.size();
  for (const double error : errors) {
    if (std::abs(error) > limit) continue;
    sum += std::abs(error);
    ++count;
  }
  return sum / count;
}

}  // namespace widemargin::libsvm
