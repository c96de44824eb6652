#include "solver/local_gradient.h"

#include <utility>

namespace widemargin {

LocalGradient::LocalGradient(const Problem& problem, KernelMatrix& matrix, const std::vector<double>& start)
    : problem_(problem),
      matrix_(matrix),
      b_(problem.start_gradient ? std::vector<double>(problem.start, problem.start + problem.size()) : start) {
  if (matrix.is_f32()) f32_gradient_ = f64_gradient_;
  if (problem.start_gradient) {
    lazy().assign(problem.start_gradient, problem.start_error, b_.mark());
    b_.assign(start);
  }
  find_first_gradient();
}

// From a start that is not zero, this alone may outlast the time allowed. The variables that it has not reached then
// get their group's level for r, with an infinite error.
void LocalGradient::find_first_gradient() {
  constexpr Index kBatch = 2048;
  std::vector<Index> order = first_indices(problem_.size());
  if (std::isinf(monitor_.seconds_left()) || b_.support_size() == 0 || workspace_.kernel.linear_rows()) {
    return activate(std::move(order));
  }
  shuffle(order.data(), length(order), 1);  // make_feasible fills a start in the order of seed 0
  Index done = 0;
  for (; done == 0 || (done < length(order) && monitor_.seconds_left() > 0); done += kBatch) {
    catch_up(Indices(order).slice(done, kBatch));
  }
  if (done < length(order)) {
    std::sort(order.begin(), order.begin() + done);
    activate({order.begin(), order.begin() + done});
    for (const Index v : Indices(order).slice(done, length(order))) {
      lazy().set(v, active_.ranges[problem_.group_of(v)].midpoint(), kInfinity, b_.mark());
    }
    is_settled_ = true;
  }
  activate(first_indices(problem_.size()));
}

Subproblem& LocalGradient::candidates(bool all_free) {
  focus();
  values_before_round_ = workspace_.values_computed();
  const float* const whole = uses_whole_ ? matrix_.whole_block() : nullptr;
  const std::vector<Index> positions = selection_.select(whole ? problem_.size() : selection_.size(all_free), rounds_);
  const Index in_first = std::lower_bound(positions.begin(), positions.end(), active_.split) - positions.begin();
  sub_.assign(length(positions), in_first, [&](Index k, Index i) {
    const Index a = positions[k], v = active_.variables[a];
    sub_.set(i, v, a, box_of(problem_, v), b_[v], active_.r[a], active_.error[a]);
  });
  sub_.has_all_active = length(positions) == active_.size();
  sub_.block = whole ? Block{whole} : matrix_.block(sub_.variables);
  return sub_;
}

double LocalGradient::update(const Subproblem& solved, double cycles) {
  if (rounds_++ == 0 && problem_.size() <= tuning_.whole_pair && problem_.split == problem_.size()) {
    const Index support = solved.size() - std::count(solved.b.begin(), solved.b.end(), 0.0);
    uses_whole_ = 2 * solved.size() < problem_.size() && support > tuning_.whole_pair_support * solved.size() &&
                  matrix_.whole_block();
  }
  has_checked_ = is_settled_ = false;
  selection_.remember_free(solved);
  // Partial pricing changes the active set every round, which would empty a cache and which lengthens the journal.
  const bool may_rotate =
      settings_.shrinking && !matrix_.is_cached() && !b_.is_journal_long() && !workspace_.kernel.is_pruned();
  const Index part = pricing_.next_part(active_, selection_.size(false), may_rotate);
  if (part > 0) {
    accept_and_rotate(solved, part);
  } else {
    matrix_.visit([&](auto& gram) { gram.update(accept(solved), active_.r.data(), active_.error.data()); });
    active_.find_ranges();
  }
  if (shrunk() > 0)
    cycles_since_check_ += cycles + (workspace_.values_computed() - values_before_round_) * value_cycles_;
  return discrepancy(solved);
}

// Takes the subproblem's solution into b. It is left to the caller to bring r up to date.
Change LocalGradient::accept(const Subproblem& solved) {
  Change change;
  for (Index i = 0; i < solved.size(); ++i) {
    if (solved.move(i) == 0) continue;
    change.add(solved.variables[i], solved.move(i));
    b_.set(solved.variables[i], solved.b[i]);
    active_.move(solved.positions[i], solved.boxes[i], solved.b[i]);
  }
  return change;
}

// Queues or shrinks the bounded variables. The new active set is the free ones and the next `part` of the queue.
void LocalGradient::accept_and_rotate(const Subproblem& solved, Index part) {
  const std::vector<Index> kept = active_.contenders(tuning_.shrinking_slack);
  active_.store(b_, lazy());
  accept(solved);
  const auto is_bounded = [&](Index k) { return !box_of(problem_, kept[k]).is_free(b_[kept[k]]); };
  pricing_.enqueue(gather(kept.data(), indices_where(length(kept), is_bounded)));
  const double before = monitor_.seconds_used();
  activate(pricing_.dequeue(part, active_.free_variables()));
  seconds_per_turn_ = (monitor_.seconds_used() - before) / active_.size();
}

double LocalGradient::discrepancy(const Subproblem& solved) const {
  Index a = 0;
  return solved.discrepancy([&](Index i) {
    a = active_.position_of(solved.variables[i], a);
    return a < active_.size() && active_.variables[a] == solved.variables[i] ? active_.r[a] : std::nan("");
  });
}

void LocalGradient::shrink() {
  if (!settings_.shrinking || (uses_whole_ && matrix_.is_f32())) return;
  if (is_time_to_unshrink() && !unshrink_nearest()) unshrink_all();
  if (shrunk() == 0 || unshrunk_at_ == 0) unshrunk_at_ = violation_of(active_.ranges);
  if (pricing_.waiting() > 0) return;  // accept_and_rotate does the shrinking
  constexpr Index kPrunedRounds = 4;   // a pruned round costs little more than this pass
  if (workspace_.kernel.is_pruned() && rounds_ % kPrunedRounds != 0) return;
  std::vector<Index> kept = active_.contenders(tuning_.shrinking_slack);
  if (length(kept) > tuning_.shrinking_share * active_.size()) return;
  if (matrix_.is_cached()) {
    focus();
    const double repair = tuning_.cached_shrinking_delay * b_.support_size();
    if (!matrix_.visit([&](auto& gram) { return gram.should_narrow(length(kept), repair); })) return;
  }
  active_.store(b_, lazy());
  activate(std::move(kept));
  is_settled_ = false;
}

// An early check costs extra only for the free variables, which will move again. Other changes are applied just once.
bool LocalGradient::is_time_to_unshrink() const {
  constexpr double kCyclesPerVariable = 100;
  const double cycles = shrunk() * (active_.free_count * value_cycles_ + kCyclesPerVariable);
  return shrunk() > 0 && violation_of(active_.ranges) * tuning_.unshrinking_factor < unshrunk_at_ &&
         cycles_since_check_ > tuning_.unshrinking_work * cycles;
}

bool LocalGradient::unshrink(double tolerance) {
  if (is_settled_) return false;
  active_.store(b_, lazy());
  if (pricing_.waiting() > 0) {
    activate(pricing_.dequeue(problem_.size(), active_.variables));
    return true;
  }
  if (shrunk() > 0 && !std::exchange(has_checked_, true) && unshrink_nearest()) return true;
  std::vector<double> b = b_.values();
  if (restore_feasibility(problem_, b, tolerance, matrix_.exact())) {
    b_.assign(b);
    active_ = {};  // its r is for the old b, and must not be stored as current
  }
  unshrink_all();
  return is_settled_ = true;
}

void LocalGradient::give_up() {
  active_.store(b_, lazy());
  const Index now = b_.mark();
  for (Index v = 0; v < problem_.size(); ++v) {
    if (lazy().marks[v] != now) lazy().set(v, lazy().r[v], kInfinity, now);
  }
  pricing_.clear();
  activate(first_indices(problem_.size()));
  is_settled_ = true;
}

// Returns false if choosing among the shrunk variables would not pay.
bool LocalGradient::unshrink_nearest() {
  const bool is_cheap = value_cycles_ * b_.support_size() <= tuning_.partial_unshrinking_cycles;
  if (is_cheap || matrix_.is_cached() || b_.is_journal_long()) return false;
  active_.store(b_, lazy());
  pricing_.clear();
  activate(unshrinking_.check(active_, b_, lazy(), [&](Indices variables) { catch_up(variables); }));
  unshrunk_at_ = cycles_since_check_ = 0;
  return true;
}

void LocalGradient::unshrink_all() {
  active_.store(b_, lazy());
  pricing_.clear();
  activate(first_indices(problem_.size()));
  unshrinking_.reset();
  cycles_since_check_ = 0;
  if (!b_.is_journal_long()) return;
  b_.clear_journal();
  f64_gradient_.forget(active_.variables);
  active_.store(b_, lazy());
}

Certificate LocalGradient::certify(double tolerance) {
  // What the first gradient had no time for stays unknown, even if the variables that it reached are optimal.
  const auto is_known = [&](Index v) { return active_.error[v] < kInfinity; };
  const std::vector<Index> known = indices_where(problem_.size(), is_known);
  if (length(known) < problem_.size() && monitor_.seconds_left() <= 0) tolerance = kInfinity;
  // Updates may have read an asymmetric kernel transposed, so only a fresh product counts.
  if (workspace_.kernel.may_be_asymmetric() || (settings_.exact_gradient && matrix_.is_f32())) {
    recompute(known, 0);
  } else {
    recompute_doubtful(tolerance);
  }
  return {problem_, b_.values(), active_.r, active_.error, matrix_.exact()};
}

void LocalGradient::finish(Solution& solution) {
  solution.b = b_.values();
  solution.gradient = std::move(active_.r);
  solution.error = std::move(active_.error);
}

// Float32 goes on from a corrected gradient for as long as it halves the violation between corrections.
bool LocalGradient::refine(double violation) {
  if (!matrix_.is_f32() || !(violation < std::exchange(refined_at_, violation) / 2)) return use_f64();
  recompute_doubtful(violation);
  return true;
}

bool LocalGradient::use_f64() {
  if (!matrix_.is_f32()) return false;
  matrix_.use_f64();
  f32_gradient_ = {};
  activate(active_.variables);
  return true;
}

// Recomputes the active variables whose error bounds leave them in doubt at this scale of violation. The first pass
// trusts the extremes as they stand. The second does not, but seldom has anything left to do.
void LocalGradient::recompute_doubtful(double scale) {
  std::vector<char> done(active_.size());
  const double negligible = settings_.exact_gradient ? 0 : kNegligible * scale;
  recompute(active_.doubtful(active_.ranges, 2 * scale, scale, done), negligible);
  recompute(active_.doubtful(active_.narrowest_ranges(), 0, scale, done), negligible);
}

// Gives active variables the best r that float64 can, but for far terms that add much less than a `negligible` error.
void LocalGradient::recompute(Indices variables, double negligible) {
  if (variables.empty()) return;
  active_.store(b_, lazy());
  if (!matrix_.is_f32()) f64_gradient_.forget(variables);
  if (workspace_.kernel.is_pruned()) {
    const auto is_coarse = [&](Index k) { return f64_gradient_.error[variables[k]] > negligible; };
    f64_gradient_.forget(gather(variables.begin(), indices_where(variables.size(), is_coarse)));
  }
  workspace_.f64->allowance = matrix_.is_f32() && std::isfinite(negligible) ? negligible / 2 : 0;
  f64_gradient_.catch_up(variables, b_, matrix_.exact(), true);
  workspace_.f64->allowance = 0;
  if (matrix_.is_f32()) f32_gradient_.copy(variables, f64_gradient_);
  active_.load(active_.variables, problem_, b_, lazy());
}

void LocalGradient::catch_up(Indices variables) {
  matrix_.visit([&](auto& gram) { lazy().catch_up(variables, b_, gram, false); });
}

// Replaces the active set. The caller must first store the old one in the lazy gradient.
void LocalGradient::activate(std::vector<Index> variables) {
  catch_up(variables);
  active_.load(std::move(variables), problem_, b_, lazy());
  is_focused_ = false;
}

void LocalGradient::focus() {
  if (!std::exchange(is_focused_, true)) matrix_.visit([&](auto& gram) { gram.focus(active_.variables); });
}

double LocalGradient::cycles_to_f64() const {
  return matrix_.is_f32() ? value_cycles_ * problem_.size() * b_.support_size() : 0;
}

// Shrunk variables are costed at the mean time of a kernel value so far, and waiting ones at that of the last rotation.
double LocalGradient::seconds_to_finish() const {
  const double seconds = monitor_.seconds_used() - started_;
  const double values_done = workspace_.values_computed() + matrix_.cache_hits() - work_before_;
  const auto seconds_for = [&](double rows) {
    return seconds * std::min(1.0, rows * b_.support_size() / (values_done + 1));
  };
  // A value takes twice as long in float64.
  const double for_exact = settings_.exact_gradient && matrix_.is_f32() ? 2 * seconds_for(problem_.size()) : 0;
  return seconds_for(shrunk()) + for_exact + pricing_.waiting() * seconds_per_turn_;
}

}  // namespace widemargin
