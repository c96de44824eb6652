#include "qp/feasibility.h"

namespace widemargin {
namespace {

// A sum that misses by less than this share of its terms' sizes is not worth taking a variable off its bound.
constexpr double kSumTolerance = 1e-14;
// Free variables correct a sum further, to this share of its largest term. In nu-SVR the two groups' sums cancel, so
// their errors must be small beside the difference too.
constexpr double kFreeTolerance = 16 * kRoundoff<double>;
// A certificate allows this many times more, since a total may lie that far outside the box by the caller's rounding.
constexpr double kCertifiedSlack = 100;

// One group's sum beside its total.
struct Balance {
  Balance(const Problem& problem, int group, const std::vector<double>& b)
      : first(problem.first_of(group)), last(problem.end_of(group)), missing(problem.totals[group]) {
    double lost = 0, size = std::abs(missing);
    for (Index v = first; v < last; ++v) {
      if (b[v] == 0) continue;
      add_exactly(-b[v], missing, lost);
      size += std::abs(b[v]);
      largest = std::max(largest, std::abs(b[v]));
    }
    missing += lost;
    slack = kSumTolerance * size;
  }

  Index first, last;
  double missing, slack, largest = 0;
};

bool meet_total(const Problem& problem, int group, std::vector<double>& b) {
  const Balance balance(problem, group, b);
  const Index first = balance.first, last = balance.last;
  const double slack = balance.slack, largest = balance.largest;
  double missing = balance.missing, lost = 0;
  if (std::abs(missing) <= kFreeTolerance * largest) return false;

  // A scrambled order, so that sorted rows do not give a lopsided start.
  std::vector<Index> order(last - first);
  std::iota(order.begin(), order.end(), first);
  shuffle(order.data(), length(order), 0);
  bool has_changed = false;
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
      add_exactly(b[v] - next, missing, lost);
      // What rounding took goes back into `missing`, as far as that can hold it.
      const double carried = lost;
      lost = 0;
      add_exactly(carried, missing, lost);
      has_changed |= b[v] != next;
      b[v] = next;
    }
  }
  return has_changed;
}

}  // namespace

bool make_feasible(const Problem& problem, std::vector<double>& b) {
  bool has_changed = false;
  for (Index v = 0; v < problem.size(); ++v) {
    const double given = b[v];
    b[v] = std::clamp(b[v], problem.lower[v], problem.upper[v]);
    // A start that was scaled to a new box may miss its bounds by rounding.
    for (const double bound : {problem.lower[v], problem.upper[v]}) {
      if (std::abs(b[v] - bound) <= kSumTolerance * std::abs(b[v])) b[v] = bound;
    }
    has_changed |= b[v] != given;
  }
  for (const int g : {0, 1}) has_changed |= meet_total(problem, g, b);
  return has_changed;
}

bool meets_totals(const Problem& problem, const std::vector<double>& b) {
  const Balance first(problem, 0, b), second(problem, 1, b);
  return std::abs(first.missing) <= kCertifiedSlack * first.slack &&
         std::abs(second.missing) <= kCertifiedSlack * second.slack;
}

bool round_to_bounds(const Problem& problem, std::vector<double>& b,
                     const std::function<bool(Index, double)>& may_move) {
  bool has_moved = false;
  for (const int g : {0, 1}) {
    const Balance balance(problem, g, b);
    for (Index v = balance.first; v < balance.last; ++v) {
      const Box box = box_of(problem, v);
      if (!box.is_free(b[v])) continue;
      const double floor = box.floor(b[v]), ceiling = box.ceiling(b[v]);
      const double bound = either(b[v] - floor < ceiling - b[v], floor, ceiling);
      const double move = bound - b[v];
      if (!(std::abs(move) <= balance.slack) || !may_move(v, move)) continue;
      b[v] = bound;
      has_moved = true;
    }
  }
  return has_moved;
}

}  // namespace widemargin
