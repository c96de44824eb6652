#include "solver/selection.h"

#include <iterator>

#include "parallel/algorithms.h"
#include "solver/neighbourhoods.h"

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
      base_(base_of(problem, matrix, tuning_)) {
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

Selection::Layout Selection::layout_for(Method method) const {
  const bool fits = free_count_ + base_ <= single_size(method);
  const bool is_costly = method == Method::newton && free_count_ > 2 * tuning_.newton_part_size;
  if (is_local_ && (is_costly || !fits)) return Layout::partitioned;
  return fits ? Layout::all_free : Layout::some_free;
}

Index Selection::round_size(Method method) const {
  if (layout_for(method) != Layout::partitioned) return single_size(method);
  return base_ + (1 + tuning_.violators_per_free) * free_count_;
}

void Selection::ask(Method method, Index active, Request& request) {
  method_ = method;
  const bool was_several = layout_ == Layout::partitioned;
  layout_ = layout_for(method);
  size_ = round_size(method);
  if (tuning_.x[5] > 0 && was_several && layout_ == Layout::partitioned && request.seed % Index(tuning_.x[5]) == 0) layout_ = Layout::some_free, size_ = single_size(method);
  seed_ = request.seed;

  std::vector<Index> free;
  for (const Candidate& candidate : candidates_) {
    if (is_free(candidate.variable)) free.push_back(candidate.variable);
  }
  if (length(free) < free_count_ && (layout_ != Layout::some_free || candidates_.empty())) {
    free = indices_where(problem_.size(), matrix_.pool(), [&](Index v) { return is_free(v); });
  }
  std::set_union(free.begin(), free.end(), request.variables.begin(), request.variables.end(),
                 std::back_inserter(request.wanted));
  const Index kept = std::min<Index>(length(free), layout_ == Layout::some_free ? tuning_.free_share * size_ : size_);
  // Among a few active variables one end may run short, and the other must then make up for it.
  const Index room = size_ - kept;
  request.worst = std::max<Index>(active <= 4 * size_ ? room : ceil_div(room, 2), 1);
}

void Selection::choose(const Reply& reply, double least_violation, std::vector<Subproblem>& sets) {
  gather_candidates(reply);
  std::vector<Index> rows(candidates_.size());
  for (Index k = 0; k < length(rows); ++k) rows[k] = problem_.rows[candidates_[k].variable];
  shards_.fetch(rows);
  if (layout_ == Layout::partitioned) {
    pose_parts(reply.ranges, least_violation, sets);
  } else {
    sets.resize(1);
    pose(first_indices(length(candidates_)), sets[0]);
    sets[0].has_all_active = reply.active <= size_;
  }
  judge_locality();
}

void Selection::gather_candidates(const Reply& reply) {
  const bool takes_all = reply.active <= size_;
  Index wanted_free = 0;
  for (const Reply::Group& group : reply.groups) {
    for (const Candidate& candidate : group.wanted) wanted_free += is_free(candidate.variable);
  }
  // If the free variables do not all fit, an even sample of the last round's stays. The others must compete.
  const Index most_kept = layout_ == Layout::some_free && !takes_all ? tuning_.free_share * size_ : wanted_free;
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
  const Index room = size_ - kept_count;
  for (const int g : {0, 1}) {
    const Index share = takes_all ? 2 * size_ : !is_violated(g) ? 0 : is_violated(1 - g) ? room / 2 : room;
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

// The kernel is local if each free variable's nearest ones, as many as a part has, stand well apart from the others. In
// many dimensions they do not. A sample tells, whenever the free variables have grown or shrunk by a quarter.
void Selection::judge_locality() {
  constexpr Index kSample = 64;
  const bool is_due = 4 * std::abs(free_count_ - judged_at_) > judged_at_ && free_count_ > tuning_.part_size / 2;
  const bool may_matter = free_count_ + base_ > std::min<double>(cap_, 2 * tuning_.newton_part_size) / 2;
  if (!is_due || !may_matter || !matrix_.kernel().is_radial()) return;
  std::vector<Index> free;
  for (const Candidate& candidate : candidates_) {
    if (is_free(candidate.variable)) free.push_back(problem_.rows[candidate.variable]);
  }
  if (length(free) < kSample) return;
  shuffle(free.data(), length(free), seed_);
  const std::vector<double> K = matrix_.exact_block(Indices(free).slice(0, kSample));
  const Index near_count = std::clamp<Index>(kSample * tuning_.part_size / free_count_, 1, kSample / 2);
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

void Selection::pose_parts(const Ranges& ranges, double least_violation, std::vector<Subproblem>& sets) {
  ThreadPool& pool = matrix_.pool();
  const Index count = length(candidates_);
  std::vector<Index> rows(count);
  std::vector<double> excess(count);
  Index highest = 0, lowest = 0;  // the worst violating pair
  const int worst_group = ranges[1].violation() > ranges[0].violation();
  Level means[2];
  for (const auto& [v, r, error, key] : candidates_) {
    means[problem_.group_of(v)].see(is_free(v), r + box_of(problem_, v).up(b_[v]));
  }
  const double levels[2] = {means[0].value(ranges[0]), means[1].value(ranges[1])};
  Range seen;
  for (Index k = 0; k < count; ++k) {
    const Index v = candidates_[k].variable;
    rows[k] = problem_.rows[v];
    const Box box = box_of(problem_, v);
    const double up = candidates_[k].r + box.up(b_[v]), down = candidates_[k].r + box.down(b_[v]);
    const double level = levels[problem_.group_of(v)];
    excess[k] = std::max(up - level, level - down);
    if (problem_.group_of(v) != worst_group) continue;
    if (up > seen.max_up) highest = k;
    if (down < seen.min_down) lowest = k;
    seen.see(up, down);
  }
  const Index size = method_ == Method::newton ? tuning_.newton_part_size : tuning_.part_size;
  const Neighbourhoods task{rows, excess, std::min(size, matrix_.max_block_size()) - 2, std::min<Index>(most_sets_, tuning_.x[3]),
                            least_violation / 2, seed_};
  std::vector<std::vector<Index>> members = task.find(matrix_);

  if (tuning_.x[4] > 0 && members.size() > 2) {
    std::vector<std::pair<double, Index>> by_level;
    for (Index p = 0; p < length(members); ++p) {
      Level mean;
      for (const Index k : members[p]) { const Index v = candidates_[k].variable; mean.see(is_free(v), candidates_[k].r + box_of(problem_, v).up(b_[v])); }
      by_level.emplace_back(mean.value(ranges[0]), p);
    }
    std::sort(by_level.begin(), by_level.end());
    for (Index a = 0, z = length(by_level) - 1; a < z; ++a, --z) {
      Index p = std::min(by_level[a].second, by_level[z].second), q = std::max(by_level[a].second, by_level[z].second);
      append(members[q], members[p]);
      members[q].clear();
      std::sort(members[p].begin(), members[p].end());
    }
  }
  sets.resize(members.size());
  pool.run(length(sets), 50.0 * size * length(sets), [&](Index p, int) {
    std::vector<Index>& own = members[p];
    for (const Index k : {highest, lowest}) {
      const auto place = std::lower_bound(own.begin(), own.end(), k);
      const bool is_member = place != own.end() && *place == k;
      if (p == 0 && !is_member) own.insert(place, k);
      if (p > 0 && is_member) own.erase(place);
    }
    pose(own, sets[p]);
    sets[p].has_all_active = false;
    sets[p].initial_violation = violation_of(sets[p].ranges());
  });
  sets.erase(std::remove_if(sets.begin(), sets.end(), [](const Subproblem& set) { return set.size() == 0; }), sets.end());
}

// Like a trust region, the limit halves while the sets undo much of one another's gain, and doubles while they do not.
void Selection::note_efficiency(Index sets, double share) {
  if (layout_ != Layout::partitioned) return;
  if (share < tuning_.least_efficiency) {
    most_sets_ = ceil_div(sets, 2);
  } else if (share > tuning_.ample_efficiency && sets == most_sets_) {
    most_sets_ *= 2;
  }
}

}  // namespace widemargin
