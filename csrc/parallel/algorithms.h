// Passes over long arrays, on a pool's threads. No result depends on the number of threads.
#pragma once

#include <vector>

#include "parallel/thread_pool.h"

namespace widemargin {

// The items in one task. Fewer would not hide the task's hand-over.
constexpr Index kStretch = 8192;

// Calls visit(i) for each i below `count`, at about `cycles` each.
template <class Visit>
void for_each_index(Index count, double cycles, ThreadPool& pool, Visit visit) {
  pool.run_ranges(count, kStretch, cycles * count, [&](Index first, Index last, int) {
    for (Index i = first; i < last; ++i) visit(i);
  });
}

// The results of summarise(first, last) for consecutive ranges that cover [0, count), at about `cycles` an item.
template <class Summarise>
auto summaries(Index count, double cycles, ThreadPool& pool, Summarise summarise) {
  std::vector<decltype(summarise(count, count))> found(ceil_div(count, kStretch));
  pool.run_ranges(count, kStretch, cycles * count,
                  [&](Index first, Index last, int) { found[first / kStretch] = summarise(first, last); });
  return found;
}

template <class T>
void append(const std::vector<T>& more, std::vector<T>& items) {
  items.insert(items.end(), more.begin(), more.end());
}

template <class Test>
std::vector<Index> indices_where(Index count, ThreadPool& pool, Test test) {
  if (count <= kStretch) return indices_where(count, test);
  const auto parts = summaries(count, 2, pool, [&](Index first, Index last) {
    std::vector<Index> found = indices_where(last - first, [&](Index k) { return test(first + k); });
    for (Index& k : found) k += first;
    return found;
  });
  std::vector<Index> all;
  for (const std::vector<Index>& part : parts) append(part, all);
  return all;
}

template <class T>
std::vector<T> gather(const T* values, Indices where, ThreadPool& pool) {
  std::vector<T> out(where.size());
  for_each_index(where.size(), 4, pool, [&](Index k) { out[k] = values[where[k]]; });
  return out;
}

}  // namespace widemargin
