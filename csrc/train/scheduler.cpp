#include "train/scheduler.h"

namespace widemargin {
namespace {

// For Gram blocks and factors. With the packed panels it stays within the 64 MB that is promised beside the cache.
constexpr double kWorkspaceBytes = 40 << 20;
// A problem runs well with a float64 block and factor of this side, and with the rows of half its variables cached.
constexpr double kAmpleBlock = 1024;

}  // namespace

Scheduler::Scheduler(Index tasks, Index variables, const Kernel& kernel, const Settings& settings, Indices class_of,
                     int threads, Monitor& monitor)
    : kernel_(kernel),
      settings_(settings),
      all_threads_(threads),
      pool_(std::min<Index>(divide_memory(tasks, variables, class_of), threads), monitor),
      workspaces_(pool_.size()) {}

// Returns the number of shares. It must not follow the threads, since a cache's size affects rounding.
Index Scheduler::divide_memory(Index tasks, Index variables, Indices class_of) {
  const bool cached = kernel_.is_worth_caching(settings_.tuning) && variables > kernel_.small_problem(settings_.tuning);
  double cache_bytes = settings_.cache_bytes - kernel_.stored_bytes();
  const double store_bytes = settings_.tuning.class_store_share * cache_bytes;
  if (cached && store_bytes > 0 && !class_of.empty() && kernel_.has_f32_values()) {
    cache_.store = &store_.emplace(class_of, store_bytes);
    cache_bytes -= store_bytes;
  }
  const double n = round_up(variables, kPad), bytes = kWorkspaceBytes + cache_bytes;
  const double block = std::min(n, kAmpleBlock) + 3 * kPad;  // with the padding that a working set leaves room for
  const double wanted = 16 * block * block + (cached ? sizeof(float) * n * n / 2 : 0);
  const Index shares = kernel_.is_thread_safe() ? std::clamp<double>(bytes / wanted, 1, std::max<Index>(tasks, 1)) : 1;
  cache_.bytes = cached ? std::min(cache_bytes / shares, (kernel_.has_f32_values() ? 4 : 8) * n * n) : 0;
  cache_.cycles = kernel_.cycles();
  // A Gram block is cached kernel values too, so it may have what the row cache does not use.
  block_bytes_ = bytes / shares - cache_.bytes;
  return shares;
}

Workspace& Scheduler::workspace(int thread) {
  const int own_threads = (all_threads_ + thread) / pool_.size();  // these add up to all the threads
  std::optional<Workspace>& own = workspaces_[thread];
  return own ? *own : own.emplace(kernel_, settings_, cache_, block_bytes_, own_threads, pool_.monitor());
}

}  // namespace widemargin
