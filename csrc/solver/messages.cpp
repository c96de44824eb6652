#include "solver/messages.h"

#include <functional>

#include "parallel/algorithms.h"

namespace widemargin {

// Quickselect. Its partitions have no branch on an item, which makes them several times quicker than the library's.
double nth_greatest(Index rank, std::vector<double>& items) {
  double *first = items.data(), *last = first + items.size();
  double* const nth = first + rank;
  constexpr int kFew = 8, kMaxPartitions = 24;
  for (int done = 0; done < kMaxPartitions && last - first > kFew; ++done) {
    const double a = *first, b = first[(last - first) / 2], c = last[-1];
    const double pivot = std::clamp(a, std::min(b, c), std::max(b, c));
    double* middle = first;
    for (double* next = first; next != last; ++next) {
      const bool is_greater = *next > pivot;
      std::swap(*middle, *next);
      middle += is_greater;
    }
    if (middle == first) break;  // ties keep it from gaining
    if (middle <= nth) {
      first = middle;
    } else {
      last = middle;
    }
  }
  std::nth_element(first, nth, last, std::greater());
  return *nth;
}

void keep_greatest(Index count, std::vector<Candidate>& candidates) {
  if (length(candidates) <= count) return;
  std::vector<double> keys(candidates.size());
  for (Index k = 0; k < length(keys); ++k) keys[k] = candidates[k].key;
  const double cut = nth_greatest(count, keys);
  Index ties = count - std::count_if(keys.begin(), keys.begin() + count, [&](double key) { return key > cut; });
  Index kept = 0;
  for (const Candidate candidate : candidates) {
    const bool is_tie = (candidate.key == cut) & (ties > 0);
    candidates[kept] = candidate;
    kept += (candidate.key > cut) | is_tie;
    ties -= is_tie;
  }
  candidates.resize(count);
}

void Reply::add(const Reply& next) {
  for (const int g : {0, 1}) {
    ranges[g].see(next.ranges[g]);
    narrowest[g].see(next.narrowest[g]);
    append(next.groups[g].kept, groups[g].kept);
    append(next.groups[g].moved_r, groups[g].moved_r);
    append(next.groups[g].to_raise, groups[g].to_raise);
    append(next.groups[g].to_lower, groups[g].to_lower);
    append(next.groups[g].sample, groups[g].sample);
  }
  active += next.active;
  batch_sizes.resize(next.batch_sizes.size());
  for (Index k = 0; k < length(batch_sizes); ++k) batch_sizes[k] += next.batch_sizes[k];
  drift = std::max(drift, next.drift);
  terms += next.terms;
  kernel_values += next.kernel_values;
  cache_cycles += next.cache_cycles;
  is_journal_long |= next.is_journal_long;
}

void Reply::trim(Index worst) {
  for (Group& group : groups) {
    keep_greatest(worst, group.to_raise);
    keep_greatest(worst, group.to_lower);
  }
}

}  // namespace widemargin
