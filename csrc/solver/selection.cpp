#include "solver/selection.h"

#include <iterator>

#include "parallel/algorithms.h"

namespace widemargin {
namespace {

bool reads_rows(const KernelMatrix& matrix) { return matrix.is_cached() || matrix.kernel().is_stored(); }

// Deals [0, count) to sets of at most `size`, in runs.
std::vector<std::vector<Index>> scatter(Index count, Index size, Index run) {
  const Index sets = ceil_div(count, size);
  const Index runs = sets * std::max<Index>(count / sets / run, 1);
  std::vector<std::vector<Index>> members(sets);
  for (Index k = 0; k < count; ++k) members[k * runs / count % sets].push_back(k);
  return members;
}

void append_union(const std::vector<Candidate>& a, const std::vector<Candidate>& b, std::vector<Candidate>& out) {
  out.reserve(out.size() + a.size() + b.size());
  std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(out),
                 [](const Candidate& x, const Candidate& y) { return x.variable < y.variable; });
}

}  // namespace

Selection::Selection(const Problem& problem, const std::vector<double>& b, KernelMatrix& matrix, Shards& shards)
    : problem_(problem), b_(b), matrix_(matrix), shards_(shards) {
  free_ = indices_where(problem.size(), matrix.pool(), [&](Index v) { return is_free(v); });
}

void Selection::note_change(Indices variables) {
  if (variables.empty()) return;
  moved_free_ = gather(variables.begin(),
                       indices_where(variables.size(), matrix_.pool(), [&](Index k) { return is_free(variables[k]); }));
  std::vector<Index> unmoved(free_.size());
  const auto end = std::set_difference(free_.begin(), free_.end(), variables.begin(), variables.end(), unmoved.begin());
  free_.resize(end - unmoved.begin() + moved_free_.size());
  std::merge(unmoved.begin(), end, moved_free_.begin(), moved_free_.end(), free_.begin());
}

double Selection::cap() const {
  if (reads_rows(matrix_)) return kInfinity;
  if (matrix_.kernel().tree()) return tuning_.pruned_cap;
  const double balanced = tuning_.cap_factor * std::sqrt(problem_.size() * matrix_.kernel().cycles());
  return std::clamp(balanced, tuning_.least_cap, tuning_.greatest_cap);
}

double Selection::base() const {
  // A value of a block costs far more than one of a linear kernel's product, as it does beside a cached one.
  const LinearRows* const linear = matrix_.kernel().linear_rows();
  const bool has_cheap_products = reads_rows(matrix_) || (linear && linear->row_cycles() >= tuning_.costly_linear_row);
  if (!has_cheap_products) return std::min(tuning_.base, cap() / 3);
  const double share = tuning_.cached_base_share * problem_.size();
  return std::clamp(share, tuning_.least_cached_base, tuning_.greatest_cached_base);
}

// The free variables, and violators: `base()` of them, and one more for every two that are free.
Index Selection::single_size(Method method, const BoundedCounts& counts) const {
  const double free = free_count();
  const double for_waiting = std::min(tuning_.waiting_share * counts.waiting, cap());
  const double size = std::max(free + std::min(free / 2, tuning_.max_extra) + base(), for_waiting);
  // Free variables that go by parts take many more steps, so the cap gives way while they nearly fit.
  const bool may_stretch = free + base() <= tuning_.greatest_cap && !matrix_.kernel().tree();
  const double most = may_stretch ? std::max(cap(), free + base() + kPad) : cap();
  return std::min(round_up(method == Method::newton ? size : std::min(size, most), kPad), matrix_.max_block_size());
}

Index Selection::neighbourhood_size(Method method) const {
  const bool is_cheap = method == Method::pair_steps && matrix_.kernel().tree();
  return std::min<Index>(is_cheap ? cap() : tuning_.neighbourhood, matrix_.max_block_size());
}

// The first set gets the worst violating pair as well, so that the round is sure to gain.
Index Selection::size_of_several(Method method) const { return neighbourhood_size(method) - 2; }

// Steps on the whole problem are longer than those on a set of this size. So they are for one attempt, which ends most
// easy problems, and for problems that such a set would half fill anyway.
bool Selection::takes_whole(Method method, Index size) const {
  if (!may_be_whole_ || method != Method::pair_steps || !matrix_.has_room_for_all_rows()) return false;
  return (is_support_dense_ || matrix_.has_rows_at_hand()) && (!has_tried_whole_ || 2 * size >= problem_.size());
}

void Selection::note_solution(const Subproblem& set) {
  const auto support_of = [&](const std::vector<double>& b) {
    return set.size() - std::count(b.begin(), b.end(), 0.0);
  };
  has_tried_whole_ |= plan_.layout == Layout::whole;
  if (support_of(set.initial_b) == 0) is_support_dense_ = support_of(set.b) > tuning_.whole_support * set.size();
}

Selection::Plan Selection::plan_for(Method method, const BoundedCounts& counts) const {
  const Index size = single_size(method, counts);
  if (takes_whole(method, size)) return {Layout::whole, problem_.size()};
  const bool fits = std::min<double>(free_count() + base(), problem_.size()) <= size;
  // Where kernel values are worth caching, pair steps on a long set cost little beside them.
  const bool is_costly = method == Method::newton ? free_count() > 2 * tuning_.neighbourhood
                                                  : free_count() > tuning_.neighbourhood && !matrix_.is_cached();
  if (!is_local_ || (fits && !is_costly)) return {fits ? Layout::all_free : Layout::some_free, size};
  // Each neighbourhood keeps its own sum, so several leave their levels apart, and violators along their edges. Sets
  // that are each scattered over all the worst then mend both, as the coarse level of a Schwarz method does.
  if (last_layout_ == Layout::neighbourhoods && last_sets_ > 1 && method == Method::pair_steps) {
    const Index each = size_of_several(method);
    const Index sets = ceil_div(tuning_.scattered_per_free * free_count() + 1, each);
    return {Layout::scattered, std::min(sets, most_scattered_) * each};
  }
  // Those that nearly violate may do so once the others have moved.
  const double others = std::min(tuning_.violators_per_free * free_count(), 2 * counts.violators);
  return {Layout::neighbourhoods, static_cast<Index>(free_count() + others + base())};
}

void Selection::ask(Method method, Index active, const BoundedCounts& counts, Request& request) {
  method_ = method;
  plan_ = plan_for(method, counts);
  seed_ = request.seed;
  if (plan_.layout == Layout::whole) {
    request.kept = first_indices(problem_.size());
  } else if (plan_.layout == Layout::some_free || plan_.layout == Layout::scattered) {
    // An even sample of those that have just moved stays, and the others must compete.
    const std::vector<Index>& recent = moved_free_.empty() ? free_ : moved_free_;
    const Index count = std::min<Index>(length(recent), tuning_.free_share * plan_.size);
    const Index offset = scramble(seed_) % std::max<Index>(length(recent), 1);
    for (Index k = 0; k < count; ++k) request.kept.push_back(recent[(k * length(recent) + offset) / count]);
  } else {
    request.kept = free_;
  }
  const Index room = plan_.size - length(request.kept);
  // Among a few active variables one end may run short, and the other must then make up for it.
  const bool may_run_short = active <= (plan_.layout == Layout::neighbourhoods ? 1 : 4) * plan_.size;
  request.worst = std::max<Index>(may_run_short ? room : ceil_div(room, 2), 1);
}

void Selection::choose(Reply& reply, double least_violation, std::vector<Subproblem>& sets) {
  gather_candidates(reply);
  std::vector<Index> rows(candidates_.size());
  for_each_index(length(rows), 8, matrix_.pool(), [&](Index k) { rows[k] = problem_.rows[candidates_[k].variable]; });
  shards_.fetch(rows);
  if (plan_.layout == Layout::neighbourhoods || plan_.layout == Layout::scattered) {
    pose_several(rows, reply.ranges, least_violation, sets);
  } else {
    sets.resize(1);
    pose(first_indices(length(candidates_)), sets[0]);
    sets[0].kind = kind_of_single_set(reply.active);
  }
  last_layout_ = plan_.layout;
  last_sets_ = length(sets);
  if (plan_.layout != Layout::whole) judge_locality();
}

Subproblem::Kind Selection::kind_of_single_set(Index active) const {
  if (plan_.layout == Layout::whole) return has_tried_whole_ ? Subproblem::Kind::whole : Subproblem::Kind::first_whole;
  return active <= plan_.size ? Subproblem::Kind::all_active : Subproblem::Kind::worst;
}

// A violated group's share of the room goes half to each end, or more to one if the other has too few.
void Selection::gather_candidates(Reply& reply) {
  const auto is_violated = [&](int g) { return reply.ranges[g].violation() > 0; };
  const Index room = plan_.size - length(reply.groups[0].kept) - length(reply.groups[1].kept);
  candidates_.clear();
  for (const int g : {0, 1}) {
    Reply::Group& group = reply.groups[g];
    if (reply.active > plan_.size) {
      const Index share = !is_violated(g) ? 0 : is_violated(1 - g) ? room / 2 : room;
      keep_greatest(std::max(share / 2, share - length(group.to_lower)), group.to_raise);
      keep_greatest(share - length(group.to_raise), group.to_lower);
    }
    std::vector<Candidate> worst;
    append_union(group.to_raise, group.to_lower, worst);
    append_union(group.kept, worst, candidates_);
  }
}

// The kernel is local if each free variable's nearest ones, as many as fill half a neighbourhood, stand well apart from
// the others. In many dimensions they do not. A sample tells, whenever the free variables have grown or shrunk by a
// quarter.
void Selection::judge_locality() {
  constexpr Index kSample = 64;
  const Index size = neighbourhood_size(Method::pair_steps);
  const bool is_due = 2 * free_count() > size && 4 * std::abs(free_count() - judged_at_) > judged_at_;
  if (!is_due || !matrix_.kernel().is_radial()) return;
  std::vector<Index> free;
  for (const Candidate& candidate : candidates_) {
    if (is_free(candidate.variable)) free.push_back(problem_.rows[candidate.variable]);
  }
  if (length(free) < kSample) return;
  shuffle(free.data(), length(free), seed_);
  std::vector<double> K(kSample * kSample);
  matrix_.exact_block(Indices(free).slice(0, kSample), K.data());
  const Index near_count = std::clamp<Index>(kSample * size / (2 * free_count()), 1, kSample / 2);
  double near = 0, far = 0;
  for (Index i = 0; i < kSample; ++i) {
    std::vector<double> row(&K[i * kSample], &K[i * kSample] + kSample);
    row.erase(row.begin() + i);
    nth_greatest(near_count, row);
    near += std::accumulate(row.begin(), row.begin() + near_count, 0.0) / near_count;
    far += std::accumulate(row.begin() + near_count, row.end(), 0.0) / (length(row) - near_count);
  }
  is_local_ = tuning_.locality > 0 && far <= tuning_.locality * near;
  judged_at_ = free_count();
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

void Selection::pose_several(Indices rows, const Ranges& ranges, double least_violation,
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

  const Index size = size_of_several(method_);
  const Neighbourhoods wanted{rows, {excess.data(), count}, size, most_neighbourhoods_, least_violation / 2, seed_};
  const bool is_scattered = plan_.layout == Layout::scattered;
  pool.monitor().note("scattered_sets", is_scattered);
  std::vector<std::vector<Index>> members =
      is_scattered ? scatter(count, size, tuning_.scattered_run) : wanted.find(matrix_);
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
    sets[s].kind = is_scattered ? Subproblem::Kind::worst : Subproblem::Kind::neighbourhood;
  });
}

// Like a trust region, the limit halves while the sets undo much of one another's gain, and doubles while they do not.
void Selection::note_efficiency(double share) {
  if (last_layout_ != Layout::neighbourhoods && last_layout_ != Layout::scattered) return;
  Index& most = last_layout_ == Layout::scattered ? most_scattered_ : most_neighbourhoods_;
  if (share < tuning_.least_efficiency) {
    most = ceil_div(last_sets_, 2);
  } else if (share > tuning_.ample_efficiency && last_sets_ == most) {
    most = std::min(2 * most, tuning_.most_sets);
  }
}

}  // namespace widemargin
