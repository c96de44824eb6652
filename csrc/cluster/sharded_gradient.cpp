#include "cluster/sharded_gradient.h"

#include <utility>

#include "qp/optimality.h"

namespace widemargin::cluster {

ShardedGradient::ShardedGradient(const Problem& problem, KernelMatrix& matrix, const ClusterKernel& kernel,
                                 const std::vector<double>& start)
    : problem_(problem),
      matrix_(matrix),
      kernel_(kernel),
      b_(problem.start_gradient ? std::vector<double>(problem.start, problem.start + problem.size())
                                : std::vector<double>(problem.size())) {
  open();
  find_first_gradient(start);
}

void ShardedGradient::open() {
  RowList support;
  kernel_.gather_rows(gather(problem_.rows.begin(), Change::from_zero(b_.values()).variables), support);
  kernel_.moved.clear();
  kernel_.moved.add(support);
  for (Index v = 0; v < problem_.size(); ++v) free_ += box_of(problem_, v).is_free(b_[v]);
  channel_.open({opening(problem_.start_gradient)});
  for (const std::string& reply : channel_.receive()) {
    const auto own = read<KernelTraits>(reply);
    traits_ = {traits_.has_f32 && own.has_f32, traits_.is_radial || own.is_radial, traits_.is_pruned || own.is_pruned,
               traits_.cycles + own.cycles / channel_.shards};
  }
  if (!traits_.has_f32 && matrix_.is_f32()) matrix_.use_f64();
}

std::string ShardedGradient::opening(bool with_start_gradient) {
  Opening opening{tuning_, is_f32_, {}, {}};
  if (with_start_gradient) {
    opening.gradient.assign(problem_.start_gradient, problem_.start_gradient + problem_.size());
    opening.error.assign(problem_.start_error, problem_.start_error + problem_.size());
  }
  return message_of(Request::open_gradient, ShardedProblem(problem_, channel_), opening, b_,
                    const_cast<RowList&>(kernel_.moved.list()));
}

// From a start that is not zero this may outlast the time allowed, so it goes by slices.
void ShardedGradient::find_first_gradient(const std::vector<double>& start) {
  constexpr Index kSliceOfShard = 2048;
  const Index slices = largest_size(start) > 0 ? ceil_div(problem_.size(), kSliceOfShard * channel_.shards) : 1;
  Census known;
  for (Index slice = 0; slice < slices && !has_given_up_; ++slice) {
    Round round = slice == 0 ? round_to(start, Action::take_slice) : round_of(Action::take_slice);
    round.orders.slice = slice, round.orders.slices = slices;
    ask(std::move(round));
    known.add(census_);
    has_given_up_ = slice + 1 < slices && monitor_.seconds_left() <= 0;
    monitor_.check();
  }
  census_.ranges = known.ranges;
  has_given_up_ ? give_up() : ask(round_of(Action::unshrink));
  moves_since_check_ = 0;
}

Round ShardedGradient::round_of(Action action) const {
  Round round;
  round.orders.action = action;
  round.orders.is_f32 = matrix_.is_f32();
  round.orders.ranges = census_.ranges;
  return round;
}

Round ShardedGradient::round_to(const std::vector<double>& b, Action action) const {
  Round round = round_of(action);
  round.variables = indices_where(problem_.size(), [&](Index v) { return b[v] != b_[v]; });
  round.values = gather(b.data(), round.variables);
  return round;
}

Index ShardedGradient::size_for(bool all_free) const {
  const double size = free_ + std::min(free_ / 2.0, tuning_.max_extra) + tuning_.base;
  const double cap = std::clamp(tuning_.cap_factor * std::sqrt(problem_.size() * traits_.cycles), tuning_.least_cap,
                                tuning_.greatest_cap);
  return std::min(round_up(all_free ? size : std::min(size, cap), kPad), matrix_.max_block_size());
}

bool ShardedGradient::may_run_ahead() const {
  return has_neighbourhoods_ && !wants_all_free_ && free_ > size_for(false) - tuning_.base;
}

// Asks for a working set at the round's b, whose free variables `free_` must count.
void ShardedGradient::wish(Round& round, bool is_ahead) {
  const Index size = size_for(wants_all_free_);
  round.orders.wish = {size, free_, census_.active + census_.waiting <= size, is_ahead, ++wishes_};
  const bool fits = round.orders.wish.takes_all || free_ <= size - tuning_.base;
  if (!fits && traits_.is_radial && has_sub_ && --rounds_to_wait_ <= 0) round.centre = choose_centre();
}

// The worst violator of the latest working set, of those that are far from the last centres.
RowList ShardedGradient::choose_centre() {
  const RowList& rows = kernel_.working.list();
  const Index n = rows.size();
  std::vector<double> nearness(n), errors(n);
  const std::vector<double> ones(centres_.size(), 1.0);
  add_product(rows, centres_, first_indices(centres_.size()), ones.data(), nearness.data(), errors.data());
  std::vector<double> sorted = nearness;
  const auto edge = sorted.begin() + static_cast<Index>(tuning_.worst_share * (n - 1));
  std::nth_element(sorted.begin(), edge, sorted.end());
  Index worst = 0;
  double greatest = -kInfinity;
  for (Index i = 0; i < sub_.size(); ++i) {
    if (sub_.positions[i] < 0) continue;
    const Index place = kernel_.working.place_of(problem_.rows[sub_.variables[i]]);
    const double b = sub_.initial_b[i], r = sub_.initial_r[i] - ranges_[i >= sub_.split].midpoint();
    const double excess = std::max(r + sub_.boxes[i].up(b), -r - sub_.boxes[i].down(b));
    if (nearness[place] <= *edge && excess > greatest) greatest = excess, worst = place;
  }
  RowList centre, latest;
  centre.add(rows, worst);
  latest.add(rows, worst);
  if (centres_.size() > 0) latest.add(centres_, 0);
  centres_ = std::move(latest);
  return centre;
}

// Among the few rows that the driver has at hand.
void ShardedGradient::add_product(const RowList& rows, const RowList& list, Indices columns, const double* weights,
                                  double* sums, double* errors) {
  Product product(rows.matrix(), kernel_.formula, workspace_.pool);
  product.add(first_indices(rows.size()), list, columns, weights, matrix_.is_f32(), sums, errors);
  workspace_.f64->computed += product.computed;
}

void ShardedGradient::send(Round& round) {
  channel_.offer_checkpoint(message_of(Request::serve, round_of(Action::save)), [&] { return opening(false); });
  const std::vector<Index> rows = gather(problem_.rows.begin(), round.variables);
  const auto is_new = [&](Index k) { return !kernel_.moved.has(rows[k]); };
  kernel_.gather_rows(gather(rows.data(), indices_where(length(rows), is_new)), round.new_rows);
  round.apply(b_, kernel_.moved);
  round.orders.clears_journal = round.orders.action == Action::unshrink && b_.is_journal_long();
  if (round.orders.clears_journal) b_.clear_journal();
  moves_since_check_ += length(rows);
  is_f32_ = round.orders.is_f32;
  channel_.send(message_of(Request::serve, round));
  sent_.push_back(round.orders);
  if (round.centre.size() == 0) sent_.back().wish.seed = 0;
}

// Takes in the earliest reply that is outstanding.
void ShardedGradient::receive() {
  const Wish wish = sent_.front().wish;
  sent_.pop_front();
  census_ = {};
  struct Candidate {
    Index variable;
    const Offer* offer;
    Index place, row;  // in the offer; the row is negative if it has none
  };
  std::vector<Offer> offers(channel_.shards);
  std::vector<Candidate> all;
  const Messages replies = channel_.receive();
  for (Index s = 0; s < channel_.shards; ++s) {
    Reader reader(replies[s]);
    census_.add(read<Census>(reader));
    Offer& offer = offers[s];
    reader(offer);
    for (Index k = 0, next = 0; k < length(offer.variables); ++k) {
      const bool has_row = next < offer.rows.size() && offer.rows.ids[next] == problem_.rows[offer.variables[k]];
      all.push_back({offer.variables[k], &offer, k, has_row ? next++ : -1});
    }
  }
  ranges_ = census_.ranges;
  workspace_.f64->computed += census_.kernel_values;
  if (shrunk() > 0) cycles_since_check_ += census_.kernel_values * traits_.cycles;
  if (wish.seed != 0) {
    has_neighbourhoods_ = 2 * census_.neighbourhoods > channel_.shards;
    rounds_to_wait_ = has_neighbourhoods_ ? 0 : tuning_.neighbour_wait;
  }

  has_next_ = wish.size > 0;
  std::sort(all.begin(), all.end(), [](const Candidate& a, const Candidate& b) { return a.variable < b.variable; });
  next_.variables.clear(), next_.r.clear(), next_.error.clear(), next_.rows.clear();
  for (const auto& [v, offer, place, row] : all) {
    next_.variables.push_back(v), next_.r.push_back(offer->r[place]), next_.error.push_back(offer->error[place]);
    row >= 0 ? next_.rows.add(offer->rows, row)
             : next_.rows.add(kernel_.moved.list(), kernel_.moved.place_of(problem_.rows[v]));
  }
}

void ShardedGradient::drain() {
  while (!sent_.empty()) receive();
}

// For a round that is no subproblem's solution.
void ShardedGradient::ask(Round round) {
  for (Index k = 0; k < length(round.variables); ++k) {
    const Box box = box_of(problem_, round.variables[k]);
    free_ += box.is_free(round.values[k]) - box.is_free(b_[round.variables[k]]);
  }
  send(round);
  drain();
}

Subproblem& ShardedGradient::candidates(bool all_free) {
  if (std::exchange(wants_all_free_, all_free) != all_free || !has_next_) {
    drain();
    Round round = round_of(Action::keep);
    wish(round, false);
    ask(std::move(round));
  }
  has_next_ = false;
  has_sub_ = true;
  const std::vector<Index>& variables = next_.variables;
  const Index in_first = std::lower_bound(variables.begin(), variables.end(), problem_.split) - variables.begin();
  sub_.assign(length(variables), in_first, [&](Index k, Index i) {
    const Index v = variables[k];
    sub_.set(i, v, k, box_of(problem_, v), b_[v], next_.r[k], next_.error[k]);
  });
  sub_.has_all_active = length(variables) == census_.active;
  kernel_.working.clear();
  kernel_.working.add(next_.rows);
  if (sent_.empty() && may_run_ahead()) {
    Round round = round_of(Action::keep);
    wish(round, true);
    send(round);
  }
  sub_.block = matrix_.block(sub_.variables);
  return sub_;
}

double ShardedGradient::update(const Subproblem& solved, double cycles) {
  is_settled_ = false;
  if (shrunk() > 0) cycles_since_check_ += cycles;
  Round round = round_of(Action::price);
  Change change;
  for (Index i = 0; i < solved.size(); ++i) {
    if (solved.move(i) == 0) continue;
    change.add(solved.variables[i], solved.move(i));
    round.values.push_back(solved.b[i]), round.expected_r.push_back(solved.r[i]);
    free_ += solved.is_free(i) - solved.boxes[i].is_free(solved.initial_b[i]);
  }
  round.variables = change.variables;
  Orders& orders = round.orders;
  orders.shrinks = settings_.shrinking && census_.contenders <= tuning_.shrinking_share * census_.active;
  // Partial pricing changes the active set every round, which would unpack a pruned product's cells.
  orders.may_rotate = settings_.shrinking && !b_.is_journal_long() && !traits_.is_pruned;
  orders.part_size = size_for(false) / channel_.shards;
  const bool is_ahead = !sent_.empty() && may_run_ahead();
  // While the shards are shrinking, their last counts are too old to call for more.
  orders.shrinks &= std::none_of(sent_.begin(), sent_.end(), [](const Orders& earlier) { return earlier.shrinks; });
  wish(round, is_ahead);
  send(round);
  if (is_ahead) {
    receive();
    correct(change);
  } else {
    drain();
  }
  return violation_of(census_.discrepancy);
}

// Brings the next working set's r up to date with a change that came after it was chosen.
void ShardedGradient::correct(const Change& change) {
  const Index n = next_.rows.size();
  std::vector<Index> columns;
  for (const Index v : change.variables) columns.push_back(kernel_.working.place_of(problem_.rows[v]));
  std::vector<double> sums(n);
  add_product(next_.rows, kernel_.working.list(), columns, change.amounts.data(), sums.data(), next_.error.data());
  ranges_ = {};
  for (Index k = 0; k < n; ++k) {
    const Index v = next_.variables[k];
    const double r = next_.r[k] -= sums[k];
    ranges_[problem_.group_of(v)].see(r + box_of(problem_, v).up(b_[v]), r + box_of(problem_, v).down(b_[v]));
  }
}

// The shards shrink as part of each update. This is only the early check of what they have dropped.
void ShardedGradient::shrink() {
  constexpr double kCyclesPerVariable = 100;
  const double cycles = shrunk() * (free_ * traits_.cycles + kCyclesPerVariable);
  if (shrunk() > 0 && violation_of(census_.ranges) * tuning_.unshrinking_factor < unshrunk_at_ &&
      cycles_since_check_ > tuning_.unshrinking_work * cycles) {
    unshrink_all(b_.values());
  }
  if (shrunk() == 0 || unshrunk_at_ == 0) unshrunk_at_ = violation_of(census_.ranges);
}

bool ShardedGradient::unshrink(double tolerance) {
  if (is_settled_) return false;
  if (!sent_.empty()) {
    drain();
  } else if (census_.waiting > 0) {
    ask(round_of(Action::end_wait));
  } else {
    std::vector<double> b = b_.values();
    restore_feasibility(problem_, b, tolerance, matrix_.exact());
    unshrink_all(b);
    is_settled_ = true;
  }
  return true;
}

void ShardedGradient::give_up() {
  drain();
  ask(round_of(Action::give_up));
  is_settled_ = has_given_up_ = true;
}

void ShardedGradient::unshrink_all(const std::vector<double>& b) {
  ask(round_to(b, Action::unshrink));
  cycles_since_check_ = moves_since_check_ = 0;
}

Certificate ShardedGradient::certify(double tolerance) {
  drain();
  if (std::isfinite(tolerance) && !has_given_up_) recompute_doubtful(tolerance);
  r_.resize(problem_.size()), error_.resize(problem_.size());
  channel_.query(message_of(Request::serve, round_of(Action::report)));
  for (const std::string& reply : channel_.receive()) {
    const Offer all = read<Offer>(reply);
    for (Index k = 0; k < length(all.variables); ++k)
      r_[all.variables[k]] = all.r[k], error_[all.variables[k]] = all.error[k];
  }
  return {problem_, b_.values(), r_, error_, matrix_.exact()};
}

void ShardedGradient::finish(Solution& solution) {
  solution.b = b_.values();
  solution.gradient = std::move(r_);
  solution.error = std::move(error_);
}

bool ShardedGradient::refine(double violation) {
  if (!matrix_.is_f32() || !(violation < std::exchange(refined_at_, violation) / 2)) return use_f64();
  recompute_doubtful(violation);
  return true;
}

void ShardedGradient::recompute_doubtful(double scale) {
  drain();
  for (const Action action : {Action::refine, Action::refine_rest}) {
    Round round = round_of(action);
    round.orders.scale = scale;
    if (action == Action::refine_rest) round.orders.ranges = census_.narrowest;
    ask(std::move(round));
  }
}

bool ShardedGradient::use_f64() {
  if (!matrix_.is_f32()) return false;
  matrix_.use_f64();
  ask(round_of(Action::keep));
  return true;
}

double ShardedGradient::cycles_to_f64() const {
  return matrix_.is_f32() ? traits_.cycles * problem_.size() * b_.support_size() : 0;
}

// The variables that lag are costed at the mean time of a kernel value so far.
double ShardedGradient::seconds_to_finish() const {
  const double values = 1.0 * (problem_.size() - census_.active) * std::min(b_.support_size(), moves_since_check_);
  return (monitor_.seconds_used() - started_) * std::min(1.0, values / (values_computed() - values_before_ + 1));
}

}  // namespace widemargin::cluster
