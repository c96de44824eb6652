#include "solver/workspace.h"

#include <chrono>
#include <utility>

namespace widemargin {
namespace {

// Beside the cache, 64 MB are promised, and 32 MB for each thread beyond two. This much of each is for blocks and
// further caches. The rest is for packed panels.
constexpr double kWorkspaceBytes = 40 << 20, kBytesPerThread = 20 << 20;
// A problem runs well with a float64 block and factor of this side, and with the rows of half its variables cached.
constexpr double kAmpleBlock = 1024;
constexpr double kBytesPerVariable = 300;
// Allocators reuse a block of up to this size from fit to fit, where a larger one would be new pages each time.
constexpr Index kReusedBytes = 28 << 20;
// A block of up to this size is not worth a huge page.
constexpr Index kTinyBytes = 1 << 20;

}  // namespace

Workspace::Workspace(Workspaces& all)
    : all(all), f32(all.kernel.f32_evaluator(all.pool)), f64(all.kernel.f64_evaluator(all.pool)) {}

Workspaces::Workspaces(const Kernel& kernel, const Settings& settings, Index problems, Index variables,
                       Indices class_of, ThreadPool& pool)
    : kernel(kernel), settings(settings), pool(pool) {
  const bool is_costly = kernel.is_worth_caching(settings.tuning);
  const bool may_be_whole = variables <= kernel.whole_problem(settings.tuning);
  const bool is_cached = (is_costly || may_be_whole) && variables > kernel.small_problem(settings.tuning);
  double cache = settings.cache_bytes - kernel.stored_bytes();
  const double store_bytes = settings.tuning.class_store_share * cache;
  if (is_cached && is_costly && store_bytes > 0 && !class_of.empty() && kernel.has_f32_values()) {
    store_.emplace(class_of, store_bytes);
    cache -= store_bytes;
  }
  // A block is cached kernel values too, so it may have what the row caches do not use.
  const double bytes = kWorkspaceBytes + cache, all_bytes = bytes + kBytesPerThread * std::max(pool.size() - 2, 0);
  const double n = round_up(variables, kPad);
  double at_once;
  if (is_cached) {
    const double side = std::min(n, kAmpleBlock) + 3 * kPad;  // with the padding that a working set leaves room for
    const double ample_block = 16 * side * side;
    const double ample = ample_block + sizeof(float) * n * n / 2;
    const double shares = kernel.is_thread_safe() ? std::floor(std::clamp<double>(bytes / ample, 1, problems)) : 1;
    cache_bytes_ = std::min(cache / shares, ((kernel.has_f32_values() ? 4 : 8) * n + kernel.packed_row_bytes()) * n);
    block_bytes_ = bytes / shares - cache_bytes_;
    // A cache's size affects rounding, so it must not follow the threads. Their memory runs further problems instead.
    const double each = cache_bytes_ + std::min(block_bytes_, ample_block);
    const double further = std::floor((all_bytes - shares * each) / (each + kernel.packed_row_bytes() * n));
    at_once = std::min<double>(shares + further, problems);
  } else {
    block_bytes_ = bytes;
    at_once = std::max(2.0, std::floor(all_bytes / (kBytesPerVariable * n)));
  }
  block_budget_ = all_bytes - at_once * cache_bytes_;
  problems_at_once_ = kernel.is_thread_safe() ? at_once : 1;
}

void Workspaces::run(Index count, double cycles, const std::function<void(Index, Workspace&)>& task) {
  pool.run(count, cycles, [&](Index k, int) { task(k, *borrow()); }, problems_at_once_);
}

char* Workspaces::reserve_block(Workspace& workspace, Index bytes) {
  if (!workspace.block) workspace.block = blocks_.borrow();
  BlockMemory& block = *workspace.block;
  while (bytes > block.touched_bytes && !try_to_claim(block, bytes)) {
    release(block);
    workspaces_.for_each_idle([](Workspace& idle) { idle.block.reset(); });
    blocks_.for_each_idle([&](BlockMemory& idle) { release(idle); });
    if (try_to_claim(block, bytes)) break;
    pool.monitor().check();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  if (bytes > block.buffer.capacity()) {
    // It gets room to grow, which costs nothing until it is touched.
    block.buffer.reserve(bytes <= kTinyBytes ? kTinyBytes : bytes <= kReusedBytes ? kReusedBytes : 4 * bytes);
  }
  return block.buffer.data();
}

// A block that is the only one is always granted.
bool Workspaces::try_to_claim(BlockMemory& block, Index bytes) {
  const Index more = bytes - block.touched_bytes, before = claimed_bytes_.fetch_add(more);
  if (before + more > block_budget_ && before > block.touched_bytes) {
    claimed_bytes_ -= more;
    return false;
  }
  block.touched_bytes = bytes;
  return true;
}

void Workspaces::release(BlockMemory& block) {
  block.buffer.release();
  claimed_bytes_ -= std::exchange(block.touched_bytes, 0);
}

Index Workspaces::values_computed() {
  Index count = 0;
  workspaces_.for_each_idle([&](const Workspace& workspace) { count += workspace.values_computed(); });
  return count;
}

}  // namespace widemargin
