// The row cache's eviction order.
#include "kernel/caches/row_cache.h"

#include <random>

#include "check.h"

namespace widemargin {

// No vector loops, so that rows are narrowed by the plain one.
const InstructionSet& instruction_set() {
  static const InstructionSet none{};
  return none;
}

namespace {

using Cache = RowCache<float>;
using Keys = std::vector<Index>;

constexpr Index kKeys = 40, kLength = 4 * kPad;
constexpr double kRowBytes = kLength * sizeof(float);
Buffer<char> arena;

Keys held(const Cache& cache) {
  Keys keys;
  for (Index key = 0; key < kKeys; ++key) {
    if (cache.peek(key)) keys.push_back(key);
  }
  return keys;
}

float value_of(Index key, Index column) { return key * kLength + column; }

void store(Cache& cache, Index key, const Keys& columns = first_indices(kLength)) {
  float* row = cache.admit(key);
  for (Index c = 0; c < length(columns); ++c) row[c] = value_of(key, columns[c]);
}

void the_least_recently_used_row_goes() {
  Cache cache(kKeys, 3 * kRowBytes, arena);
  cache.reset(kLength);
  for (const Index key : {0, 1, 2}) store(cache, key);
  cache.use(0);
  cache.peek(1);
  CHECK(cache.use(9) == nullptr);
  store(cache, 3);
  CHECK(held(cache) == Keys{0, 2, 3});
  store(cache, 4);
  CHECK(held(cache) == Keys{0, 3, 4});
  store(cache, 5);
  CHECK(held(cache) == Keys{3, 4, 5});
  cache.reset(kLength);
  CHECK(held(cache).empty());
}

void the_capacity_counts_whole_padded_rows() {
  const auto capacity = [](double bytes, Index row_length) {
    Cache cache(kKeys, bytes, arena);
    cache.reset(row_length);
    return cache.capacity();
  };
  CHECK(capacity(kRowBytes - 1, kLength) == 0);
  CHECK(capacity(3 * kRowBytes - 1, kLength) == 2);
  CHECK(capacity(4 * kRowBytes, kLength + 1) == 3);
  CHECK(capacity(1e300, kLength) == kKeys);
}

// Random use and narrowing, against a plain list of the keys from oldest to newest.
void the_cache_follows_a_list(Index rows, ThreadPool& pool) {
  Cache cache(kKeys, rows * kRowBytes, arena);
  cache.reset(kLength);
  Keys order, columns = first_indices(kLength);
  std::mt19937 random(rows);
  for (int step = 1; step < 2000 && !has_failed; ++step) {
    if (step % 500 == 0) {
      Keys positions;
      for (Index c = 1; c < length(columns); c += 2) positions.push_back(c);
      const auto unwanted = [](Index key) { return key % 3 == 0; };
      cache.narrow(positions, [&](Index key) { return !unwanted(key); }, pool);
      columns = gather(columns.data(), positions);
      order.erase(std::remove_if(order.begin(), order.end(), unwanted), order.end());
      CHECK(cache.capacity() == std::min(kKeys, rows * kLength / round_up(length(columns), kPad)));
    }
    const Index key = random() % kKeys;
    order.erase(std::remove(order.begin(), order.end(), key), order.end());
    order.push_back(key);
    if (length(order) > cache.capacity()) order.erase(order.begin());
    if (!cache.use(key)) store(cache, key, columns);

    const Keys keys = held(cache);
    CHECK(std::is_permutation(keys.begin(), keys.end(), order.begin(), order.end()));
    for (const Index k : keys) {
      for (Index c = 0; c < length(columns); ++c) CHECK(cache.peek(k)[c] == value_of(k, columns[c]));
    }
  }
}

}  // namespace
}  // namespace widemargin

int main() {
  using namespace widemargin;
  Monitor monitor;
  ThreadPool pool(1, monitor);
  the_least_recently_used_row_goes();
  the_capacity_counts_whole_padded_rows();
  for (const Index rows : {1, 2, 7, 15, 40}) the_cache_follows_a_list(rows, pool);
  return has_failed;
}
