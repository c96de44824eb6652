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
    for (const Index row : A.problem.rows) mean_norm += A.X.squared_norm(row) / A.problem.size();
    double total_scale = 0;
    for (Index v = 0; v < A.problem.size() && A.problem.squared; ++v) total_scale += A.problem.scale(v);
    // A squared loss adds 1 / (2 s) to the curvature, which is nearly all of it with tiny features or a small C.
    const double curvature = mean_norm + (total_scale > 0 ? A.problem.size() / (2 * total_scale) : 0);
    penalty = kPenalty * (curvature > 0 ? curvature : 1);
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
