#include "solver/selection.h"

#include <iterator>

#include "parallel/algorithms.h"

namespace widemargin {
namespace {

bool reads_rows(const KernelMatrix& matrix) { return matrix.is_cached() || matrix.kernel().is_stored(); }

double cap_of(const Problem& problem, const KernelMatrix& matrix, const Tuning& tuning) {
  if (reads_rows(matrix)) return kInfinity;
  if (matrix.kernel().tree()) return tuning.pruned_cap;
  const double cap = tuning.cap_factor * std::sqrt(problem.size() * matrix.kernel().cycles());
  return std::clamp(cap, tuning.least_cap, tuning.greatest_cap);
}

double base_of(const Problem& problem, const KernelMatrix& matrix, const Tuning& tuning) {
  if (!reads_rows(matrix)) return std::min(tuning.base, cap_of(problem, matrix, tuning) / 3);
  return std::clamp(tuning.cached_base_share * problem.size(), tuning.least_cached_base, tuning.greatest_cached_base);
}

std::vector<Candidate> joined(const std::vector<Candidate>& a, const std::vector<Candidate>& b) {
  std::vector<Candidate> both;
  both.reserve(a.size() + b.size());
  std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(both),
                 [](const Candidate& x, const Candidate& y) { return x.variable < y.variable; });
  return both;
}

}  // namespace

Selection::Selection(const Problem& problem, const std::vector<double>& b, KernelMatrix& matrix, Shards& shards)
    : problem_(problem),
      b_(b),
      matrix_(matrix),
      shards_(shards),
      cap_(cap_of(problem, matrix, tuning_)),
      base_(base_of(problem, matrix, tuning_)),
 most_neighbourhoods_(tuning_.least_efficiency > 1 ? 1 : kMostNeighbourhoods) {
  free_count_ = length(indices_where(problem.size(), matrix.pool(), [&](Index v) { return is_free(v); }));
}

void Selection::note_change(Index v, double value) { free_count_ += box_of(problem_, v).is_free(value) - is_free(v); }

// The free variables, and violators: `base_` of them, and one more for every two that are free.
Index Selection::single_size(Method method) const {
  const double free = free_count_, size = free + std::min(free / 2, tuning_.max_extra) + base_;
  // Free variables that go by parts take many more steps, so the cap gives way while they nearly fit.
  const bool may_stretch = free + base_ <= tuning_.greatest_cap && !matrix_.kernel().tree();
  const double cap = method == Method::newton ? size : may_stretch ? std::max(cap_, free + base_ + kPad) : cap_;
  return std::min(round_up(std::min(size, cap), kPad), matrix_.max_block_size());
}

Index Selection::neighbourhood_size(Method method) const {
  const bool is_cheap = method == Method::pair_steps && matrix_.kernel().tree();
  return std::min<Index>(is_cheap ? cap_ : tuning_.neighbourhood, matrix_.max_block_size());
}

Selection::Plan Selection::plan_for(Method method) const {
  const Index size = single_size(method);
  const bool fits = free_count_ + base_ <= size;
  const bool is_costly = method == Method::newton && free_count_ > 2 * tuning_.neighbourhood;
  if (!is_local_ || (fits && !is_costly)) return {fits ? Layout::all_free : Layout::some_free, size};
  // Each neighbourhood keeps its own sum, so several leave their levels apart, and violators along their edges. One set
  // of the worst from everywhere then mends both, as the coarse level of a Schwarz method does.
  if (last_neighbourhoods_ > 1 && method == Method::pair_steps) return {Layout::some_free, neighbourhood_size(method)};
  return {Layout::neighbourhoods, static_cast<Index>(base_ + (1 + tuning_.violators_per_free) * free_count_)};
}

void Selection::ask(Method method, Index active, Request& request) {
  method_ = method;
  plan_ = plan_for(method);
  seed_ = request.seed;
  const bool wants_all = plan_.layout != Layout::some_free;
  std::vector<Index> free;
  // After several sets, only those that have moved are likely to be among the worst.
  if (wants_all || last_neighbourhoods_ <= 1) {
    free = indices_where(length(candidates_), [&](Index k) { return is_free(candidates_[k].variable); });
    for (Index& k : free) k = candidates_[k].variable;
  }
  if (length(free) < free_count_ && (wants_all || candidates_.empty())) {
    free = indices_where(problem_.size(), matrix_.pool(), [&](Index v) { return is_free(v); });
  }
  request.wanted.reserve(free.size() + request.variables.size());
  std::set_union(free.begin(), free.end(), request.variables.begin(), request.variables.end(),
                 std::back_inserter(request.wanted));
  const Index room = plan_.size - std::min<Index>(length(free), wants_all ? plan_.size : tuning_.free_share * plan_.size);
  // Among a few active variables one end may run short, and the other must then make up for it.
  const bool may_run_short = active <= 4 * plan_.size && plan_.layout != Layout::neighbourhoods;
  request.worst = std::max<Index>(may_run_short ? room : ceil_div(room, 2), 1);
}

void Selection::choose(const Reply& reply, double least_violation, std::vector<Subproblem>& sets) {
  gather_candidates(reply);
  std::vector<Index> rows(candidates_.size());
  for (Index k = 0; k < length(rows); ++k) rows[k] = problem_.rows[candidates_[k].variable];
  shards_.fetch(rows);
  if (plan_.layout == Layout::neighbourhoods) {
    pose_neighbourhoods(rows, reply.ranges, least_violation, sets);
    last_neighbourhoods_ = length(sets);
  } else {
    sets.resize(1);
    pose(first_indices(length(candidates_)), sets[0]);
    sets[0].kind = reply.active <= plan_.size ? Subproblem::Kind::all_active : Subproblem::Kind::worst;
    last_neighbourhoods_ = 0;
  }
  judge_locality();
}

void Selection::gather_candidates(const Reply& reply) {
  const bool takes_all = reply.active <= plan_.size;
  Index wanted_free = 0;
  for (const Reply::Group& group : reply.groups) {
    for (const Candidate& candidate : group.wanted) wanted_free += is_free(candidate.variable);
  }
  // If the free variables do not all fit, an even sample of the last round's stays. The others must compete.
  const Index most_kept = plan_.layout == Layout::some_free && !takes_all ? tuning_.free_share * plan_.size : wanted_free;
  const Index kept_count = std::min(wanted_free, most_kept);
  std::vector<Candidate> kept[2], others[2];
  Index credit = scramble(seed_) % std::max<Index>(wanted_free, 1);
  for (const int g : {0, 1}) {
    for (const Candidate& candidate : reply.groups[g].wanted) {
      credit += is_free(candidate.variable) * kept_count;
      const bool stays = credit >= wanted_free && wanted_free > 0;
      credit -= stays * wanted_free;
      std::vector<Candidate>& list = stays ? kept[g] : others[g];
      list.push_back(candidate);
    }
  }
  candidates_.clear();
  const auto is_violated = [&](int g) { return reply.ranges[g].violation() > 0; };
  const Index room = plan_.size - kept_count;
  for (const int g : {0, 1}) {
    const Index share = takes_all ? 2 * plan_.size : !is_violated(g) ? 0 : is_violated(1 - g) ? room / 2 : room;
    append(joined(kept[g], worst_of(reply.groups[g], others[g], share)), candidates_);
  }
}

// Half of `count` from each end, or more from one if the other has too few.
std::vector<Candidate> Selection::worst_of(const Reply::Group& group, const std::vector<Candidate>& others,
                                           Index count) const {
  std::vector<Candidate> to_raise, to_lower;
  for (const auto& [v, r, error, key] : others) {
    const Box box = box_of(problem_, v);
    if (r + box.up(b_[v]) > -kInfinity) to_raise.push_back({v, r, error, r + box.up(b_[v])});
    if (r + box.down(b_[v]) < kInfinity) to_lower.push_back({v, r, error, -(r + box.down(b_[v]))});
  }
  to_raise = joined(to_raise, group.to_raise);
  to_lower = joined(to_lower, group.to_lower);
  keep_greatest(std::max(count / 2, count - length(to_lower)), to_raise);
  keep_greatest(count - length(to_raise), to_lower);
  return joined(to_raise, to_lower);
}

// The kernel is local if each free variable's nearest ones, as many as fill half a neighbourhood, stand well apart from the others. In
// many dimensions they do not. A sample tells, whenever the free variables have grown or shrunk by a quarter.
void Selection::judge_locality() {
  constexpr Index kSample = 64;
  const Index size = neighbourhood_size(Method::pair_steps);
  const bool is_due = 2 * free_count_ > size && 4 * std::abs(free_count_ - judged_at_) > judged_at_;
  if (!is_due || !matrix_.kernel().is_radial()) return;
  std::vector<Index> free;
  for (const Candidate& candidate : candidates_) {
    if (is_free(candidate.variable)) free.push_back(problem_.rows[candidate.variable]);
  }
  if (length(free) < kSample) return;
  shuffle(free.data(), length(free), seed_);
  const std::vector<double> K = matrix_.exact_block(Indices(free).slice(0, kSample));
  const Index near_count = std::clamp<Index>(kSample * size / (2 * free_count_), 1, kSample / 2);
  double near = 0, far = 0;
  for (Index i = 0; i < kSample; ++i) {
    std::vector<double> row(&K[i * kSample], &K[i * kSample] + kSample);
    row.erase(row.begin() + i);
    nth_greatest(near_count, row);
    near += std::accumulate(row.begin(), row.begin() + near_count, 0.0) / near_count;
    far += std::accumulate(row.begin() + near_count, row.end(), 0.0) / (length(row) - near_count);
  }
  is_local_ = tuning_.locality > 0 && far <= tuning_.locality * near;
  judged_at_ = free_count_;
}

void Selection::pose(Indices positions, Subproblem& set) const {
  const auto is_in_first = [&](Index position) { return candidates_[position].variable < problem_.split; };
  const Index in_first = std::partition_point(positions.begin(), positions.end(), is_in_first) - positions.begin();
  set.assign(positions.size(), in_first, [&](Index k, Index i) {
    const Candidate& candidate = candidates_[positions[k]];
    const Index v = candidate.variable;
    set.set(i, problem_.rows[v], positions[k], box_of(problem_, v), b_[v], candidate.r, candidate.error);
  });
}

void Selection::pose_neighbourhoods(Indices rows, const Ranges& ranges, double least_violation,
                                    std::vector<Subproblem>& sets) {
  ThreadPool& pool = matrix_.pool();
  const Index count = length(candidates_);
  const Buffer<double> up(count), down(count), excess(count);
  constexpr Index kCandidatesPerTask = 1024;
  pool.run_ranges(count, kCandidatesPerTask, 20.0 * count, [&](Index first, Index last, int) {
    for (Index k = first; k < last; ++k) {
      const Index v = candidates_[k].variable;
      up[k] = candidates_[k].r + box_of(problem_, v).up(b_[v]);
      down[k] = candidates_[k].r + box_of(problem_, v).down(b_[v]);
    }
  });
  const auto is_in_first = [&](const Candidate& candidate) { return candidate.variable < problem_.split; };
  const Index split = std::partition_point(candidates_.begin(), candidates_.end(), is_in_first) - candidates_.begin();
  const Index starts[] = {0, split, count};
  for (const int g : {0, 1}) {
    Level mean;
    for (Index k = starts[g]; k < starts[g + 1]; ++k) mean.see(up[k] == down[k], up[k]);
    const double level = mean.value(ranges[g]);
    for (Index k = starts[g]; k < starts[g + 1]; ++k) excess[k] = std::max(up[k] - level, level - down[k]);
  }
  const int g = ranges[1].violation() > ranges[0].violation();
  const Index worst_pair[] = {std::max_element(up.data() + starts[g], up.data() + starts[g + 1]) - up.data(),
                              std::min_element(down.data() + starts[g], down.data() + starts[g + 1]) - down.data()};

  // The first set gets the worst violating pair, so that the round is sure to gain.
  const Index size = neighbourhood_size(method_) - 2;
  const Neighbourhoods wanted{rows, {excess.data(), count}, size, most_neighbourhoods_, least_violation / 2, seed_};
  std::vector<std::vector<Index>> members = wanted.find(matrix_);
  for (const Index k : worst_pair) {
    for (std::vector<Index>& own : members) {
      const auto place = std::lower_bound(own.begin(), own.end(), k);
      if (place != own.end() && *place == k) own.erase(place);
    }
    members[0].insert(std::lower_bound(members[0].begin(), members[0].end(), k), k);
  }
  members.erase(std::remove(members.begin(), members.end(), std::vector<Index>()), members.end());
  sets.resize(members.size());
  pool.run(length(sets), 50.0 * size * length(sets), [&](Index s, int) {
    pose(members[s], sets[s]);
    sets[s].kind = Subproblem::Kind::neighbourhood;
  });
}

// Like a trust region, the limit halves while the sets undo much of one another's gain, and doubles while they do not.
void Selection::note_efficiency(double share) {
  if (last_neighbourhoods_ == 0) return;
  if (share < tuning_.least_efficiency) {
    most_neighbourhoods_ = ceil_div(last_neighbourhoods_, 2);
  } else if (share > tuning_.ample_efficiency && last_neighbourhoods_ == most_neighbourhoods_) {
    most_neighbourhoods_ = std::min(2 * most_neighbourhoods_, kMostNeighbourhoods);
  }
}

}  // namespace widemargin
