#include "solver/selector.h"

#include "solver/smo.h"
#include "solver/working_set.h"

namespace widemargin {
namespace {

// A working set has the free variables, half as many again up to kMaxExtra, and a base. A larger one needs fewer
// rounds, but its block grows with the square, and every step with the length.
constexpr double kBase = 512, kMaxExtra = 512;
// Costly values want a smaller base, whose block is cheap beside the few rows that a round needs whole.
constexpr double kCachedBase = 256, kLeastCachedBase = 64, kCachedShare = 1.0 / 16;
// Without a cache it is capped at kSizeFactor * sqrt(cost of a kernel row), where a block costs a fair share of a
// round.
constexpr double kSizeFactor = 10, kLeastCap = 1536, kGreatestCap = 2560;
// A block of all the active variables may be this much larger than wanted, since it serves round after round.
constexpr double kWholeAllowance = 1.3;
// The share of a working set that goes to free variables when they do not all fit beside the base.
constexpr double kCrowdedShare = 0.5;
// The share that then goes to the worst violators: chance helps rows into the support, but not to settle there.
constexpr double kGreedyShare = 0.45, kLocalGreedyShare = 0.2;
// Neighbours stand apart if the other free variables' mean kernel value is below this share of theirs.
constexpr double kApart = 0.3;
// Rounds before neighbours are sought again, once they have not stood apart.
constexpr int kRoundsToWait = 8;

// Variables begin to take turns if there are enough for a few shifts, and if the free ones' moves cost each of them
// more cycles a round than a turn does. Many shifts would each be far behind the others.
constexpr double kLeastShifts = 3, kMostShifts = 32, kTurnCycles = 40;

// The largest working set whose block, and in double its factor too, fits the workspace. Room is left for padding.
template <class Real>
Index largest_working_set(double bytes) {
  const Index size = std::clamp<double>(std::sqrt(bytes / (sizeof(Real) == 4 ? 4 : 16)), 128, kMaxSmoSize);
  return size / kPad * kPad - 2 * kPad;
}

}  // namespace

template <class Real>
Selector<Real>::Selector(const Problem& problem, const Kernel& kernel, const CachePlan& cache, double workspace_bytes,
                         const SolverState& state, Gram<Real>& gram)
    : problem_(problem),
      state_(state),
      gram_(gram),
      value_cycles_(kernel.cycles()),
      is_radial_(kernel.is_radial()),
      is_cached_(cache.bytes > 0),
      base_(is_cached_ ? std::clamp(kCachedShare * problem.size(), kLeastCachedBase, kCachedBase) : kBase),
      max_size_(std::min(largest_working_set<Real>(workspace_bytes), round_up(problem.size(), kPad))),
      max_newton_size_(largest_working_set<double>(workspace_bytes)),
      usual_size_(std::clamp(kSizeFactor * std::sqrt(problem.size() * kernel.cycles()), kLeastCap, kGreatestCap)) {}

template <class Real>
Index Selector<Real>::size() const {
  const double free = state_.free_count;
  double size = free + std::min(free / 2, kMaxExtra) + base_;
  if (size * kWholeAllowance >= active_.size()) size = active_.size();
  // Cached rows make a block cheap, and Newton steps need all the free variables.
  if (!is_cached_ && !state_.crawling) size = std::min<double>(size, usual_size_);
  return std::min(round_up(size, kPad), max_size_);
}

template <class Real>
bool Selector<Real>::takes_all_cheaply() const {
  return active_.size() <= std::min<double>(size(), 1.5 * state_.free_count + kBase);
}

template <class Real>
std::optional<Index> Selector<Real>::shift(const Subproblem& solved, const Ranges& ranges, Index resting) const {
  const std::optional<Index> everyone = resting > 0 ? std::optional(problem_.size()) : std::nullopt;
  const Index bounded = active_.size() - state_.free_count;
  // Cached rows span the whole active set, and every turn adds to the journal.
  if (is_cached_ || state_.b.is_journal_long()) return everyone;
  if (resting == 0 && (bounded < kLeastShifts * size() || solved.count_free() * value_cycles_ < kTurnCycles)) return {};

  const double share_violating = (active_.count_violators(ranges) + 1.0) / (bounded + 1);
  const double room = std::max<double>(size() - state_.free_count, kBase);
  const double wanted = std::max({room / share_violating, 1.0 * size(), (bounded + resting) / kMostShifts});
  if (resting == 0 && bounded < kLeastShifts * wanted) return {};
  return std::min<double>(wanted, problem_.size());
}

template <class Real>
Subproblem Selector<Real>::select(const Ranges& ranges, Index size) {
  WorkingSet set(active_, ranges, size, state_.steps);
  const bool is_crowded = set.room() > 0 && state_.free_count > size - base_;
  if (!is_crowded) {
    set.add(state_.carried, size);
  } else if (const std::vector<double> nearness = neighbourhood(set.worst(), kCrowdedShare * size); nearness.empty()) {
    set.add(state_.carried, kCrowdedShare * size);
    set.add_worst(kGreedyShare * size);
  } else {
    // Free variables that hinder one another are neighbours, so they go in together.
    const double least = set.add_nearest_free(nearness.data(), kCrowdedShare * size);
    set.add_worst(kLocalGreedyShare * size);
    set.add_violators(set.room() - set.room() / 10, nearness.data(), least);
  }
  set.add_violators(set.room());
  return set.subproblem(problem_, state_.b);
}

// The kernel values between one active variable and the others, if its `count` nearest free ones stand well apart from
// the rest. In many dimensions they do not, and then this is empty and does not look again for a while.
template <class Real>
std::vector<double> Selector<Real>::neighbourhood(Index position, Index count) {
  if (!is_radial_ || --rounds_to_wait_ > 0) return {};
  std::vector<double> nearness(active_.size()), errors(active_.size()), of_free;
  gram_.subtract(active_.variables, {{active_.variables[position]}, {-1}}, nearness.data(), errors.data());
  for (Index a = 0; a < active_.size(); ++a) {
    if (active_.up[a] == active_.down[a] && a != position) of_free.push_back(nearness[a]);
  }
  count = std::min(count, length(of_free) / 2);
  const auto edge = of_free.end() - count;
  std::nth_element(of_free.begin(), edge, of_free.end());
  const double far = std::accumulate(of_free.begin(), edge, 0.0), near = std::accumulate(edge, of_free.end(), 0.0);
  if (far * count < kApart * near * (length(of_free) - count)) return nearness;
  rounds_to_wait_ = kRoundsToWait;
  return {};
}

template class Selector<float>;
template class Selector<double>;

}  // namespace widemargin
