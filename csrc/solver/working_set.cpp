#include "solver/working_set.h"

#include "common/buffer.h"
#include "simd/loops.h"

namespace widemargin {
namespace {

// The share of a working set that goes to the worst violators.
constexpr double kWorstShare = 0.04;
// Among the other violators, how far chance outweighs the size of the violation.
constexpr double kChance = 30;

struct Candidate {
  double key;
  Index position;
};

// In [0, 1). The golden-ratio sequence spreads a choice evenly over the rows, however they were sorted.
double draw(Index position, std::uint32_t seed) {
  return 0x1p-31 * static_cast<std::int32_t>((static_cast<std::uint32_t>(position) * 2654435769u + seed) >> 1);
}

// Moves the candidates with the `count` greatest keys to the front, in any order, and the next one after them.
// The partitions have no branch on a key, which makes them several times quicker than the standard library's.
void put_greatest_first(Candidate* first, Candidate* last, Index count) {
  const auto greater = [](const Candidate& a, const Candidate& b) { return a.key > b.key; };
  Candidate* const edge = first + count;
  constexpr int kFew = 8, kMaxPartitions = 24;  // ties could keep them from gaining
  for (int done = 0; done < kMaxPartitions && last - first > kFew; ++done) {
    const double a = first->key, b = first[(last - first) / 2].key, c = last[-1].key;
    const double pivot = std::clamp(a, std::min(b, c), std::max(b, c));
    Candidate* middle = first;
    for (Candidate* next = first; next != last; ++next) {
      const bool is_greater = next->key > pivot;
      std::swap(*middle, *next);
      middle += is_greater;
    }
    (middle <= edge ? first : last) = middle;
  }
  std::nth_element(first, edge, last, greater);
}

}  // namespace

// Adds the `most` positions in [first, last) with the greatest finite keys, or nearly as many. Returns the least key.
template <class Key>
double WorkingSet::add_greatest(Index first, Index last, Index most, Key key) {
  most = std::min(most, room());
  if (most <= 0) return kInfinity;
  const Buffer<Candidate> buffer(last - first + 1);
  Candidate* const found = buffer.data();
  const auto collect = [&](Index stride, double threshold) {
    // Keys are computed a stretch at a time, in a loop that the compiler can vectorise.
    constexpr Index kStretch = 256;
    double keys[kStretch];
    Index passing[kStretch];
    Index size = 0;
    for (Index start = first; start < last; start += kStretch * stride) {
      const Index count = std::min(kStretch, ceil_div(last - start, stride));
      if (stride == 1) {
        for (Index k = 0; k < count; ++k) keys[k] = key(start + k);
      } else {
        for (Index k = 0; k < count; ++k) keys[k] = key(start + k * stride);
      }
      Index passed = 0;
      for (Index k = 0; k < count; ++k) {
        passing[passed] = k;
        passed += keys[k] >= threshold;
      }
      for (const Index k : Indices(passing, passed)) {
        found[size] = {keys[k], start + k * stride};
        size += !is_chosen_[start + k * stride];
      }
    }
    return size;
  };
  // A sample gives a threshold that few more than `most` keys pass, which spares ordering all the others.
  constexpr Index kSampledRank = 24;
  double threshold = std::numeric_limits<double>::lowest();
  const Index stride = std::max<Index>(3 * most / (2 * kSampledRank), (last - first) / 2048) | 1;
  if (stride > 2) {
    const Index sampled = collect(stride, threshold), rank = 3 * most / (2 * stride) + 2;
    if (sampled > rank) {
      put_greatest_first(found, found + sampled, rank);
      threshold = found[rank].key;
    }
  }
  const Index passed = collect(1, threshold);
  if (passed > most) put_greatest_first(found, found + passed, most);
  most = std::min(most, passed);
  double least = kInfinity;
  for (const Candidate& candidate : Span<Candidate>(found, most)) {
    is_chosen_[candidate.position] = true;
    chosen_.push_back(candidate.position);
    least = std::min(least, candidate.key);
  }
  count_ += most;
  return least;
}

template <class Add>
void WorkingSet::share_out(Index most, Add add) {
  const int violated = (ranges_[0].violation() > 0) + (ranges_[1].violation() > 0);
  for (const int g : {0, 1}) {
    if (ranges_[g].violation() > 0) add(g, most / violated);
  }
}

WorkingSet::WorkingSet(const ActiveSet& active, const Ranges& ranges, Index size, std::uint64_t seed)
    : active_(active), ranges_(ranges), size_(size), seed_(seed), is_chosen_(active.size(), active.size() <= size) {
  if (active.size() <= size) {
    chosen_ = first_indices(active.size());
    count_ = size;
    return;
  }
  add_worst(size * kWorstShare);
}

void WorkingSet::add_worst(Index count) {
  const double *r = active_.r.data(), *up = active_.up.data(), *down = active_.down.data();
  share_out(count, [&](int g, Index most) {
    const double tie = ranges_[g].violation() * 0x1p-24;
    const Index first = active_.first_of(g), last = active_.end_of(g);
    add_greatest(first, last, most / 2 + 1, [=](Index a) { return tie * draw(a, 0) + (r[a] + up[a]); });
    add_greatest(first, last, most / 2 + 1, [=](Index a) { return tie * draw(a, 0) - (r[a] + down[a]); });
  });
}

// Free variables that were solved together agree on the level far better than the extremes do.
double WorkingSet::level(int group) const {
  double sum = 0, count = 0;
  for (const Index a : chosen_) {
    const bool counts = ((a >= active_.split) == group) & (active_.up[a] == active_.down[a]);
    sum += either(counts, active_.r[a] + active_.up[a], 0);
    count += counts;
  }
  return count > 0 ? sum / count : ranges_[group].level();
}

Index WorkingSet::worst() const {
  const int g = ranges_[1].violation() > ranges_[0].violation();
  const bool rising = scramble(seed_) & 1;
  for (const Index a : chosen_) {
    if ((a >= active_.split) != g) continue;
    if (rising ? active_.r[a] + active_.up[a] == ranges_[g].max_up
               : active_.r[a] + active_.down[a] == ranges_[g].min_down)
      return a;
  }
  return chosen_[0];
}

void WorkingSet::add(std::vector<Index> variables, Index most) {
  most = std::min(most, room());
  if (length(variables) > most) {
    shuffle(variables.data(), length(variables), seed_);
    variables.resize(most);
    std::sort(variables.begin(), variables.end());
  }
  Index a = 0;
  for (const Index v : variables) {
    a = std::lower_bound(active_.variables.begin() + a, active_.variables.end(), v) - active_.variables.begin();
    if (a == active_.size() || active_.variables[a] != v || is_chosen_[a]) continue;
    is_chosen_[a] = true;
    chosen_.push_back(a);
    ++count_;
  }
}

double WorkingSet::add_nearest_free(const double* nearness, Index most) {
  const double *up = active_.up.data(), *down = active_.down.data();
  return add_greatest(0, active_.size(), most, [=](Index a) { return up[a] == down[a] ? nearness[a] : -kInfinity; });
}

// The worst violators crowd where the model overshoots, and a few steps settle them all. Of a random choice, many more
// join the support, so the free variables, which move in every round, move fewer times.
void WorkingSet::add_violators(Index most, const double* nearness, double least) {
  const double *r = active_.r.data(), *up = active_.up.data(), *down = active_.down.data();
  const std::uint32_t seed = scramble(seed_);
  share_out(std::min(most, room()), [&](int g, Index share) {
    const double middle = level(g), spread = ranges_[g].violation() * kChance;
    const auto add_by = [&](Index count, auto excess) {
      const auto key = [=](Index a) {
        const double e = excess(a), bonus = spread * draw(a, seed);
        return e + (e > 0 ? bonus : 0);
      };
      const Index first = active_.first_of(g), last = active_.end_of(g);
      if (!nearness) return add_greatest(first, last, count, key);
      return add_greatest(first, last, count, [=](Index a) { return key(a) - (nearness[a] >= least ? 0 : kInfinity); });
    };
    const Index end = count_ + share;
    const double least_up = add_by(share / 2, [=](Index a) { return r[a] + up[a] - middle; });
    const double least_down = add_by(end - count_, [=](Index a) { return middle - (r[a] + down[a]); });
    if (!nearness && std::max(least_up, least_down) > 0) is_complete_ = false;
  });
}

Subproblem WorkingSet::subproblem(const Problem& problem, const Coefficients& b) const {
  const std::vector<Index> positions = indices_where(active_.size(), [&](Index a) { return is_chosen_[a]; });
  const Index count = length(positions);
  const Index in_first = std::lower_bound(positions.begin(), positions.end(), active_.split) - positions.begin();
  Subproblem sub;
  sub.is_complete = is_complete_ || count == active_.size();
  sub.split = round_up(in_first, kPad);
  sub.resize(sub.split + round_up(count - in_first, kPad));
  for (Index k = 0; k < count; ++k) {
    const Index i = k < in_first ? k : sub.split + k - in_first, v = active_.variables[positions[k]];
    sub.variables[i] = v;
    sub.positions[i] = positions[k];
    sub.boxes[i] = box_of(problem, v);
    sub.b[i] = b[v];
    sub.r[i] = active_.r[positions[k]];
  }
  for (Index i = 1; i < sub.size(); ++i) {
    if (sub.positions[i] < 0) sub.variables[i] = sub.variables[i - 1];
  }
  return sub;
}

}  // namespace widemargin
