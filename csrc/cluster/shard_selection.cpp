#include "cluster/shard_selection.h"

#include <functional>
#include <utility>

#include "common/buffer.h"
#include "simd/dispatch.h"

namespace widemargin::cluster {
namespace {

constexpr double kSameRow = 1 - 1e-6;  // the nearness of the centre to itself
constexpr Index kSampleStride = 4;     // a sparser sample costs less, and lets more keys through

}  // namespace

// Adds the `most` of the positions with the greatest finite keys, of those whose state comes before `barred`.
// Returns the least key.
template <class Key>
double ShardSelection::add_greatest(Indices positions, Index most, State barred, Key key) {
  if (most <= 0) return kInfinity;
  std::vector<std::pair<double, Index>> found;
  double threshold = -kInfinity;
  const auto trim = [&] {
    std::nth_element(found.begin(), found.begin() + most - 1, found.end(), std::greater());
    found.resize(most);
    threshold = found.back().first;
  };
  for (const Index a : positions) {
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
  has_neighbourhood = nearness && add_neighbourhood(nearness, count);
  if (!has_neighbourhood) {
    shuffle(carried.data(), length(carried), wish.seed);
    for (const Index a : Indices(carried).slice(0, count)) room_ -= std::exchange(state_[a], kChosen) != kChosen;
  }
  add_worst(room_);
}

// Half from each end of each group. A group with no violation gives only its extremes, which set its level.
// `among` may list the ascending positions to choose from.
void ShardSelection::add_worst(Index most, const std::vector<Index>* among) {
  const bool is_first = !std::exchange(has_extremes_, true);
  const auto is_violated = [&](int g) { return active_.ranges[g].violation() > 0; };
  const std::uint32_t seed = scramble(orders_.wish.seed);
  for (const int g : {0, 1}) {
    Index share = !is_violated(g) ? 0 : is_violated(1 - g) ? most / 2 : most;
    if (is_first) share = std::max<Index>(std::min(share, most - 2 * has_two_groups_), 2);
    // The golden-ratio sequence spreads a choice among equals evenly over the rows, however they were sorted.
    const double tie = is_violated(g) ? active_.ranges[g].violation() * 0x1p-55 : 0;
    const Index first = active_.first_of(g), last = active_.end_of(g);
    const auto add = [&](Index count, double sign, const double* offsets) {
      if (count <= 0) return;
      const double* const r = active_.r.data();
      const auto key = [=](Index a) {
        return sign * (r[a] + offsets[a]) +
               tie * static_cast<std::int32_t>((static_cast<std::uint32_t>(a) * 2654435769u + seed) >> 1);
      };
      if (among) {
        const auto begin = std::lower_bound(among->begin(), among->end(), first);
        return void(add_greatest(
            {among->data() + (begin - among->begin()), std::lower_bound(begin, among->end(), last) - begin}, count,
            kInFlight, key));
      }
      // At least `count` keys reach the least of the greatest in as many interleaved sets, and few others do.
      std::vector<double> greatest(count, -kInfinity);
      for (Index start = first; start + count <= last; start += kSampleStride * count) {
        for (Index k = 0; k < count; ++k) {
          greatest[k] = std::max(greatest[k], either(state_[start + k] == kOpen, key(start + k), -kInfinity));
        }
      }
      const double least = std::max(*std::min_element(greatest.begin(), greatest.end()) - 0x1p32 * tie,
                                    std::numeric_limits<double>::lowest());
      const Buffer<Index> found(last - first + kPad);
      add_greatest({found.data(), loops<double>().at_least(r, offsets, sign, least, first, last, found.data())}, count,
                   kInFlight, key);
    };
    add(share / 2, 1, active_.up.data());
    add(share - share / 2, -1, active_.down.data());
  }
}

// Adds the `count` nearest free variables, and the violators among them. Returns false instead unless those stand well
// apart from the other free ones, as in many dimensions they do not.
bool ShardSelection::add_neighbourhood(const double* nearness, Index count) {
  const std::vector<Index> reached = indices_where(active_.size(), [&](Index a) { return nearness[a] > 0; });
  const auto those = [&](auto test) {
    return gather(reached.data(), indices_where(length(reached), [&](Index k) { return test(reached[k]); }));
  };
  const std::vector<Index> free = those([&](Index a) { return active_.is_free(a) & (nearness[a] < kSameRow); });
  std::vector<double> values = gather(nearness, free);
  const Index few = std::min(count, active_.free_count / 2);
  const auto edge = values.end() - std::min(few, length(values));
  std::nth_element(values.begin(), edge, values.end());
  const double far = std::accumulate(values.begin(), edge, 0.0), near = std::accumulate(edge, values.end(), 0.0);
  if (!(far * few < tuning_.neighbour_contrast * near * (active_.free_count - few))) return false;
  const double least = add_greatest(free, count, kChosen, [&](Index a) { return nearness[a]; });
  const std::vector<Index> neighbours = those([&](Index a) { return length(free) < count || nearness[a] >= least; });
  add_worst(room_, &neighbours);
  return true;
}

}  // namespace widemargin::cluster
