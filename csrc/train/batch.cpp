#include "train/batch.h"

#include <optional>

#include "train/solve.h"

namespace widemargin {
namespace {

// For Gram blocks and factors. With the packed panels it stays within the 64 MB that is promised beside the cache.
constexpr double kWorkspaceBytes = 40 << 20;

// How many problems the memory is divided among. It must not follow the threads, since a cache's size affects rounding.
Index count_shares(Index problems, double n, double bytes, bool cached) {
  // A problem runs well with a float64 block and factor of this size, and with the rows of half its variables cached.
  constexpr double kAmpleBlock = 1024;
  const double block = std::min(n, kAmpleBlock) + 3 * kPad;  // with the padding that a working set leaves room for
  const double wanted = 16 * block * block + (cached ? sizeof(float) * n * n / 2 : 0);
  return std::clamp<double>(bytes / wanted, 1, problems);
}

}  // namespace

std::vector<Solution> solve_all(const std::vector<Problem>& problems, const Kernel& kernel, const Settings& settings,
                                Indices class_of, int threads, Monitor& monitor) {
  const bool cached = kernel.is_worth_caching(settings.tuning);
  double cache_bytes = settings.cache_bytes;
  std::optional<ClassStore> store;
  const double store_bytes = settings.tuning.class_store_share * cache_bytes;
  if (cached && store_bytes > 0 && !class_of.empty() && kernel.has_f32_values()) {
    store.emplace(class_of, store_bytes);
    cache_bytes -= store_bytes;
  }

  double n = 0;
  for (const Problem& problem : problems) n = std::max<double>(n, round_up(problem.size(), kPad));
  const double bytes = kWorkspaceBytes + cache_bytes;
  const Index shares = kernel.is_thread_safe() ? count_shares(length(problems), n, bytes, cached) : 1;
  const double row_bytes = cached ? std::min(cache_bytes / shares, (kernel.has_f32_values() ? 4 : 8) * n * n) : 0;
  // A Gram block is cached kernel values too, so it may have what the row cache does not use.
  const double block_bytes = bytes / shares - row_bytes;

  // The largest go first, so that the threads finish together.
  std::vector<Index> order = first_indices(length(problems));
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return problems[a].size() > problems[b].size(); });
  constexpr double kCyclesPerVariable = 1e3;  // at the very least
  double cycles = 0;
  for (const Problem& problem : problems) cycles += kCyclesPerVariable * problem.size();

  std::vector<Solution> solutions(problems.size());
  ThreadPool outer(std::min<Index>(shares, threads), monitor);
  const CachePlan cache = {row_bytes, kernel.cycles(), store ? &*store : nullptr};
  std::vector<std::optional<Workspace>> workspaces(outer.size());
  outer.run(length(problems), cycles, [&](Index k, int thread) {
    const int own_threads = (threads + thread) / outer.size();  // these add up to `threads`
    if (!workspaces[thread]) workspaces[thread].emplace(kernel, settings, cache, block_bytes, own_threads, monitor);
    KernelMatrix matrix(problems[order[k]].rows, *workspaces[thread]);
    solutions[order[k]] = solve(problems[order[k]], matrix);
    monitor.finish_one();
  });
  return solutions;
}

}  // namespace widemargin
