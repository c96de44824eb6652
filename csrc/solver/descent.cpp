#include "solver/descent.h"

#include <utility>

#include "solver/knobs.h"
#include "solver/newton.h"
#include "solver/smo.h"
#include "solver/working_set.h"

namespace widemargin {
namespace {

// The error that r really has, as a share of its bound: that is a worst case for float, and an estimate for double.
template <class Real>
constexpr double kLikelyError = sizeof(Real) == 4 ? 1.0 / 256 : 1.0 / 4;
// Rounds in a row that may gain nothing beyond rounding.
constexpr int kPatience = 8;

// The largest working set whose block, and in double its factor too, fits the workspace. Room is left for padding.
template <class Real>
Index largest_working_set(double bytes) {
  const Index size = std::sqrt(bytes / (sizeof(Real) == 4 ? 4 : 16));
  return std::clamp<Index>(size, 128, kMaxSmoSize) / kPad * kPad - 2 * kPad;
}

}  // namespace

template <class Real>
Descent<Real>::Descent(const Problem& problem, const Settings& settings, std::unique_ptr<Values<Real>> values,
                       const Resources& resources, SolverState& state, Ledger& ledger)
    : problem_(problem),
      settings_(settings),
      team_(resources.team),
      state_(state),
      active_(state.active),
      ledger_(ledger),
      gram_(std::move(values), problem.rows, resources.cache, team_),
      max_size_(largest_working_set<Real>(resources.workspace_bytes)),
      started_(team_.watch().seconds_used()) {}

template <class Real>
Outcome Descent<Real>::run(double share) {
  bool focused = false;
  for (int futile = 0; futile < kPatience;) {
    const Ranges ranges = active_.ranges();
    const double violation = violation_of(ranges), goal = share * tolerance_of(problem_, ranges);
    team_.watch().report(violation);
    team_.watch().check();
    if (violation <= goal) return Outcome::reached;
    if (steps_left() == 0) return Outcome::step_limit;
    if (is_out_of_time()) return Outcome::time_limit;
    if (!(violation_of(active_.ranges_with_error(-kLikelyError<Real>)) > violation / 2)) return Outcome::imprecise;
    if (sizeof(Real) == 4 && state_.crawling) return Outcome::stuck;

    if (!std::exchange(focused, true)) gram_.focus(active_.variables);
    const Index size = std::min(state_.working_size, max_size_);
    if (settings_.shrinking && active_.size() > size) shrink(ranges);
    const double t0 = team_.watch().seconds_used();
    std::vector<Index>& carried = state_.carried;
    const Index room = size * KNOB(CARRY, 0.75);
    if (length(carried) > room) {
      shuffle(carried.data(), length(carried), state_.steps);
      carried.resize(room);
      std::sort(carried.begin(), carried.end());
    }
    Subproblem sub = select_working_set(problem_, state_.b, active_, ranges, carried, size);
    const double t1 = team_.watch().seconds_used();
    if (sub.variables != block_variables_) {
      gram_.block(sub.variables, block_.reserve(std::max(sub.size() * sub.size(), std::min(max_size_, problem_.size()) * std::min(max_size_, problem_.size()))), sub.size());
      block_variables_ = sub.variables;
    }
    const double t2 = team_.watch().seconds_used();
    const bool is_whole = active_.size() <= size;
    const Progress progress = solve(sub, std::max(goal * 0.9, violation * (is_whole ? KNOB(WHOLE, 1e-6) : KNOB(INNER, 0.1))));
    const double t3 = team_.watch().seconds_used();
    state_.steps += progress.steps;
    state_.gain += progress.gain;
    const Index before = gram_.values_computed();
    futile = progress.gain > accept(sub) ? 0 : futile + 1;
    plan_next(sub);
    if (KNOB(TRACE, 0)) std::fprintf(stderr, "f%d t=%.1f act %ld q %ld viol %.2e steps %ld free %ld sv %ld moved %ld | sel %.2f blk %.2f inner %.2f upd %.2f %s\n", (int)sizeof(Real) * 8, t0 * 1e3, active_.size(), sub.size(), violation, progress.steps, length(carried), state_.b.support_size(), (gram_.values_computed() - before) / active_.size(), (t1 - t0) * 1e3, (t2 - t1) * 1e3, (t3 - t2) * 1e3, (team_.watch().seconds_used() - t3) * 1e3, state_.crawling ? "crawl" : "");
  }
  return Outcome::stuck;
}

template <class Real>
void Descent<Real>::shrink(const Ranges& ranges) {
  std::vector<Index> kept = active_.contenders(ranges, KNOB(REACH, 0.0) * violation_of(ranges));
  if (length(kept) > KNOB(KEEP, 0.85) * active_.size() || !gram_.should_narrow(length(kept), state_.b.support_size())) return;
  active_.store(state_.b, ledger_);
  active_.load(std::move(kept), problem_, state_.b, ledger_);
  gram_.focus(active_.variables);
}

template <class Real>
Progress Descent<Real>::solve(Subproblem& sub, double target) {
  const Index q = sub.size();
  Progress progress;
  if (!state_.crawling || is_indefinite_) {
    // Pair steps get about the time that Newton steps would take.
    const Index budget = q * std::max<Index>(KNOB(BUDGET0, 20), q / KNOB(BUDGET, 16));
    progress = smo(sub, block_.data(), target, std::min(budget, steps_left()), team_.watch());
    state_.crawling = !progress.reached;
  }
  if constexpr (std::is_same_v<Real, double>) {
    if (!state_.crawling || is_indefinite_) return progress;
    const Index budget = std::min(steps_left() - progress.steps, 10 * q);
    const std::optional<Progress> more = newton(sub, block_.data(), target, budget, factor_, team_);
    is_indefinite_ = !more;
    if (more) progress = {progress.steps + more->steps, progress.gain + more->gain, more->reached};
    state_.crawling = progress.reached;
  }
  return progress;
}

template <class Real>
double Descent<Real>::accept(const Subproblem& sub) {
  Change change;
  double rounding = 0;
  for (Index i = 0; i < sub.size(); ++i) {
    const Index v = sub.variables[i], position = sub.positions[i];
    if (position < 0 || sub.b[i] == state_.b[v]) continue;
    change.add(v, sub.b[i] - state_.b[v]);
    rounding += std::abs(change.amounts.back()) * active_.error[position] * kLikelyError<Real>;
    state_.b.set(v, sub.b[i]);
    active_.set_offsets(position, sub.boxes[i], sub.b[i]);
  }
  gram_.update(change, active_.r.data(), active_.error.data());
  return change.variables.empty() ? kInfinity : rounding;
}

template <class Real>
void Descent<Real>::plan_next(const Subproblem& sub) {
  state_.carried.clear();
  for (Index i = 0; i < sub.size(); ++i) {
    if (sub.boxes[i].is_free(sub.b[i])) state_.carried.push_back(sub.variables[i]);
  }
  const double wanted = KNOB(QFREE, 1.5) * length(state_.carried) + KNOB(QBASE, 384);
  state_.working_size = round_up(std::min<double>(wanted, KNOB(QMAX, 2048)), kPad);
}

template <class Real>
Index Descent<Real>::steps_left() const {
  return settings_.max_steps < 0 ? std::numeric_limits<Index>::max() : settings_.max_steps - state_.steps;
}

// Time is kept in hand for bringing the shrunk variables up to date, at the pace so far.
template <class Real>
bool Descent<Real>::is_out_of_time() const {
  const Watch& watch = team_.watch();
  const double values_owed = static_cast<double>(problem_.size() - active_.size()) * state_.b.support_size();
  const double values_done = gram_.values_computed() + gram_.cache_hits();
  return watch.seconds_left() <= (watch.seconds_used() - started_) * std::min(1.0, values_owed / (values_done + 1));
}

template class Descent<float>;
template class Descent<double>;

}  // namespace widemargin
