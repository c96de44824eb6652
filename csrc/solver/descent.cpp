#include "solver/descent.h"

#include <utility>

#include "qp/cholesky.h"
#include "solver/newton.h"
#include "solver/smo.h"

namespace widemargin {
namespace {

// The error that r really has, as a share of its bound: that is a worst case for float, and an estimate for double.
template <class Real>
constexpr double kLikelyError = sizeof(Real) == 4 ? 1.0 / 1024 : 1.0 / 4;
// Rounds in a row that may gain nothing beyond rounding.
constexpr int kPatience = 8;

// A pair of classes up to this size is solved on its whole Gram matrix, most of which the class store has, if this
// share of its first working set joins the support. Otherwise most of the rows would never be read.
constexpr Index kMaxWholePair = 2048;
constexpr double kWholeShare = 0.65;

// How far a subproblem lowers the violation. Going deeper is wasted on gains that the variables outside it will undo.
constexpr double kDepth = 0.2, kDepthWithAllViolators = 0.1, kDepthWithAllActive = 0.03, kDepthWithEverything = 1e-6;

// Shrinking drops variables that violate by less than this share of the violation, as well as those that do not at all.
// The bolder it is, the more often a review finds it wrong. It waits until no more than kShrunkShare would remain.
constexpr double kBoldness = 0.3, kShrunkShare = 0.9;
// A variable that rests costs little, so there is less to gain from dropping it.
constexpr double kRotaBoldness = kBoldness / 2;
// A review waits until the violation has fallen by this factor, and the work since the last is this multiple of the
// most that it can cost.
constexpr double kReviewFactor = 4, kReviewCost = 2;

// Rounds among mostly free variables may take this share of the steps that one round may, before Newton steps take
// over.
constexpr double kMostlyFree = 0.75, kDragShare = 0.6;

// The pair steps that take about as long as Newton steps on `size` variables.
Index newton_cost(Index size) { return size * std::max<Index>(20, size / 32); }

// What one round of pair steps did, from which the rest of the way is foreseen.
struct Pace {
  double violation = 0;  // before it
  Index steps = 0, size = 0;

  // Only a steep fall shows that the working set, and not the selection, sets the pace. Later steps gain less.
  bool is_crawl(double now, double goal, Index budget) const {
    if (!(now < violation / 3 && goal > 0)) return false;
    return 2 * steps * std::log(now / goal) > budget * std::log(violation / now);
  }
};

}  // namespace

template <class Real>
Descent<Real>::Descent(const Problem& problem, const Settings& settings, const Kernel& kernel, Values<Real>& values,
                       const CachePlan& cache, Worker& worker, SolverState& state, Ledger& ledger)
    : problem_(problem),
      settings_(settings),
      pool_(worker.pool),
      state_(state),
      active_(state.active),
      ledger_(ledger),
      gram_(values, problem.rows, cache, pool_),
      selector_(problem, kernel, cache, worker.workspace_bytes, state, gram_),
      value_cycles_(kernel.cycles()),
      started_(pool_.monitor().seconds_used()),
      workspace_(worker.workspace) {
  if (kernel.may_be_asymmetric()) circling_.emplace(state);
}

template <class Real>
Outcome Descent<Real>::run(double share) {
  rota_ = {};
  const Outcome outcome = take_rounds(share);
  // The caller wakes every variable after the other outcomes.
  if (outcome == Outcome::imprecise || outcome == Outcome::crawling) end_rota();
  return outcome;
}

template <class Real>
Outcome Descent<Real>::take_rounds(double share) {
  bool focused = false;
  double unshrunk_violation = 0, shrunk_cycles = 0;
  Pace pace;
  for (int futile = 0; futile < kPatience;) {
    const Ranges ranges = active_.ranges();
    const double violation = violation_of(ranges), goal = share * state_.tolerance(ranges);
    pool_.monitor().report(violation);
    pool_.monitor().check();
    if (violation <= goal && end_rota()) continue;
    if (violation <= goal) return Outcome::reached;
    if (steps_left() == 0) return Outcome::step_limit;
    if (is_out_of_time()) return Outcome::time_limit;
    state_.crawling = state_.crawling || pace.is_crawl(violation, goal, step_budget(pace.size));
    if (sizeof(Real) == 4 && state_.crawling) return Outcome::crawling;
    if (!focused || shrunk() == 0) unshrunk_violation = violation;
    if (violation * kReviewFactor < unshrunk_violation && is_time_to_review(shrunk_cycles)) return Outcome::review;

    if (!std::exchange(focused, true)) gram_.focus(active_.variables);
    const Real* const whole = is_whole_ ? gram_.whole_block() : nullptr;
    if (!whole && settings_.shrinking && rota_.resting() == 0) shrink(ranges);
    Subproblem sub = selector_.select(ranges, whole ? problem_.size() : selector_.size());
    if (!(sure_violation(sub) > violation / 2)) return Outcome::imprecise;

    const Index values_before = gram_.values_computed();
    const Real* const K = whole ? whole : block_of(sub);
    const Progress progress = solve(sub, K, target_of(sub, violation, goal));
    const bool is_circling = circling_ && circling_->sees_it(violation, sub, K, progress.gain);
    if (state_.steps == 0) is_whole_ = wants_whole(sub) && gram_.whole_block();
    state_.steps += progress.steps;
    state_.gain += progress.gain;
    futile = progress.gain > gain_from_rounding(sub) ? 0 : futile + 1;
    const std::optional<Index> shift =
        settings_.shrinking ? selector_.shift(sub, ranges, rota_.resting()) : std::nullopt;
    if (shift) {
      accept_and_rotate(sub, ranges, *shift);
    } else {
      gram_.update(accept(sub), active_.r.data(), active_.error.data());
    }

    if (is_circling) return Outcome::imprecise;
    if (sizeof(Real) == 4 && !(surprise(sub) < violation / 2)) state_.crawling = true;
    if (has_dragged_on(sub, progress.steps)) state_.crawling = true;
    pace = {rota_.resting() > 0 ? 0 : violation, progress.steps, sub.size()};
    if (shrunk() > 0) {
      const Index steps = state_.crawling ? newton_cost(sub.size()) / 4 : progress.steps;
      shrunk_cycles += (gram_.values_computed() - values_before) * value_cycles_ + 2.0 * sub.size() * steps;
    }
  }
  return Outcome::imprecise;
}

template <class Real>
bool Descent<Real>::wants_whole(const Subproblem& first) const {
  const bool may = problem_.size() <= kMaxWholePair && problem_.split == problem_.size();
  const Index zeros = std::count(first.b.begin(), first.b.end(), 0.0);
  return may && 2 * first.size() < problem_.size() && first.size() - zeros > kWholeShare * first.size();
}

template <class Real>
void Descent<Real>::shrink(const Ranges& ranges) {
  if (selector_.takes_all_cheaply()) return;
  std::vector<Index> kept = active_.contenders(ranges, kBoldness * violation_of(ranges));
  if (length(kept) > kShrunkShare * active_.size()) return;
  if (!gram_.should_narrow(length(kept), state_.b.support_size())) return;
  active_.store(state_.b, ledger_);
  activate(std::move(kept));
}

template <class Real>
const Real* Descent<Real>::block_of(const Subproblem& sub) {
  if (sub.variables == block_variables_) return block_;
  // The allocator recycles a block of the usual size from fit to fit, where a larger one would be new pages each time.
  const Index usual_side = selector_.usual_size() + 3 * kPad;
  const Index side = sub.size() <= usual_side ? usual_side : selector_.max_size() + 2 * kPad;
  const Index items = side * side + (sizeof(Real) == 8 ? Cholesky::storage_size(side) : 0);
  block_ = reinterpret_cast<Real*>(workspace_.reserve(items * sizeof(Real)));
  gram_.block(sub.variables, block_, sub.size());
  block_variables_ = sub.variables;
  return block_;
}

template <class Real>
double Descent<Real>::target_of(const Subproblem& sub, double violation, double goal) const {
  const bool has_all_active = sub.size() >= active_.size();
  const double depth = sub.size() >= problem_.size() ? kDepthWithEverything
                       : has_all_active              ? kDepthWithAllActive
                       : sub.is_complete             ? kDepthWithAllViolators
                                                     : kDepth;
  // Near the goal it goes past it, and further if the variables outside may take some of that back.
  return violation * depth > 2 * goal ? violation * depth : goal * (has_all_active ? 0.9 : 0.6);
}

// The violation that would remain if every likely error were against it. The working set has the extremes.
template <class Real>
double Descent<Real>::sure_violation(const Subproblem& sub) const {
  Ranges ranges;
  for (const Index a : sub.positions) {
    if (a < 0) continue;
    const double r = active_.r[a], error = kLikelyError<Real> * active_.error[a];
    ranges[a >= active_.split].see(r + active_.up[a] - error, r + active_.down[a] + error);
  }
  return violation_of(ranges);
}

// How far the free variables' r, once updated, is from what the subproblem expected. If that rivals the violation, the
// block is too coarse for this problem, and the gains that it reports are not real.
template <class Real>
double Descent<Real>::surprise(const Subproblem& sub) const {
  Ranges ranges;
  for (Index i = 0; i < sub.size(); ++i) {
    if (!sub.boxes[i].is_free(sub.b[i])) continue;
    const double difference = active_.r[sub.positions[i]] - sub.r[i];
    ranges[i >= sub.split].see(difference, difference);
  }
  return violation_of(ranges);
}

template <class Real>
Progress Descent<Real>::solve(Subproblem& sub, const Real* K, double target) {
  const Index q = sub.size();
  Progress progress;
  if (!state_.crawling || is_indefinite_) {
    progress = smo(sub, K, target, std::min(step_budget(q), steps_left()), pool_.monitor());
    state_.crawling = !progress.reached;
  }
  if constexpr (std::is_same_v<Real, double>) {
    if (!state_.crawling || is_indefinite_) return progress;
    const Index budget = std::min(steps_left() - progress.steps, 10 * q);
    const std::optional<Progress> more = newton(sub, K, target, budget, block_ + q * q, boldness_, pool_);
    is_indefinite_ = !more;
    if (more) progress = {progress.steps + more->steps, progress.gain + more->gain, more->reached};
    state_.crawling = progress.reached;
  }
  return progress;
}

// How much of a subproblem's gain the errors in r could explain. Infinite if nothing has moved.
template <class Real>
double Descent<Real>::gain_from_rounding(const Subproblem& sub) const {
  double gain = 0;
  bool has_moved = false;
  for (Index i = 0; i < sub.size(); ++i) {
    if (sub.positions[i] < 0) continue;
    const double moved = std::abs(sub.b[i] - state_.b[sub.variables[i]]);
    gain += either(moved > 0, moved * active_.error[sub.positions[i]], 0);
    has_moved |= moved > 0;
  }
  return has_moved ? gain * kLikelyError<Real> : kInfinity;
}

// Takes the subproblem's solution into b. It is left to the caller to bring r up to date.
template <class Real>
Change Descent<Real>::accept(const Subproblem& sub) {
  Change change;
  state_.carried.clear();
  for (Index i = 0; i < sub.size(); ++i) {
    const Index v = sub.variables[i], position = sub.positions[i];
    const Box& box = sub.boxes[i];
    if (box.is_free(sub.b[i])) state_.carried.push_back(v);
    if (position < 0 || sub.b[i] == state_.b[v]) continue;
    change.add(v, sub.b[i] - state_.b[v]);
    state_.free_count += box.is_free(sub.b[i]) - box.is_free(state_.b[v]);
    state_.b.set(v, sub.b[i]);
    active_.set_offsets(position, box, sub.b[i]);
  }
  return change;
}

// The variables at their bounds go to rest or are shrunk, and another shift joins the free ones.
// The subproblem's free variables get their new positions.
template <class Real>
void Descent<Real>::accept_and_rotate(Subproblem& sub, const Ranges& ranges, Index shift) {
  const std::vector<Index> kept = active_.contenders(ranges, kRotaBoldness * violation_of(ranges));
  active_.store(state_.b, ledger_);
  accept(sub);
  const auto is_bounded = [&](Index k) { return !box_of(problem_, kept[k]).is_free(state_.b[kept[k]]); };
  rota_.rest(gather(kept.data(), indices_where(length(kept), is_bounded)));
  std::vector<Index> next = rota_.call(shift, active_.free_variables());
  const double before = pool_.monitor().seconds_used();
  activate(std::move(next));
  seconds_per_turn_ = (pool_.monitor().seconds_used() - before) / active_.size();
  for (Index i = 0, a = 0; i < sub.size(); ++i) {
    if (!sub.boxes[i].is_free(sub.b[i])) continue;
    while (active_.variables[a] < sub.variables[i]) ++a;
    sub.positions[i] = a;
  }
}

// Returns whether any variable was resting.
template <class Real>
bool Descent<Real>::end_rota() {
  if (rota_.resting() == 0) return false;
  active_.store(state_.b, ledger_);
  activate(rota_.call(problem_.size(), active_.variables));
  return true;
}

// The ledger must have what is known of the variables that are active now.
template <class Real>
void Descent<Real>::activate(std::vector<Index> variables) {
  ledger_.catch_up(variables, state_.b, gram_);
  active_.load(std::move(variables), problem_, state_.b, ledger_);
  gram_.focus(active_.variables);
}

// Work on a wrongly shrunk set is wasted, so the shrunk variables are looked at again once that is cheap beside the
// `cycles` spent without them. Only the free variables add to the cost: the other changes must be paid for anyway.
template <class Real>
bool Descent<Real>::is_time_to_review(double cycles) const {
  return shrunk() > 0 && cycles > kReviewCost * shrunk() * (state_.free_count * value_cycles_ + 100);
}

// Where the free variables do not fit one working set, no single round shows a crawl. So their steps are added up.
template <class Real>
bool Descent<Real>::has_dragged_on(const Subproblem& sub, Index steps) {
  const Index size = active_.size() + rota_.resting();
  if (size <= sub.size() || state_.free_count < kMostlyFree * size || size > selector_.max_newton_size()) return false;
  steps_among_free_ += steps;
  if (steps_among_free_ < kDragShare * step_budget(size)) return false;
  steps_among_free_ = 0;
  return true;
}

// The pair steps that are taken before Newton steps. From float32, those also need the whole gradient in float64.
template <class Real>
Index Descent<Real>::step_budget(Index size) const {
  const double switch_cycles = sizeof(Real) == 4 ? value_cycles_ * problem_.size() * state_.b.support_size() : 0;
  return newton_cost(size) + std::min<double>(switch_cycles / (size + 1), 4 * newton_cost(size));
}

template <class Real>
Index Descent<Real>::steps_left() const {
  return settings_.max_steps < 0 ? std::numeric_limits<Index>::max() : settings_.max_steps - state_.steps;
}

// Time is kept in hand for bringing the other variables up to date, at the pace so far. The shrunk ones have had most
// of their values. The resting ones may have had none, so each is taken to cost what one did in the last turn.
template <class Real>
bool Descent<Real>::is_out_of_time() const {
  const Monitor& monitor = pool_.monitor();
  const double support = state_.b.support_size(), seconds = monitor.seconds_used() - started_;
  const double values_done = gram_.values_computed() + gram_.cache_hits();
  const double for_shrunk = seconds * std::min(1.0, shrunk() * support / (values_done + 1));
  // A float64 pass over every variable takes twice as long as one in float32.
  const double passes = settings_.exact_gradient && sizeof(Real) == 4 ? 2 : 0;
  const double for_exact = passes * seconds * std::min(1.0, problem_.size() * support / (values_done + 1));
  return monitor.seconds_left() <= for_shrunk + for_exact + rota_.resting() * seconds_per_turn_;
}

template class Descent<float>;
template class Descent<double>;

}  // namespace widemargin
