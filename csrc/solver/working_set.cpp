#include "solver/working_set.h"

#include "simd/loops.h"

namespace widemargin {
namespace {

struct Candidate {
  double key;
  Index position;
};

// Marks the `count` unmarked positions in [first, last) with the greatest finite keys, or nearly as many.
template <class Key>
Index mark_greatest(Index first, Index last, Index count, Key key, std::vector<char>& marked) {
  const auto greater = [](const Candidate& a, const Candidate& b) { return a.key > b.key; };
  std::vector<Candidate> found;
  const auto collect = [&](Index stride, double threshold) {
    found.clear();
    for (Index a = first; a < last; a += stride) {
      const double k = key(a);
      if (k >= threshold && !marked[a]) found.push_back({k, a});
    }
  };
  // A sample gives a threshold that few more than `count` keys pass, which spares ordering all the others.
  constexpr Index kSampledRank = 24;
  double threshold = std::numeric_limits<double>::lowest();
  const Index stride = (3 * count / (2 * kSampledRank)) | 1;
  if (stride > 2) {
    collect(stride, threshold);
    if (length(found) > kSampledRank) {
      std::nth_element(found.begin(), found.begin() + kSampledRank, found.end(), greater);
      threshold = found[kSampledRank].key;
    }
  }
  collect(1, threshold);
  if (length(found) > count) {
    std::nth_element(found.begin(), found.begin() + count, found.end(), greater);
    found.resize(count);
  }
  for (const Candidate& candidate : found) marked[candidate.position] = true;
  return length(found);
}

void mark_violators(const ActiveSet& active, int group, const Range& range, Index count, std::vector<char>& marked) {
  // Ties, as at the start, are broken by the golden-ratio sequence, which spreads the choice evenly over the rows.
  const double jitter = std::abs(range.violation()) * 0x1p-56;
  const auto tie = [=](Index a) { return jitter * static_cast<std::int32_t>(static_cast<std::uint32_t>(a) * 2654435769u); };
  const Index first = active.first_of(group), last = active.end_of(group);
  const double *r = active.r.data(), *up = active.up.data(), *down = active.down.data();
  count -= mark_greatest(first, last, count / 2, [=](Index a) { return r[a] + up[a] + tie(a); }, marked);
  mark_greatest(first, last, count, [=](Index a) { return tie(a) - (r[a] + down[a]); }, marked);
}

}  // namespace

Subproblem select_working_set(const Problem& problem, const Coefficients& b, const ActiveSet& active,
                              const Ranges& ranges, Indices carried, Index size) {
  std::vector<char> marked(active.size(), active.size() <= size);
  if (active.size() > size) {
    auto at = active.variables.begin();
    for (const Index v : carried) {
      at = std::lower_bound(at, active.variables.end(), v);
      if (at == active.variables.end() || *at != v) continue;
      marked[at - active.variables.begin()] = true;
      --size;
    }
    const int violated = (ranges[0].violation() > 0) + (ranges[1].violation() > 0);
    for (const int g : {0, 1}) {
      if (ranges[g].violation() > 0) mark_violators(active, g, ranges[g], size / violated, marked);
    }
  }

  Subproblem sub;
  const auto add = [&](Index v, Index position, const Box& box, double value, double r) {
    sub.variables.push_back(v);
    sub.positions.push_back(position);
    sub.boxes.push_back(box);
    sub.b.push_back(value);
    sub.r.push_back(r);
  };
  for (const int g : {0, 1}) {
    for (Index a = active.first_of(g); a < active.end_of(g); ++a) {
      const Index v = active.variables[a];
      if (marked[a]) add(v, a, box_of(problem, v), b[v], active.r[a]);
    }
    while (sub.size() % kPad != 0) add(sub.variables.back(), -1, {0, 0, 0}, 0, 0);
    if (g == 0) sub.split = sub.size();
  }
  return sub;
}

}  // namespace widemargin
