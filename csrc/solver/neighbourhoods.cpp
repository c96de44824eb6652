#include "solver/neighbourhoods.h"

#include "parallel/algorithms.h"
#include "solver/messages.h"

namespace widemargin {
namespace {

// The centres are chosen among the worst candidates of some runs of them: this many for each set that there may be.
constexpr Index kRunsPerSet = 4;
// A sample has this many candidates for each set's worth of them, which shows how far a set reaches.
constexpr Index kSampledPerSet = 8, kMostSampled = 1024;

// Greedily, from the worst down: a candidate is a centre unless it is among the nearest of an earlier one.
std::vector<Index> choose_centres(const Neighbourhoods& task, KernelMatrix& matrix) {
  const Index count = task.rows.size();
  const Index sets = std::min(ceil_div(count, task.size), matrix.settings().tuning.most_sets);
  const Index runs = std::min(kRunsPerSet * sets, count);
  std::vector<Index> worst(runs);
  matrix.pool().run(runs, count, [&](Index k, int) {
    const double* const excess = task.excess.begin();
    worst[k] = std::max_element(excess + k * count / runs, excess + (k + 1) * count / runs) - excess;
  });
  std::stable_sort(worst.begin(), worst.end(), [&](Index a, Index b) { return task.excess[a] > task.excess[b]; });
  while (length(worst) > 1 && !(task.excess[worst.back()] > task.least_excess)) worst.pop_back();
  if (length(worst) == 1 || task.most_sets == 1) return {worst[0]};

  const Index sampled = std::min(kSampledPerSet * ceil_div(count, task.size), kMostSampled),
              width = length(worst) + sampled;
  std::vector<Index> columns = gather(task.rows.begin(), worst);
  for (Index s = 0; s < sampled; ++s)
    columns.push_back(task.rows[(s * count + scramble(task.seed + s) % count) / sampled]);
  const std::vector<double> K = matrix.rough_block(Indices(columns).slice(0, length(worst)), columns);
  // For each of the worst, the least value that its nearest `size` candidates reach.
  const Index rank = std::min(task.size * sampled / count, sampled - 1);
  std::vector<double> least(worst.size());
  matrix.pool().run(length(worst), 10.0 * length(worst) * sampled, [&](Index k, int) {
    std::vector<double> sample(&K[k * width] + length(worst), &K[k * width] + width);
    least[k] = nth_greatest(rank, sample);
  });
  std::vector<Index> centres;
  std::vector<bool> is_covered(worst.size());
  for (Index k = 0; k < length(worst) && length(centres) < task.most_sets; ++k) {
    if (is_covered[k]) continue;
    centres.push_back(worst[k]);
    for (Index other = k + 1; other < length(worst); ++other) {
      if (K[k * width + other] > least[k]) is_covered[other] = true;
    }
  }
  return centres;
}

}  // namespace

// Each candidate belongs to the Voronoi cell of its nearest centre. A set has its cell's worst, and its nearest.
std::vector<std::vector<Index>> Neighbourhoods::find(KernelMatrix& matrix) const {
  ThreadPool& pool = matrix.pool();
  const std::vector<Index> centres = choose_centres(*this, matrix), centre_rows = gather(rows.begin(), centres);
  const Index count = rows.size(), sets = length(centres);
  std::vector<Index> cell_of(count);
  std::vector<double> nearness(count);
  matrix.for_each_rough_row(rows, centre_rows, [&](Index k, const double* values) {
    const Index nearest = std::max_element(values, values + sets) - values;
    nearness[k] = values[nearest];
    // Those that no centre reaches are spread over all the sets.
    cell_of[k] = nearness[k] > 0 ? nearest : scramble(seed + k / size) % sets;
  });
  for (Index s = 0; s < sets; ++s) cell_of[centres[s]] = s;
  std::vector<std::vector<Index>> members(sets);
  for (Index k = 0; k < count; ++k) members[cell_of[k]].push_back(k);

  const Index worst_count = matrix.settings().tuning.worst_share * size;
  pool.run(sets, 30.0 * count, [&](Index s, int) {
    std::vector<Index>& cell = members[s];
    if (length(cell) <= size) return;
    std::vector<double> keys = gather(excess.begin(), cell);
    const double least_worst = nth_greatest(worst_count, keys);
    // The worst come first, since no kernel value exceeds 1. Those out of reach come last, by their excess.
    std::vector<Candidate> ranked(cell.size());
    for (Index m = 0; m < length(cell); ++m) {
      const Index k = cell[m];
      ranked[m] = {k, 0, 0, nearness[k] > 0 ? nearness[k] : -1 / (1 + std::max(excess[k], 0.0))};
      if (excess[k] > least_worst || k == centres[s]) ranked[m].key = 2;
    }
    keep_greatest(size, ranked);
    cell.resize(size);
    for (Index m = 0; m < size; ++m) cell[m] = ranked[m].variable;
  });
  return members;
}

}  // namespace widemargin
