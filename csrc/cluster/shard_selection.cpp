#include "cluster/shard_selection.h"

#include <functional>
#include <utility>

namespace widemargin::cluster {
namespace {

constexpr double kSameRow = 1 - 1e-6;  // the nearness of the centre to itself

}  // namespace

// Adds the `most` positions in [first, last) with the greatest finite keys, of those whose state comes before `barred`.
// Returns the least key.
template <class Key>
double ShardSelection::add_greatest(Index first, Index last, Index most, State barred, Key key) {
  if (most <= 0) return kInfinity;
  std::vector<std::pair<double, Index>> found;
  double threshold = -kInfinity;
  const auto trim = [&] {
    std::nth_element(found.begin(), found.begin() + most - 1, found.end(), std::greater());
    found.resize(most);
    threshold = found.back().first;
  };
  for (Index a = first; a < last; ++a) {
    if (const double value = key(a); (value > threshold) & (state_[a] < barred)) {
      found.emplace_back(value, a);
      if (length(found) == 3 * most) trim();
    }
  }
  if (length(found) > most) trim();
  for (const auto& candidate : found) state_[candidate.second] = kChosen;
  room_ -= length(found);
  return found.empty() ? kInfinity : std::min_element(found.begin(), found.end())->first;
}

ShardSelection::ShardSelection(const ActiveSet& active, const Orders& orders, Index shards, const Tuning& tuning,
                               Indices last, const double* nearness)
    : active_(active),
      orders_(orders),
      tuning_(tuning),
      has_two_groups_(active.split > 0 && active.split < active.size()),
      state_(active.size(), orders.wish.takes_all ? kChosen : kOpen),
      room_(orders.wish.size / shards) {
  const Wish& wish = orders.wish;
  if (wish.takes_all) return;
  if (wish.free <= wish.size - tuning.base) {
    for (Index a = 0; a < active.size(); ++a) state_[a] = active.is_free(a) ? kChosen : kOpen;
    add_worst((wish.size - wish.free) / shards);
    return;
  }
  std::vector<Index> carried;
  for (Index a = 0, k = 0; k < last.size(); ++k) {
    a = active.position_of(last[k], a);
    if (a == active.size() || active.variables[a] != last[k]) continue;
    if (wish.is_ahead) state_[a] = kInFlight;
    if (active.is_free(a)) carried.push_back(a);
  }
  const Index size = room_;
  add_worst(tuning.worst_share * size);
  const Index count = std::min<Index>(tuning.free_share * size, room_);
  if ((has_neighbourhood = nearness && stands_apart(nearness, count))) {
    const auto if_free = [&](Index a) { return either(active.is_free(a), nearness[a], -kInfinity); };
    const double least = add_greatest(0, active.size(), count, kChosen, if_free);
    add_worst(room_, nearness, least);
  } else {
    shuffle(carried.data(), length(carried), wish.seed);
    for (const Index a : Indices(carried).slice(0, count)) room_ -= std::exchange(state_[a], kChosen) != kChosen;
  }
  add_worst(room_);
}

// Half from each end of each group. A group with no violation gives only its extremes, which set its level.
void ShardSelection::add_worst(Index most, const double* nearness, double least) {
  const bool is_first = !std::exchange(has_extremes_, true);
  const auto is_violated = [&](int g) { return active_.ranges[g].violation() > 0; };
  const std::uint32_t seed = scramble(orders_.wish.seed);
  for (const int g : {0, 1}) {
    Index share = !is_violated(g) ? 0 : is_violated(1 - g) ? most / 2 : most;
    if (is_first) share = std::max<Index>(std::min(share, most - 2 * has_two_groups_), 2);
    // The golden-ratio sequence spreads a choice among equals evenly over the rows, however they were sorted.
    const double tie = is_violated(g) ? active_.ranges[g].violation() * 0x1p-55 : 0;
    const auto add = [&](Index count, double sign, const double* offsets) {
      const double* const r = active_.r.data();
      add_greatest(active_.first_of(g), active_.end_of(g), count, kInFlight, [=](Index a) {
        const std::int32_t draw = (static_cast<std::uint32_t>(a) * 2654435769u + seed) >> 1;
        const double key = sign * (r[a] + offsets[a]) + tie * draw;
        return nearness ? either(nearness[a] >= least, key, -kInfinity) : key;
      });
    };
    add(share / 2, 1, active_.up.data());
    add(share - share / 2, -1, active_.down.data());
  }
}

// Whether the `count` nearest free variables are much nearer than the others. In many dimensions they are not.
bool ShardSelection::stands_apart(const double* nearness, Index count) const {
  const auto is_other = [&](Index a) { return active_.is_free(a) && nearness[a] < kSameRow; };
  std::vector<double> values = gather(nearness, indices_where(active_.size(), is_other));
  count = std::min(count, length(values) / 2);
  const auto edge = values.end() - count;
  std::nth_element(values.begin(), edge, values.end());
  const double far = std::accumulate(values.begin(), edge, 0.0), near = std::accumulate(edge, values.end(), 0.0);
  return far * count < tuning_.neighbour_contrast * near * (length(values) - count);
}

}  // namespace widemargin::cluster
