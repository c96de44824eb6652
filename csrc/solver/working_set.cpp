#include "solver/working_set.h"

#include "common/buffer.h"
#include "simd/dispatch.h"

namespace widemargin {
namespace {

constexpr double kLowest = std::numeric_limits<double>::lowest();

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

// About the least key that `most` of the positions in [first, last) reach. A sample gives it, which spares ordering
// all.
template <class Key>
double rough_threshold(Index first, Index last, Index most, Key key) {
  constexpr Index kSampledRank = 24, kLeastSample = 2048;
  const Index stride = std::max<Index>(3 * most / (2 * kSampledRank), (last - first) / kLeastSample) | 1;
  const Index rank = 3 * most / (2 * stride) + 2;
  std::vector<Candidate> sample;
  for (Index a = first; a < last && stride > 2; a += stride) sample.push_back({key(a), a});
  if (length(sample) <= rank) return kLowest;
  put_greatest_first(sample.data(), sample.data() + length(sample), rank);
  return std::max(sample[rank].key, kLowest);
}

double cap_of(const Problem& problem, const KernelMatrix& matrix, const Tuning& tuning) {
  const Kernel& kernel = matrix.workspace().kernel;
  if (reads_rows(matrix)) return kInfinity;
  if (kernel.is_pruned()) {
    return std::clamp(tuning.pruned_cap_factor * std::sqrt(problem.size()), tuning.least_pruned_cap,
                      tuning.greatest_cap);
  }
  return std::clamp(tuning.cap_factor * std::sqrt(problem.size() * kernel.cycles()), tuning.least_cap,
                    tuning.greatest_cap);
}

}  // namespace

WorkingSetSelection::WorkingSetSelection(const Problem& problem, KernelMatrix& matrix, const ActiveSet& active)
    : matrix_(matrix),
      active_(active),
      tuning_(matrix.workspace().settings.tuning),
      cap_(cap_of(problem, matrix, tuning_)),
      base_(!reads_rows(matrix) ? std::min(tuning_.base, cap_ / 3)
                                : std::clamp(tuning_.cached_base_share * problem.size(), tuning_.least_cached_base,
                                             tuning_.greatest_cached_base)) {}

Index WorkingSetSelection::size(bool all_free) const {
  const double free = active_.free_count, size = free + std::min(free / 2, tuning_.max_extra) + base_;
  // Free variables that go by parts take many more steps, so the cap gives way while they nearly fit.
  const bool may_stretch = free + base_ <= tuning_.greatest_cap && !matrix_.workspace().kernel.is_pruned();
  const double usual = may_stretch ? std::max(cap_, free + base_ + kPad) : cap_;
  const double cap = !all_free ? usual : goes_by_neighbourhoods() ? tuning_.newton_neighbourhood : size;
  return std::min(round_up(std::min(size, cap), kPad), matrix_.max_block_size());
}

void WorkingSetSelection::remember_free(const Subproblem& solved) {
  carried_ = gather(solved.variables.data(), indices_where(solved.size(), [&](Index i) { return solved.is_free(i); }));
  has_carried_ = true;
}

std::vector<Index> WorkingSetSelection::select(Index size, std::uint64_t seed) {
  if (active_.size() <= size) return first_indices(active_.size());
  if (!has_carried_) carried_ = active_.free_variables();
  is_chosen_.assign(active_.size(), false);
  chosen_.clear();
  size_ = room_ = size;
  seed_ = seed;
  if (active_.free_count <= size - base_) {
    add_carried(size);
  } else {
    add_worst(tuning_.worst_share * size);
    add_neighbourhood();
  }
  add_worst(room_);
  if (active_.size() < 32 * size) return indices_where(active_.size(), [&](Index a) { return is_chosen_[a]; });
  std::sort(chosen_.begin(), chosen_.end());
  return chosen_;
}

void WorkingSetSelection::choose(Index position) {
  is_chosen_[position] = true;
  chosen_.push_back(position);
  --room_;
}

// Adds the `most` positions with the greatest finite keys.
template <class Key>
void WorkingSetSelection::add_greatest(Indices positions, Index most, Key key) {
  most = std::min(most, room_);
  const Buffer<Candidate> found(positions.size() + 1);
  Index count = 0;
  for (const Index a : positions) {
    found[count] = {key(a), a};
    count += !is_chosen_[a] & (found[count].key >= kLowest);
  }
  if (count > most) put_greatest_first(found.data(), found.data() + count, most);
  for (Index k = 0; k < std::min(most, count); ++k) choose(found[k].position);
}

// The positions in [first, last) with sign * (a + b) >= least.
std::vector<Index> WorkingSetSelection::list_at_least(const double* a, const double* b, double sign, double least,
                                                      Index first, Index last) {
  constexpr Index kStretch = 4096;
  std::vector<std::vector<Index>> parts(ceil_div(last - first, kStretch));
  matrix_.workspace().pool.run_ranges(last - first, kStretch, last - first, [&](Index begin, Index end, int) {
    Index found[kStretch];
    parts[begin / kStretch].assign(
        found, found + loops<double>().at_least(a, b, sign, least, first + begin, first + end, found));
  });
  std::vector<Index> all;
  for (const std::vector<Index>& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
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
    if (a < active_.size() && active_.variables[a] == v && active_.is_free(a) && !is_chosen_[a]) choose(a);
  }
}

// Half from each end of each violated group, or nearly as many. `among` may list the ascending positions to choose
// from.
void WorkingSetSelection::add_worst(Index most, const std::vector<Index>* among) {
  const double* const r = active_.r.data();
  const Ranges& ranges = active_.ranges;
  const std::uint32_t seed = scramble(seed_);
  for (const int g : {0, 1}) {
    if (!(ranges[g].violation() > 0)) continue;
    const double tie = ranges[g].violation() * 0x1p-24;
    const Index first = active_.first_of(g), last = active_.end_of(g);
    const auto add = [&](Index count, double sign, const double* offsets) {
      if (std::min(count, room_) <= 0) return;
      const auto key = [=](Index a) { return tie * draw(a, seed) + sign * (r[a] + offsets[a]); };
      if (among) {
        const auto begin = std::lower_bound(among->begin(), among->end(), first);
        return add_greatest(
            {among->data() + (begin - among->begin()), std::lower_bound(begin, among->end(), last) - begin}, count,
            key);
      }
      const double least =
          rough_threshold(first, last, count, [&](Index a) { return is_chosen_[a] ? -kInfinity : key(a); });
      add_greatest(list_at_least(r, offsets, sign, std::max(least - tie, kLowest), first, last), count, key);
    };
    const Index share = ranges[1 - g].violation() > 0 ? most / 2 : most, room_after = room_ - share;
    add(share / 2, 1, active_.up.data());
    add(room_ - room_after, -1, active_.down.data());
  }
}

// For when the free variables do not all fit. Those near the worst violator are coupled to it most strongly, so they go
// in with it, and so do the violators among them. Where there is no such neighbourhood, some carried variables go in.
void WorkingSetSelection::add_neighbourhood() {
  const int g = active_.ranges[1].violation() > active_.ranges[0].violation();
  const Range& range = active_.ranges[g];
  const bool rising = scramble(seed_) & 1;
  const std::vector<Index> worst =
      list_at_least(active_.r.data(), (rising ? active_.up : active_.down).data(), rising ? 1 : -1,
                    rising ? range.max_up : -range.min_down, active_.first_of(g), active_.end_of(g));
  const Index count = tuning_.free_share * size_;
  const bool may_search = matrix_.workspace().kernel.is_radial() && !worst.empty() && --rounds_to_wait_ <= 0;
  if (may_search && !(has_neighbourhoods_ = find_neighbours(worst[0], count))) rounds_to_wait_ = tuning_.neighbour_wait;
  if (!may_search || !has_neighbourhoods_) return add_carried(count);
  add_greatest(neighbours_, count, [&](Index a) { return active_.is_free(a) ? nearness_[a] : -kInfinity; });
  add_worst(room_, &neighbours_);
  add_greatest(free_in_reach_, room_, [&](Index a) { return nearness_[a]; });
}

// Lists the active variables that are as near to one of them as its `count` nearest free ones. Returns false unless
// those stand well apart from the other free ones, as in many dimensions they do not.
bool WorkingSetSelection::find_neighbours(Index position, Index count) {
  nearness_.assign(active_.size(), 0.0);
  errors_.resize(active_.size());
  const Change unit = {{active_.variables[position]}, {-1}};
  matrix_.visit([&](auto& gram) { gram.update(unit, nearness_.data(), errors_.data()); });
  const auto list = [&](double least) {
    return list_at_least(nearness_.data(), nearness_.data(), 0.5, least, 0, active_.size());
  };
  std::vector<Candidate> free;
  const std::vector<Index> in_reach = list(std::numeric_limits<double>::min());
  free_in_reach_ =
      gather(in_reach.data(), indices_where(length(in_reach), [&](Index k) { return active_.is_free(in_reach[k]); }));
  for (const Index a : free_in_reach_) {
    if (a != position) free.push_back({nearness_[a], a});
  }
  count = std::min(count, (active_.free_count - 1) / 2);
  const Index found = std::min(count, length(free));
  if (found < length(free)) put_greatest_first(free.data(), free.data() + length(free), found);
  double near = 0, far = 0, least = found < count ? std::numeric_limits<double>::min() : kInfinity;
  for (Index k = 0; k < length(free); ++k) (k < found ? near : far) += free[k].key;
  for (Index k = 0; k < found; ++k) least = std::min(least, free[k].key);
  neighbours_ = list(least);
  return far * count <= tuning_.neighbour_contrast * near * (active_.free_count - 1 - count) &&
         tuning_.neighbour_contrast > 0;
}

}  // namespace widemargin
