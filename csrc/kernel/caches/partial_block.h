// Parts of the symmetric block out[i][j] = K(rows[i], rows[j]). The lists of places i and j must ascend.
#pragma once

#include "kernel/evaluator.h"
#include "parallel/thread_pool.h"

namespace widemargin {

// Writes out[i][j] for i among `fresh`, and j among those or `kept`. The rest of those lines is overwritten.
template <class Real>
void compute_corner(Indices rows, Indices fresh, Indices kept, Evaluator<Real>& evaluator, Real* const* out,
                    ThreadPool& pool) {
  if (fresh.empty()) return;
  const std::vector<Index> fresh_rows = gather(rows.begin(), fresh);
  std::vector<Real*> lines = gather(out, fresh);
  evaluator.square(fresh_rows, lines.data(), nullptr);
  if (fresh.size() == rows.size()) return;
  for (Real*& line : lines) line += fresh.size();
  evaluator.block(fresh_rows, gather(rows.begin(), kept), lines.data());
  // The values lie side by side at the start of each line, and are spread from there.
  const Index count = fresh.size() + kept.size();
  pool.run_ranges(fresh.size(), kPad, 2.0 * fresh.size() * count, [&](Index first, Index last, int) {
    const Buffer<Real> values(count);
    for (const Index i : fresh.slice(first, last - first)) {
      Real* const line = out[i];
      std::copy_n(line, count, values.data());
      for (Index k = 0; k < fresh.size(); ++k) line[fresh[k]] = values[k];
      for (Index k = 0; k < kept.size(); ++k) line[kept[k]] = values[fresh.size() + k];
    }
  });
}

// out[i][j] = out[j][i] for i among `to` and j among `from`, in tiles that stay in the nearest cache.
template <class Real>
void mirror(Indices from, Indices to, Real* const* out, ThreadPool& pool) {
  constexpr Index kSide = 2 * kPad;
  const std::vector<Real*> sources = gather(out, from);
  pool.run_ranges(to.size(), kSide, 3.0 * from.size() * to.size(), [&](Index first, Index last, int) {
    for (Index start = 0; start < from.size(); start += kSide) {
      const Index end = std::min(start + kSide, from.size());
      for (const Index i : to.slice(first, last - first)) {
        Real* const line = out[i];
        for (Index k = start; k < end; ++k) line[from[k]] = sources[k][i];
      }
    }
  });
}

}  // namespace widemargin
