#pragma once

#include "solver/state.h"
#include "solver/subproblem.h"

namespace widemargin {

// With an asymmetric kernel no objective falls, so steps that each seem to gain can go round for ever. This tells when.
class Circling {
 public:
  explicit Circling(const SolverState& state) : state_(state) {}

  // Is shown every round: the violation before it, and its solved subproblem, which the state has not yet taken in.
  template <class Real>
  bool sees_it(double violation, const Subproblem& sub, const Real* K, double gain) {
    return is_overdue(violation) && (net_gain(sub) < gain / 2 || skew(sub, K) > kSkewShare * violation);
  }

 private:
  // The signs are looked for whenever this many rounds have brought no new low, which a symmetric kernel may do too.
  static constexpr Index kOverdue = 16;
  // Asymmetry that moves r by less than this share of the violation is harmless, such as that of float32 values.
  static constexpr double kSkewShare = 0.02;

  bool is_overdue(double violation) {
    if (!(violation < 0.9 * lowest_violation_)) return ++rounds_since_lowest_ % kOverdue == 0;
    lowest_violation_ = violation;
    rounds_since_lowest_ = 0;
    return false;
  }

  double move(const Subproblem& sub, Index i) const {
    return sub.positions[i] < 0 ? 0 : sub.b[i] - state_.b[sub.variables[i]];
  }

  // The gain as the two ends of the subproblem's path give it. If K is symmetric, its steps add up to that.
  double net_gain(const Subproblem& sub) const {
    double gain = 0;
    for (Index i = 0; i < sub.size(); ++i) {
      if (move(sub, i) == 0) continue;
      const double slope = (state_.active.r[sub.positions[i]] + sub.r[i]) / 2;
      const double growth = std::abs(sub.b[i]) - std::abs(state_.b[sub.variables[i]]);
      gain += move(sub, i) * slope - sub.boxes[i].epsilon * growth;
    }
    return gain;
  }

  // The most that a moved variable's r would differ, had the steps read K transposed.
  template <class Real>
  double skew(const Subproblem& sub, const Real* K) const {
    const std::vector<Index> moved = indices_where(sub.size(), [&](Index i) { return move(sub, i) != 0; });
    double largest = 0;
    for (const Index i : moved) {
      double sum = 0;
      for (const Index j : moved) sum += (K[i * sub.size() + j] - K[j * sub.size() + i]) * move(sub, j);
      largest = std::max(largest, std::abs(sum));
    }
    return largest;
  }

  const SolverState& state_;
  double lowest_violation_ = kInfinity;
  Index rounds_since_lowest_ = 0;
};

}  // namespace widemargin
