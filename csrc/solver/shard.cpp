#include "solver/shard.h"

#include "simd/dispatch.h"

namespace widemargin {
namespace {

// All the shards together sample about this many slopes of each group, which gives shares to within about 2%.
constexpr Index kSampleSize = 512;
// Keys that differ by less than this share of the violation count as equal.
constexpr double kTie = 0x1p-24;

// In [0, 1). The golden-ratio sequence spreads a choice evenly over the rows, however they were sorted.
double draw(Index variable, std::uint32_t seed) {
  return 0x1p-31 * static_cast<std::int32_t>((static_cast<std::uint32_t>(variable) * 2654435769u + seed) >> 1);
}

}  // namespace

Shard::Shard(const Problem& problem, Indices own_rows, const Coefficients& b, const ShardBounds& bounds, Index shards)
    : problem_(problem), own_rows_(own_rows), b_(b), bounds_(bounds), sample_size_(ceil_div(kSampleSize, shards)) {
  if (!problem.may_share_rows) return;
  std::vector<std::pair<Index, Index>> rows_and_places;
  for_each_variable([&](Index v) { rows_and_places.emplace_back(own_rows[v], place_of(v)); });
  std::stable_sort(rows_and_places.begin(), rows_and_places.end());
  row_at_.resize(size());
  for (const auto& [row, place] : rows_and_places) {
    if (distinct_rows_.empty() || distinct_rows_.back() != row) distinct_rows_.push_back(row);
    row_at_[place] = length(distinct_rows_) - 1;
  }
}

// Among the shard's own variables.
Index Shard::place_of(Index v) const {
  return v < problem_.split ? v - bounds_.first[0] : v - bounds_.last[1] + size();
}

std::vector<Index> Shard::variables_where(const std::vector<char>& is_chosen) const {
  std::vector<Index> found = indices_where(size(), [&](Index place) { return is_chosen[place]; });
  const Index in_first = bounds_.last[0] - bounds_.first[0];
  for (Index& place : found) place += place < in_first ? bounds_.first[0] : bounds_.first[1] - in_first;
  return found;
}

// A subset of the variables gives a subsequence of the rows, so cached kernel rows survive shrinking.
Targets Shard::targets_of(Indices variables) const {
  if (row_at_.empty() || variables.empty()) return {gather(own_rows_.begin(), variables), {}};
  constexpr Index kUnused = -1;
  std::vector<Index> place_of_row(distinct_rows_.size(), kUnused);
  for (const Index v : variables) place_of_row[row_at_[place_of(v)]] = 0;
  const std::vector<Index> used =
      indices_where(length(distinct_rows_), [&](Index k) { return place_of_row[k] != kUnused; });
  for (Index t = 0; t < length(used); ++t) place_of_row[used[t]] = t;
  Targets targets{gather(distinct_rows_.data(), used), std::vector<Index>(variables.size())};
  for (Index k = 0; k < variables.size(); ++k) targets.places[k] = place_of_row[row_at_[place_of(variables[k])]];
  return targets;
}

void Shard::shrink(const Request& request, double slack, LazyGradient& lazy, Index mark) {
  enum Fate : char { kShrunk, kContender, kStays };
  std::vector<char> fates(active.size());
  for (const int g : {0, 1}) {
    const Contenders contenders(request.ranges, g, slack);
    for (Index a = active.first_of(g); a < active.end_of(g); ++a) {
      const bool is_contender = contenders.include(active.r[a] + active.up[a], active.r[a] + active.down[a]);
      fates[a] = active.is_free(a) ? kStays : is_contender ? kContender : kShrunk;
    }
  }
  for (const Index a : active.positions_of(request.variables)) fates[a] = kStays;
  const bool rotates = request.action == Action::rotate;
  if (rotates) {
    // They queue in an order that ignores how the rows were sorted.
    std::vector<Index> leaving = indices_where(active.size(), [&](Index a) { return fates[a] == kContender; });
    shuffle(leaving.data(), length(leaving), request.seed);
    for (const Index a : leaving) queue_.push_back(active.variables[a]);
    batch_sizes_.push_back(length(leaving));
  }
  const Fate least_kept = rotates ? kStays : kContender;
  for (const Index a : indices_where(active.size(), [&](Index at) { return fates[at] < least_kept; })) {
    lazy.set(active.variables[a], active.r[a], active.error[a], mark);
  }
  active.keep(indices_where(active.size(), [&](Index a) { return fates[a] >= least_kept; }));
}

std::vector<Index> Shard::enlarged(const Request& request, const LazyGradient& lazy) {
  const Action action = request.action;
  if (action == Action::use_f64) return active.variables;
  std::vector<char> is_chosen(size(), action == Action::add_all || action == Action::give_up);
  if (action == Action::add_slice) {
    for_each_variable([&](Index v) { is_chosen[place_of(v)] = Index(scramble(v) % request.slices) == request.slice; });
  }
  if (action == Action::add_near) {
    const double levels[2] = {request.ranges[0].midpoint(), request.ranges[1].midpoint()};
    for_each_variable([&](Index v) {
      const Box box = box_of(problem_, v);
      const double excess = lazy.r[v] - levels[problem_.group_of(v)];
      const double slack = std::min(-excess - box.up(b_[v]), excess + box.down(b_[v]));
      is_chosen[place_of(v)] = !(slack > request.reach) | (lazy.marks[v] == Coefficients::kOrigin);
    });
  }
  for (const Index v : active.variables) is_chosen[place_of(v)] = true;
  const Index leaving = leave_queue(action == Action::rotate ? request.batches : length(batch_sizes_));
  for (Index k = 0; k < leaving; ++k) is_chosen[place_of(queue_[k])] = true;
  queue_.erase(queue_.begin(), queue_.begin() + leaving);
  return variables_where(is_chosen);
}

// Strikes off the oldest batches, and returns how many variables they had.
Index Shard::leave_queue(double batches) {
  const Index whole = batches;
  const Index count = std::accumulate(batch_sizes_.begin(), batch_sizes_.begin() + whole, Index{0});
  batch_sizes_.erase(batch_sizes_.begin(), batch_sizes_.begin() + whole);
  if (whole == batches) return count;
  const Index more = std::ceil((batches - whole) * batch_sizes_[0]);
  batch_sizes_[0] -= more;
  return count + more;
}

// The first pass trusts the extremes as they stand, and keeps clear of them. The second does not, but seldom has
// anything left to do.
std::vector<Index> Shard::to_recompute(const Request& request) {
  if (request.action == Action::recompute_all) {
    return indices_where(active.size(), [&](Index a) { return active.error[a] < kInfinity; });
  }
  const bool is_first = request.action == Action::recompute_doubtful;
  if (is_first) is_recomputed_.assign(active.size(), false);
  const double clearance = is_first ? 2 * request.scale : 0;
  const std::vector<Index> positions = indices_where(active.size(), [&](Index a) {
    return !is_recomputed_[a] & active.is_doubtful(a, request.ranges, clearance, request.scale);
  });
  for (const Index a : positions) is_recomputed_[a] = true;
  return positions;
}

// Until the reply ends, the kept variables have the offsets of ones that cannot move, so no scan finds them.
void Shard::begin_reply(const Request& request, Index bucket) {
  reply.ranges = {};
  reply.narrowest = request.action == Action::recompute_doubtful ? active.narrowest_ranges() : Ranges();
  reply.active = active.size();
  reply.batch_sizes = batch_sizes_;
  for (const int g : {0, 1}) {
    reply.groups[g].kept.clear();
    reply.groups[g].moved_r.clear();
    sample_slopes(g, request.seed);
  }
  for (const Index a : active.positions_of(request.worst > 0 ? Indices(request.variables) : Indices())) {
    reply.groups[a >= active.split].moved_r.push_back(active.r[a]);
  }
  kept_ = active.positions_of(request.kept);
  for (const Index a : kept_) {
    const int g = a >= active.split;
    reply.groups[g].kept.push_back({active.variables[a], active.r[a], active.error[a], 0});
    reply.ranges[g].see(active.r[a] + active.up[a], active.r[a] + active.down[a]);
    active.up[a] = -kInfinity;
    active.down[a] = kInfinity;
  }
  for (const int g : {0, 1}) {
    const Index first = active.first_of(g), count = active.end_of(g) - first;
    const Index buckets = round_up(ceil_div(count, bucket), kPad);
    highs[g].assign(buckets, -kInfinity);
    lows[g].assign(buckets, -kInfinity);
    if (count > 0) {
      loops<double>().fold_slopes(&active.r[first], &active.up[first], &active.down[first], count, buckets,
                                  highs[g].data(), lows[g].data());
    }
    Range others;
    for (Index k = 0; k < buckets; ++k) others.see(highs[g][k], -lows[g][k]);
    reply.ranges[g].see(others);
  }
}

void Shard::sample_slopes(int group, std::uint64_t seed) {
  const Index first = active.first_of(group), end = active.end_of(group);
  const Index stride = ceil_div(end - first, sample_size_) | 1;  // odd, since rows often alternate
  std::vector<SampledSlopes>& sample = reply.groups[group].sample;
  sample.clear();
  for (Index a = first + scramble(seed + bounds_.first[group]) % stride; a < end; a += stride) {
    sample.push_back({active.r[a] + active.up[a], active.r[a] + active.down[a], static_cast<double>(stride)});
  }
}

void Shard::end_reply(const Request& request, const Thresholds& thresholds) {
  for (const int g : {0, 1}) {
    reply.groups[g].to_raise = list_worst(request, g, 1, thresholds[g].max_up);
    reply.groups[g].to_lower = list_worst(request, g, -1, -thresholds[g].min_down);
  }
  for (const Index a : kept_) active.set_offsets(a, problem_, b_);
}

// A key is sign * (r + offset), plus a random part of a tie. Those of the worst reach `least`.
std::vector<Candidate> Shard::list_worst(const Request& request, int group, double sign, double least) {
  const Index first = active.first_of(group), end = active.end_of(group);
  if (request.worst == 0 || first == end) return {};
  const double violation = violation_of(request.ranges), tie = std::isfinite(violation) ? kTie * violation : 0;
  const double* const offsets = sign > 0 ? active.up.data() : active.down.data();
  const std::uint32_t seed = scramble(request.seed);
  const Buffer<Index> found(end - first + kPad);
  least = std::max(least - tie, std::numeric_limits<double>::lowest());
  std::vector<Candidate> worst(
      loops<double>().at_least(active.r.data(), offsets, sign, least, first, end, found.data()));
  for (Index k = 0; k < length(worst); ++k) {
    const Index a = found[k], v = active.variables[a];
    worst[k] = {v, active.r[a], active.error[a], sign * (active.r[a] + offsets[a]) + tie * draw(v, seed)};
  }
  keep_greatest(request.worst, worst);
  return worst;
}

}  // namespace widemargin
