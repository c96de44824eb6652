#include "solver/working_set.h"

#include "common/buffer.h"

namespace widemargin {
namespace {

struct Candidate {
  double key;
  Index position;
};

bool reads_rows(const KernelMatrix& matrix) { return matrix.is_cached() || matrix.workspace().kernel.is_stored(); }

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
double WorkingSetSelection::add_greatest(Index first, Index last, Index most, Key key) {
  most = std::min(most, room_);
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
    least = std::min(least, candidate.key);
  }
  room_ -= most;
  return least;
}

WorkingSetSelection::WorkingSetSelection(const Problem& problem, KernelMatrix& matrix, const ActiveSet& active)
    : matrix_(matrix),
      active_(active),
      tuning_(matrix.workspace().settings.tuning),
      base_(!reads_rows(matrix) ? tuning_.base
                                : std::clamp(tuning_.cached_base_share * problem.size(), tuning_.least_cached_base,
                                             tuning_.greatest_cached_base)),
      cap_(reads_rows(matrix)
               ? kInfinity
               : std::clamp(tuning_.cap_factor * std::sqrt(problem.size() * matrix.workspace().kernel.cycles()),
                            tuning_.least_cap, tuning_.greatest_cap)) {}

Index WorkingSetSelection::size(bool all_free) const {
  const double free = active_.free_count, size = free + std::min(free / 2, tuning_.max_extra) + base_;
  return std::min(round_up(all_free ? size : std::min(size, cap_), kPad), matrix_.max_block_size());
}

void WorkingSetSelection::remember_free(const Subproblem& solved) {
  carried_ = gather(solved.variables.data(), indices_where(solved.size(), [&](Index i) { return solved.is_free(i); }));
  has_carried_ = true;
}

std::vector<Index> WorkingSetSelection::select(Index size, std::uint64_t seed) {
  if (active_.size() <= size) return first_indices(active_.size());
  if (!has_carried_) carried_ = active_.free_variables();
  is_chosen_.assign(active_.size(), false);
  size_ = room_ = size;
  seed_ = seed;
  if (active_.free_count <= size - base_) {
    add_carried(size);
  } else {
    add_worst(tuning_.worst_share * size);
    add_neighbourhood();
  }
  add_worst(room_);
  return indices_where(active_.size(), [&](Index a) { return is_chosen_[a]; });
}

void WorkingSetSelection::add_carried(Index most) {
  if (length(carried_) > most) {
    shuffle(carried_.data(), length(carried_), seed_);
    carried_.resize(most);
    std::sort(carried_.begin(), carried_.end());
  }
  Index a = 0;
  for (const Index v : carried_) {
    a = active_.position_of(v, a);
    if (a == active_.size() || active_.variables[a] != v || !active_.is_free(a) || is_chosen_[a]) continue;
    is_chosen_[a] = true;
    --room_;
  }
}

// Half from each end of each violated group. If `nearness` is given, it must be at least `least`.
void WorkingSetSelection::add_worst(Index most, const double* nearness, double least) {
  const double *r = active_.r.data(), *up = active_.up.data(), *down = active_.down.data();
  const Ranges& ranges = active_.ranges;
  const std::uint32_t seed = scramble(seed_);
  for (const int g : {0, 1}) {
    if (!(ranges[g].violation() > 0)) continue;
    const double tie = ranges[g].violation() * 0x1p-24;
    const auto add = [&](Index count, auto excess) {
      const auto key = [=](Index a) { return tie * draw(a, seed) + excess(a); };
      const Index first = active_.first_of(g), last = active_.end_of(g);
      if (!nearness) return add_greatest(first, last, count, key);
      return add_greatest(first, last, count, [=](Index a) { return key(a) - (nearness[a] >= least ? 0 : kInfinity); });
    };
    const Index share = ranges[1 - g].violation() > 0 ? most / 2 : most, room_after = room_ - share;
    add(share / 2, [=](Index a) { return r[a] + up[a]; });
    add(room_ - room_after, [=](Index a) { return -(r[a] + down[a]); });
  }
}

// For when the free variables do not all fit. Those near the worst violator are coupled to it most strongly, so they go
// in with it, and so do the violators among them. Where there is no such neighbourhood, some carried variables go in.
void WorkingSetSelection::add_neighbourhood() {
  const int g = active_.ranges[1].violation() > active_.ranges[0].violation();
  const Range& range = active_.ranges[g];
  const bool rising = scramble(seed_) & 1;
  Index worst = active_.first_of(g);
  const auto is_worst = [&](Index a) {
    return rising ? active_.r[a] + active_.up[a] == range.max_up : active_.r[a] + active_.down[a] == range.min_down;
  };
  while (worst + 1 < active_.end_of(g) && !is_worst(worst)) ++worst;

  const Index count = tuning_.free_share * size_;
  const std::vector<double> nearness = nearness_to(worst, count);
  if (nearness.empty()) return add_carried(count);
  const double *up = active_.up.data(), *down = active_.down.data(), *near = nearness.data();
  const double least =
      add_greatest(0, active_.size(), count, [=](Index a) { return up[a] == down[a] ? near[a] : -kInfinity; });
  add_worst(room_, near, least);
}

// The kernel values between one active variable and the others, if its `count` nearest free ones stand well apart from
// the rest. In many dimensions they do not, and then this is empty.
std::vector<double> WorkingSetSelection::nearness_to(Index position, Index count) {
  if (!matrix_.workspace().kernel.is_radial() || --rounds_to_wait_ > 0) return {};
  std::vector<double> nearness(active_.size()), errors(active_.size()), of_free;
  const Change unit = {{active_.variables[position]}, {-1}};
  matrix_.visit([&](auto& gram) { gram.subtract(active_.variables, unit, nearness.data(), errors.data()); });
  for (Index a = 0; a < active_.size(); ++a) {
    if (active_.is_free(a) && a != position) of_free.push_back(nearness[a]);
  }
  count = std::min(count, length(of_free) / 2);
  const auto edge = of_free.end() - count;
  std::nth_element(of_free.begin(), edge, of_free.end());
  const double far = std::accumulate(of_free.begin(), edge, 0.0), near = std::accumulate(edge, of_free.end(), 0.0);
  if (far * count < tuning_.neighbour_contrast * near * (length(of_free) - count)) return nearness;
  rounds_to_wait_ = tuning_.neighbour_wait;
  return {};
}

}  // namespace widemargin
