#pragma once

#include "linear/design_matrix.h"

namespace widemargin {

// Coordinate descent takes a bias as the multiplier of an augmented Lagrangian. That holds the sum of a free bias's
// group, and lets the steps be longer than a constant feature would. During a sweep,
//
//     bias = rate (multiplier / penalty + the excess of the group's sum over its total).
struct BiasMultipliers {
  explicit BiasMultipliers(const DesignMatrix& A) {
    // In units of a variable's mean curvature. A heavier penalty holds the sums closer, and shortens every step.
    constexpr double kPenalty = 0.015;
    // The hinge's variables stop at their bounds, so that a small C would move the bias little. All of them together
    // must be able to move it by this multiple of the mean |p|, up to this penalty in the same units.
    constexpr double kReach = 6, kMost = 0.3;
    const Index n = A.problem.size();
    double total_scale = 0, mean_target = 0;
    for (Index v = 0; v < n; ++v) {
      mean_norm += A.X.squared_norm(A.problem.rows[v]) / n;
      total_scale += A.problem.scale(v);
      mean_target += std::abs(A.problem.p[v]) / n;
    }
    const double per_scale = total_scale > 0 ? 1 / total_scale : 0;
    // A squared loss adds 1 / (2 s) to the curvature, which is nearly all of it with tiny features or a small C.
    const double curvature = mean_norm + (A.problem.squared ? n * per_scale / 2 : 0);
    penalty = kPenalty * (curvature > 0 ? curvature : 1);
    if (!A.problem.squared) penalty = std::max(penalty, std::min(kReach * mean_target * per_scale, kMost * mean_norm));
    // A penalised bias is the weight of a constant feature, whose penalty adds 1 / constant^2 to 1 / rate.
    const double inverse_square = A.problem.free_bias ? 0 : 1 / (A.problem.constant * A.problem.constant);
    rate = 1 / (1 / penalty + inverse_square);
  }

  // After a sweep the bias becomes the multiplier. Returns the size of a free bias's excess.
  double update(double& bias, double& multiplier) const {
    const double excess = (bias - multiplier) / penalty;
    multiplier = bias;
    bias += rate * excess;
    return std::abs(excess);
  }

  double mean_norm = 0, penalty, rate;
};

}  // namespace widemargin
