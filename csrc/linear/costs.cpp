#include "linear/costs.h"

#include "linear/linear_systems.h"
#include "linear/normal_matrix.h"

namespace widemargin {
namespace {

// The mean of 2 s |x|^2, over a sample of the variables.
double mean_curvature(const DesignMatrix& A) {
  const Index n = A.problem.size(), count = std::min<Index>(n, 128);
  double sum = 0;
  for (Index k = 0; k < count; ++k) {
    const Index v = k * n / count;
    sum += 2 * A.problem.scale(v) * A.X.squared_norm(A.problem.rows[v]);
  }
  return sum / count;
}

// The conjugate gradient iterations of all the steps. A squared hinge's steps grow as each one's iterations do, until
// they are as many as the hinge's.
double iterations_of(const DesignMatrix& A) {
  const double growth = iteration_growth(A);
  if (A.problem.squared) return growth * 100 * (A.problem.is_regression() ? 1 : growth);
  // A kernel's tolerance asks for more digits than a duality gap does.
  return growth * (A.problem.free_bias ? 6000 : 2000);
}

}  // namespace

double iteration_growth(const DesignMatrix& A) {
  constexpr double kUsual = 70, kMost = 20;
  return std::clamp(std::sqrt(mean_curvature(A) / kUsual), 1.0, kMost);
}

bool is_near_identity(const DesignMatrix& A) { return A.problem.squared && A.problem.size() * mean_curvature(A) < 1; }

double visit_cycles(const LinearRows& X, Index problems) {
  if (problems == 1) return 80 + 2 * X.row_cycles();
  return (100 + (X.sparse() ? 5 : 2.5) * X.row_entries()) / std::min<Index>(problems, 5);
}

double newton_cycles(const DesignMatrix& A, double free, const LinearLimits& limits) {
  // Typical counts. The hinge's subproblems are many, and grow ill-conditioned.
  const bool squared = A.problem.squared;
  const double steps = squared ? 8 : 40, passes = squared ? 6 : 12;
  const double side = A.columns(), row = A.X.row_cycles();
  double least = iterations_of(A) * (2 * free * row + 4 * side);
  if (factor_bytes(side) <= limits.bytes) {
    least = std::min(least, steps * factor_cycles(side) + 2 * free * NormalMatrix::cycles_per_variable(A.X));
  }
  if (!A.problem.free_bias && 1.5 * factor_bytes(free) <= limits.bytes) {
    least = std::min(least, steps * (factor_cycles(free) + 4 * free * row) + free * free * row);
  }
  const double on_weights = 30 * side * steps;  // each step makes some vectors of weights, and passes over them
  return least + on_weights + passes * A.problem.size() * (row + 15);
}

double decomposition_cycles(const DesignMatrix& A, double support) {
  if (!A.problem.free_bias) return kInfinity;
  // Each support vector costs a row of a block, with the pair steps on it, and 1 / per_round of a pass over the data.
  const double value = A.X.row_cycles() / 6, steps = 100, block = std::min(support, 800.0), per_round = 64;
  const double each = block * (value + steps) + A.problem.size() * (A.X.row_cycles() + 100) / per_round;
  return support * each;
}

}  // namespace widemargin
