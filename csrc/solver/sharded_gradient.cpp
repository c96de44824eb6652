#include "solver/sharded_gradient.h"

#include <utility>

#include "parallel/algorithms.h"

namespace widemargin {

ShardedGradient::ShardedGradient(const Problem& problem, KernelMatrix& matrix, Shards& shards,
                                 const std::vector<double>& start)
    : problem_(problem), matrix_(matrix), shards_(shards), b_(problem.first_coefficients()) {
  support_size_ = length(b_) - std::count(b_.begin(), b_.end(), 0.0);
  find_first_gradient(start);
}

// From a start that is not zero this alone may outlast the time allowed, so it then goes by slices.
void ShardedGradient::find_first_gradient(const std::vector<double>& start) {
  constexpr Index kLeastSlice = 2048, kMostSlices = 256;
  Request request = request_to(Action::add_slice, start);
  const bool may_be_late = std::isfinite(monitor_.seconds_left()) && !request.variables.empty() && term_cycles_ > 0;
  if (!may_be_late) {
    // An update goes through the cache, which will need the start's rows again.
    const bool is_update = matrix_.is_cached() && !request.variables.empty();
    if (is_update) exchange(request_to(Action::add_all));
    request.action = is_update ? Action::update : Action::add_all;
    exchange(std::move(request));
    return;
  }
  const Index slices = std::min(ceil_div(problem_.size(), kLeastSlice), kMostSlices);
  for (Index slice = 0; slice < slices; ++slice) {
    if (slice > 0 && monitor_.seconds_left() <= 0) {
      give_up();
      return;
    }
    request.slice = slice;
    request.slices = slices;
    exchange(std::exchange(request, request_to(Action::add_slice)));
  }
}

Request ShardedGradient::request_to(Action action) const {
  Request request;
  request.action = action;
  request.ranges = reply_.ranges;
  request.seed = exchanges_;
  return request;
}

Request ShardedGradient::request_to(Action action, const std::vector<double>& b) const {
  Request request = request_to(action);
  request.variables = indices_where(problem_.size(), matrix_.pool(), [&](Index v) { return b[v] != b_[v]; });
  request.values = gather(b.data(), request.variables);
  return request;
}

// Takes the request's coefficients into b, and has the shards do the same.
void ShardedGradient::exchange(Request request, std::optional<Method> next_round) {
  for (Index k = 0; k < length(request.variables); ++k) {
    const Index v = request.variables[k];
    support_size_ += (request.values[k] != 0) - (b_[v] != 0);
    b_[v] = request.values[k];
  }
  selection_.note_change(request.variables);
  if (next_round) selection_.ask(*next_round, reply_.active, counts_, request);
  candidates_for_ = next_round;
  const double before = monitor_.seconds_used();
  reply_ = shards_.exchange(request);
  const double seconds = monitor_.seconds_used() - before;
  ++exchanges_;
  counts_ = {reply_, tuning_};
  terms_ += reply_.terms;
  seconds_on_terms_ += seconds;
  if (request.action == Action::rotate) seconds_per_turn_ = seconds / std::max<Index>(reply_.active, 1);
  monitor_.check();
}

std::vector<Subproblem>& ShardedGradient::select(Method method, double least_violation) {
  if (candidates_for_ != method) exchange(request_to(Action::update), method);
  const PhaseTimer timer(monitor_, "select");
  selection_.choose(reply_, least_violation, sets_);
  candidates_for_.reset();
  return sets_;
}

RoundOutcome ShardedGradient::update(Method method, double cycles) {
  coverage_ = Coverage::active;
  const std::vector<Move> moves = moves_of_sets();
  selection_.note_solution(sets_[0]);
  if (settings_.shrinking) stop_caching_if_slow(length(moves));
  Request request = request_for_round(method);
  if (request.action != Action::update) selection_.note_shrinking();
  request.variables.resize(moves.size());
  request.values.resize(moves.size());
  for (Index k = 0; k < length(moves); ++k) {
    request.variables[k] = moves[k].variable;
    request.values[k] = moves[k].new_b;
  }
  exchange(std::move(request), method);
  if (shrunk() > 0)
    cycles_since_check_ += cycles + (matrix_.is_cached() ? reply_.kernel_values : reply_.terms) * term_cycles_;

  RoundOutcome outcome = outcome_of(moves);
  double separate_gains = 0;
  const Subproblem* best = &sets_[0];
  for (const Subproblem& set : sets_) {
    separate_gains += set.progress.gain;
    if (set.progress.gain > best->progress.gain) best = &set;
  }
  if (sets_.size() == 1) outcome.gain = separate_gains;
  selection_.note_efficiency(outcome.gain / separate_gains);
  // Sets that interact can overshoot together. The objective must fall by a fair share of what one alone would give.
  if (sets_.size() > 1 && !(outcome.gain >= best->progress.gain / 2)) {
    monitor_.note("rejected_sets", length(sets_) - 1);
    Request retreat = request_to(Action::update);
    for (const Move& move : moves) {
      if (move.set == best) continue;
      retreat.variables.push_back(move.variable);
      retreat.values.push_back(move.old_b);
    }
    exchange(std::move(retreat), method);
    outcome.gain = best->progress.gain;
  }
  return outcome;
}

// With a smooth kernel the worst violators are so alike that a few moves satisfy them all, and the solve takes hundreds
// of rounds. Partial pricing offers a more varied choice. It rules out the cache, which in such rounds has few rows
// that are read again.
void ShardedGradient::stop_caching_if_slow(Index moved) {
  if (!matrix_.is_cached() || selection_.has_tried_whole() || !matrix_.kernel().has_f32_values()) return;
  const Index offered = length(selection_.candidates());
  const bool is_slow = moved < tuning_.slow_share * offered && counts_.violators > 2 * offered;
  slow_rounds_ = is_slow ? slow_rounds_ + 1 : 0;
  if (slow_rounds_ >= tuning_.slow_rounds) matrix_.stop_caching();
}

// The shards shrink or rotate by the r that they have, before they take in the round's moves.
Request ShardedGradient::request_for_round(Method method) const {
  Request request = request_to(Action::update);
  if (!settings_.shrinking || selection_.will_take_whole(method, counts_)) return request;
  // Partial pricing changes the active set every round, which would empty a cache or unpack a pruned product's
  // cells, and which lengthens the journal.
  // Stored values are read by whole cache lines, so most of a line's would be read anyway.
  const bool is_stored = matrix_.kernel().is_stored();
  const bool may_rotate = !matrix_.is_cached() && !is_stored && !reply_.is_journal_long && !matrix_.kernel().tree();
  const Index size = selection_.round_size(method, counts_), free = selection_.free_count();
  request.batches = batches_to_price(counts_, reply_.batch_sizes, size, free, may_rotate, tuning_);
  // Cached rows gain only from being halved, and the variables that leave will need a repair without the cache.
  const double staying = free + counts_.contenders;
  const double repair = tuning_.cached_shrinking_delay * term_cycles_ * reply_.active * support_size_;
  const double most_staying = is_stored ? tuning_.stored_shrinking_share : tuning_.shrinking_share;
  const bool pays = matrix_.is_cached() ? 2 * staying <= reply_.active && reply_.cache_cycles >= repair
                                        : staying <= most_staying * reply_.active;
  if (request.batches > 0) {
    request.action = Action::rotate;
    monitor_.note("partial_pricing");
  } else if (pays) {
    request.action = Action::shrink;
    monitor_.note("shrinking");
  }
  return request;
}

// In ascending order of their variables.
std::vector<ShardedGradient::Move> ShardedGradient::moves_of_sets() const {
  const std::vector<Candidate>& candidates = selection_.candidates();
  ThreadPool& pool = matrix_.pool();
  struct Place {
    std::int32_t set = -1, i = 0;
  };
  std::vector<Place> places(candidates.size());
  pool.run(length(sets_), 5.0 * sets_[0].size() * length(sets_), [&](Index s, int) {
    const Subproblem& set = sets_[s];
    for (const Index i : indices_where(set.size(), [&](Index at) { return set.move(at) != 0; })) {
      places[set.positions[i]] = {static_cast<std::int32_t>(s), static_cast<std::int32_t>(i)};
    }
  });
  const std::vector<Index> moved = indices_where(length(places), pool, [&](Index k) { return places[k].set >= 0; });
  std::vector<Move> moves(moved.size());
  for_each_index(length(moves), 20, pool, [&](Index m) {
    const auto [s, i] = places[moved[m]];
    moves[m] = {
        candidates[moved[m]].variable, sets_[s].initial_b[i], sets_[s].b[i], sets_[s].initial_r[i], &sets_[s], i};
  });
  return moves;
}

// The objective is quadratic, so a move d gains d'(r_old + r_new) / 2, less the growth of epsilon |b|_1.
RoundOutcome ShardedGradient::outcome_of(const std::vector<Move>& moves) const {
  std::vector<double> new_r = reply_.groups[0].moved_r;
  append(reply_.groups[1].moved_r, new_r);
  RoundOutcome outcome;
  for (Index k = 0; k < length(moves); ++k) {
    const Move& move = moves[k];
    const double growth = std::abs(move.new_b) - std::abs(move.old_b);
    outcome.gain += (move.new_b - move.old_b) * (move.old_r + new_r[k]) / 2 - problem_.epsilon * growth;
  }
  if (sets_.size() > 1) return outcome;
  std::vector<double> by_place(sets_[0].size());
  for (Index k = 0; k < length(moves); ++k) by_place[moves[k].place] = new_r[k];
  outcome.discrepancy = sets_[0].discrepancy([&](Index i) { return by_place[i]; });
  return outcome;
}

// An early check costs extra only for the free variables, which will move again. Other changes are applied just once.
void ShardedGradient::unshrink_if_due() {
  constexpr double kCyclesPerVariable = 100;
  const double cycles = shrunk() * (selection_.free_count() * term_cycles_ + kCyclesPerVariable);
  const bool is_due = shrunk() > 0 && violation_of(reply_.ranges) * tuning_.unshrinking_factor < checked_at_ &&
                      cycles_since_check_ > tuning_.unshrinking_work * cycles;
  if (is_due) {
    monitor_.note("early_unshrinking");
    if (may_add_near()) {
      add_near();
    } else {
      exchange(request_to(Action::add_all));
    }
    cycles_since_check_ = 0;
  }
  if (is_due || shrunk() == 0) checked_at_ = violation_of(reply_.ranges);
}

bool ShardedGradient::may_add_near() const {
  const bool is_cheap = term_cycles_ * support_size_ <= tuning_.partial_unshrinking_cycles;
  return shrunk() > 0 && !is_cheap && !matrix_.is_cached() && !reply_.is_journal_long;
}

// Variables that are further from violating than any r has been seen to drift stay shrunk. That is a guess, so it can
// show that work remains but never that none does.
void ShardedGradient::add_near() {
  monitor_.note("partial_unshrinking");
  Request request = request_to(Action::add_near);
  request.reach = tuning_.first_reach * checked_at_;
  for (exchange(request); reply_.drift > request.reach && shrunk() > 0; exchange(request)) {
    request.reach = tuning_.overreach * reply_.drift;
  }
}

bool ShardedGradient::unshrink(double tolerance) {
  if (coverage_ == Coverage::all || coverage_ == Coverage::given_up) return false;
  if (reply_.waiting() > 0) {
    exchange(request_to(Action::add_waiting));
    return true;
  }
  if (coverage_ == Coverage::active && may_add_near()) {
    add_near();
    coverage_ = Coverage::near;
  } else if (coverage_ != Coverage::recomputed && shrunk() > 0 && matrix_.is_f32() && recomputed_at_ > 0) {
    // If float64 finds that the active variables must move again, the others are spared a pass. That is tried only
    // while what it finds halves, since only a certificate can tell that float32 has stopped making progress.
    recompute_doubtful(tolerance);
    const double violation = violation_of(reply_.ranges);
    if (violation > tolerance) recomputed_at_ = violation < recomputed_at_ / 2 ? violation : 0;
    coverage_ = Coverage::recomputed;
    return true;
  } else {
    std::vector<double> b = b_;
    restore_feasibility(problem_, b, tolerance, exact_block());
    exchange(request_to(Action::add_all, b));
    coverage_ = Coverage::all;
  }
  checked_at_ = violation_of(reply_.ranges);
  cycles_since_check_ = 0;
  return true;
}

void ShardedGradient::give_up() {
  exchange(request_to(Action::give_up));
  coverage_ = Coverage::given_up;
}

Certificate ShardedGradient::certify(double tolerance) {
  // What there was no time for stays unknown, even if the other variables are optimal.
  if (coverage_ == Coverage::given_up) tolerance = kInfinity;
  if (matrix_.kernel().may_be_asymmetric() || (settings_.exact_gradient && matrix_.is_f32())) {
    exchange(request_to(Action::recompute_all));
  } else if (std::isfinite(tolerance)) {
    recompute_doubtful(tolerance);
  }
  const PhaseTimer timer(monitor_, "certify");
  r_.resize(problem_.size());
  error_.resize(problem_.size());
  shards_.read_gradient(r_.data(), error_.data());
  return {problem_, b_, r_, error_, exact_block(), matrix_.pool()};
}

void ShardedGradient::finish(Solution& solution) {
  solution.b = std::move(b_);
  solution.gradient = std::move(r_);
  solution.error = std::move(error_);
}

ExactBlock ShardedGradient::exact_block() {
  return [this](Indices variables, double* out) {
    const std::vector<Index> rows = gather(problem_.rows.begin(), variables);
    shards_.fetch(rows);
    matrix_.exact_block(rows, out);
  };
}

// Float32 goes on from a corrected gradient for as long as it halves the violation between corrections. It may fail to
// a few times, since unshrinking can bring new violators in between, and float64 needs every r afresh.
bool ShardedGradient::refine(double violation) {
  constexpr int kMostFutileRefinements = 2;
  if (!(violation < refined_at_ / 2)) ++futile_refinements_;
  if (!matrix_.is_f32() || futile_refinements_ > kMostFutileRefinements) return use_f64();
  monitor_.note("refinement");
  refined_at_ = violation;
  recompute_doubtful(violation);
  return true;
}

void ShardedGradient::recompute_doubtful(double scale) {
  for (const Action action : {Action::recompute_doubtful, Action::recompute_rest}) {
    Request request = request_to(action);
    request.scale = scale;
    if (action == Action::recompute_rest) request.ranges = reply_.narrowest;
    exchange(std::move(request));
  }
}

bool ShardedGradient::use_f64() {
  if (!matrix_.is_f32()) return false;
  monitor_.note("float64");
  exchange(request_to(Action::use_f64));
  matrix_.use_f64();
  return true;
}

double ShardedGradient::cycles_to_f64() const {
  return matrix_.is_f32() ? term_cycles_ * problem_.size() * support_size_ : 0;
}

// Shrunk variables are costed at the mean time of a term so far, and waiting ones at that of the last rotation.
double ShardedGradient::seconds_to_finish() const {
  const auto seconds_for = [&](double rows) {
    return seconds_on_terms_ * std::min(1.0, rows * support_size_ / (terms_ + 1));
  };
  // A value takes twice as long in float64.
  const double for_exact = settings_.exact_gradient && matrix_.is_f32() ? 2 * seconds_for(problem_.size()) : 0;
  return seconds_for(shrunk()) + for_exact + reply_.waiting() * seconds_per_turn_;
}

}  // namespace widemargin
