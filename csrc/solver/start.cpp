#include "solver/start.h"

namespace widemargin {
namespace {

// A sum that misses by less than this share of its terms' sizes is not worth taking a variable off its bound.
constexpr double kSumTolerance = 1e-14;
// Free variables mend it down to this share of the largest term. Where two groups cancel, as in nu-SVR, what is left
// is the error of a much smaller sum.
constexpr double kFreeTolerance = 16 * kRoundoff<double>;

void meet_total(const Problem& problem, Index first, Index last, double total, std::vector<double>& b) {
  long double sum = 0;
  double size = std::abs(total), largest = 0;
  for (Index v = first; v < last; ++v) {
    sum += b[v];
    size += std::abs(b[v]);
    largest = std::max(largest, std::abs(b[v]));
  }
  long double missing = total - sum;
  const double slack = kSumTolerance * size;
  if (std::abs(missing) <= kFreeTolerance * largest) return;

  // A scrambled order, so that sorted rows do not give a lopsided start.
  std::vector<Index> order(last - first);
  std::iota(order.begin(), order.end(), first);
  shuffle(order.data(), length(order), 0);
  // Free variables go first, then others towards zero, and only then do new ones join the support.
  enum Pass { kFree, kNonZero, kAny };
  for (const Pass pass : {kFree, kNonZero, kAny}) {
    for (const Index v : order) {
      if (std::abs(missing) <= (pass == kFree ? kFreeTolerance * largest : slack)) break;
      const Box box = box_of(problem, v);
      double limit = missing > 0 ? box.upper : box.lower;
      if (pass != kAny && b[v] * missing < 0) {
        limit = std::clamp(0.0, box.lower, box.upper);
      } else if (pass != kAny && b[v] == 0) {
        continue;
      }
      if (pass == kFree && !box.is_free(b[v])) continue;
      const double next = std::abs(limit - b[v]) <= std::abs(missing) + slack ? limit : b[v] + missing;
      missing -= next - b[v];
      b[v] = next;
    }
  }
}

}  // namespace

void make_feasible(const Problem& problem, std::vector<double>& b) {
  for (Index v = 0; v < problem.size(); ++v) {
    b[v] = std::clamp(b[v], problem.lower[v], problem.upper[v]);
    // A start that was scaled to a new box may miss its bounds by rounding.
    for (const double bound : {problem.lower[v], problem.upper[v]}) {
      if (std::abs(b[v] - bound) <= kSumTolerance * std::abs(b[v])) b[v] = bound;
    }
  }
  meet_total(problem, 0, problem.split, problem.totals[0], b);
  meet_total(problem, problem.split, problem.size(), problem.totals[1], b);
}

}  // namespace widemargin
