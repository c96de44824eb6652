#pragma once

#include <utility>

#include "solver/subproblem.h"

namespace widemargin {

// With an asymmetric kernel there is no objective that falls, so steps that each seem to gain can cycle for ever.
// The same holds for a callable whose values depend on which rows it is given. Such kernels have only float64 values.
class CycleDetector {
 public:
  // Is shown every round: the violation before it, its solved subproblem, its steps' gains, and its discrepancy.
  bool detects(double violation, const Subproblem& sub, double gain, double discrepancy) {
    largest_discrepancy_ = std::max(largest_discrepancy_, discrepancy / violation);
    if (!is_overdue(violation)) return false;
    const bool is_inconsistent = std::exchange(largest_discrepancy_, 0) > kInconsistentShare;
    return is_inconsistent || net_gain(sub) < gain / 2 || skew(sub) > kSkewShare * violation;
  }

 private:
  // Asymmetry is looked for whenever this many rounds have brought no new low, which can happen without it too.
  static constexpr Index kOverdue = 16;
  // Asymmetry that moves r by less than this share of the violation is harmless, such as that of float32 values.
  static constexpr double kSkewShare = 0.02;
  // A discrepancy of this share of the violation means that the block and the update have used different values.
  static constexpr double kInconsistentShare = 0.1;

  bool is_overdue(double violation) {
    if (!(violation < 0.9 * lowest_violation_)) return ++rounds_since_lowest_ % kOverdue == 0;
    lowest_violation_ = violation;
    rounds_since_lowest_ = 0;
    return false;
  }

  // The gain as the two ends of the subproblem's path give it. If K is symmetric, its steps add up to that.
  static double net_gain(const Subproblem& sub) {
    double gain = 0;
    for (Index i = 0; i < sub.size(); ++i) {
      if (sub.move(i) == 0) continue;
      const double growth = std::abs(sub.b[i]) - std::abs(sub.initial_b[i]);
      gain += sub.move(i) * (sub.initial_r[i] + sub.r[i]) / 2 - sub.boxes[i].epsilon * growth;
    }
    return gain;
  }

  // The most that a moved variable's r would differ, had the steps read K transposed.
  static double skew(const Subproblem& sub) {
    const std::vector<Index> moved = indices_where(sub.size(), [&](Index i) { return sub.move(i) != 0; });
    const double* const K = sub.block.f64;
    double largest = 0;
    for (const Index i : moved) {
      double sum = 0;
      for (const Index j : moved) sum += (K[i * sub.size() + j] - K[j * sub.size() + i]) * sub.move(j);
      largest = std::max(largest, std::abs(sum));
    }
    return largest;
  }

  double lowest_violation_ = kInfinity;
  double largest_discrepancy_ = 0;  // as a share of the violation, since the last search for a cycle
  Index rounds_since_lowest_ = 0;
};

// Rounding can make steps cycle too, with gains that seem real: their errors may exceed the estimate a few
// times over, a step may be lost in the larger of its two coefficients, and a certificate may undo it to restore the
// totals. The sign of that is a long run of rounds that gain or move next to nothing, and bring no new low of the
// violation.
class RoundingCycleDetector {
 public:
  explicit RoundingCycleDetector(Index variables) : longest_run_(kLeastRun + variables / kVariablesPerRound) {}

  // Is shown every round: the violation before it, its solved subproblem, and the most that rounding could gain.
  void see(double violation, const Subproblem& sub, double noise) {
    const bool is_new_low = violation < 0.9 * lowest_violation_;
    if (is_new_low) lowest_violation_ = violation;
    // A round may only take back what the rounds just before it lost to their rounding.
    if (std::isfinite(noise)) noise_ = std::max(noise, noise_ / 2);
    const bool goes_on = !is_new_low && (sub.progress.gain <= noise_ || barely_moves(sub));
    run_ = goes_on ? run_ + 1 : 0;
  }

  bool has_detected() const { return run_ >= longest_run_; }

 private:
  static constexpr Index kLeastRun = 32, kVariablesPerRound = 16;
  static constexpr double kLeastMove = 1e-11;  // as a share of the largest coefficient

  static bool barely_moves(const Subproblem& sub) {
    const double least = kLeastMove * largest_size(sub.b);
    for (Index i = 0; i < sub.size(); ++i) {
      if (std::abs(sub.move(i)) > least) return false;
    }
    return true;
  }

  const Index longest_run_;
  Index run_ = 0;
  double lowest_violation_ = kInfinity, noise_ = 0;
};

}  // namespace widemargin
