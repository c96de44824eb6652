// The one problem behind every model:
//
//     minimise  1/2 b'Kb - p'b + epsilon |b|_1    subject to    lower <= b <= upper,  sum of b over a group = its total
//
// With r = p - Kb, raising b_i gains r_i + up_i and lowering it costs r_i + down_i. A group's violation is
// max(r + up) - min(r + down), and b is optimal when no group's is positive.
#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "common/span.h"
#include "common/tuning.h"

namespace widemargin {

// Stands in for an infinite bound, so that an unbounded problem runs into rounding and not into overflow.
constexpr double kLargestBound = 1e100;

// A view of arrays that the caller keeps alive, with one item for each variable.
struct Problem {
  Indices rows;  // the variable's row of the data
  const double* p = nullptr;
  const double* lower = nullptr;
  const double* upper = nullptr;
  double epsilon = 0;
  Index split = 0;  // the variables before this form group 0, and any others group 1
  double totals[2] = {0, 0};
  bool may_share_rows = false;  // whether two variables may have the same row

  const double* start = nullptr;  // optional, and need not be feasible
  // Optional: r at `start` and a bound on its error, as an earlier Solution gave them.
  const double* start_gradient = nullptr;
  const double* start_error = nullptr;

  double tol = 1e-3;
  bool relative = false;  // whether `tol` follows the spread of the scores: see tolerance.h
  // Whether the targets are plus and minus the margin, which is half of how far group 1's level lies above group 0's.
  bool relative_to_margin = false;

  Index size() const { return rows.size(); }
  int group_of(Index v) const { return v >= split; }
  Index first_of(int group) const { return group ? split : 0; }
  Index end_of(int group) const { return group ? size() : split; }
  // The b at which r is known without a kernel value.
  std::vector<double> first_coefficients() const {
    return start_gradient ? std::vector<double>(start, start + size()) : std::vector<double>(size());
  }
};

struct Settings {
  Index max_steps = -1;  // negative for no limit
  bool shrinking = true;
  // Whether all of the returned gradient is float64. If not, rows that cannot affect the certificate may be float32.
  bool exact_gradient = false;
  // Whether a solve that runs out of time will be continued. The next one then computes the whole gradient, so this one
  // leaves it unfinished, and its violation unknown.
  bool will_resume = false;
  double cache_bytes = 0;
  Tuning tuning;
};

// Only a nu-SVC's fit, and never a solution, can have `no_margin`.
enum class Status : std::uint8_t { converged, step_limit, time_limit, stalled, no_margin };

struct Solution {
  std::vector<double> b, gradient, error;
  Status status = Status::stalled;
  double violation = kInfinity;
  double rounding = 0;   // how far rounding may have moved the violation
  double tolerance = 0;  // what the violation had to reach
  Index steps = 0;
  Index kernel_values = 0;
  Index cache_hits = 0;
};

// `condition ? yes : no`, without the branch that compilers make of it. Where a variable stands is hard to predict.
inline double either(bool condition, double yes, double no) {
  const double both[2] = {no, yes};
  return both[condition];
}

// One variable's place in its box. With epsilon > 0 the objective has a kink at zero, where a step must stop.
struct Box {
  double lower, upper, epsilon;

  double up(double b) const { return either(b >= upper, -kInfinity, either(b < 0, epsilon, -epsilon)); }
  double down(double b) const { return either(b <= lower, kInfinity, either(b > 0, -epsilon, epsilon)); }
  double ceiling(double b) const { return either((epsilon > 0) & (b < 0), std::min(upper, 0.0), upper); }
  double floor(double b) const { return either((epsilon > 0) & (b > 0), std::max(lower, 0.0), lower); }
  bool is_free(double b) const { return (b < upper) & (b > lower) & ((b != 0) | (epsilon == 0)); }
};

inline Box box_of(const Problem& problem, Index v) { return {problem.lower[v], problem.upper[v], problem.epsilon}; }

// b + step, or `limit` if that is passed or missed only by rounding: so small a gap would count as a free variable.
inline double step_towards(double b, double step, double limit) {
  constexpr double kRounding = 16 * kRoundoff<double>;
  return either(std::abs(limit - b) - std::abs(step) <= kRounding * (std::abs(b) + std::abs(step)), limit, b + step);
}

// The extremes of one group.
struct Range {
  double max_up = -kInfinity;
  double min_down = kInfinity;

  void see(double gain_up, double loss_down) {
    max_up = std::max(max_up, gain_up);
    min_down = std::min(min_down, loss_down);
  }
  void see(const Range& other) { see(other.max_up, other.min_down); }
  double violation() const { return max_up - min_down; }
  // The middle of the interval, or its finite end.
  double midpoint() const {
    if (std::isinf(max_up)) return std::isinf(min_down) ? 0 : min_down;
    return std::isinf(min_down) ? max_up : (max_up + min_down) / 2;
  }
};

// The multiplier of a group's sum, from which the bias follows: the mean slope of the free variables or, if there are
// none, the middle of the interval that the others leave.
class Level {
 public:
  void see(bool is_free, double slope) {
    sum_ += either(is_free, slope, 0);
    count_ += is_free;
  }
  double value(const Range& range) const { return count_ > 0 ? sum_ / count_ : range.midpoint(); }

 private:
  double sum_ = 0, count_ = 0;
};

using Ranges = std::array<Range, 2>;

inline double violation_of(const Ranges& ranges) {
  return std::max({ranges[0].violation(), ranges[1].violation(), 0.0});
}

}  // namespace widemargin
