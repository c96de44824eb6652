#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "common/index.h"

namespace widemargin {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The largest relative error of one rounding to Real.
template <class Real>
constexpr double kRoundoff = std::numeric_limits<Real>::epsilon() / 2;

// Knuth's two-sum: what rounding takes from `sum` is kept in `lost`.
inline void add_exactly(double term, double& sum, double& lost) {
  const double total = sum + term, taken = total - sum;
  lost += (sum - (total - taken)) + (term - taken);
  sum = total;
}

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

template <class Container>
Index length(const Container& items) {
  return static_cast<Index>(items.size());
}

// A read-only view of consecutive items that someone else owns.
template <class T>
class Span {
 public:
  Span() = default;
  Span(const T* data, Index size) : data_(data), size_(size) {}
  Span(const std::vector<T>& items) : data_(items.data()), size_(length(items)) {}

  const T& operator[](Index i) const { return data_[i]; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  Index size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // At most `count` items, from `first` on.
  Span slice(Index first, Index count) const { return {data_ + first, std::min(count, size_ - first)}; }

 private:
  const T* data_ = nullptr;
  Index size_ = 0;
};

using Indices = Span<Index>;

inline std::vector<Index> first_indices(Index count) {
  std::vector<Index> indices(count);
  std::iota(indices.begin(), indices.end(), Index{0});
  return indices;
}

// The indices below `count` that pass a test, in ascending order. There is no branch on its outcome.
template <class Test>
std::vector<Index> indices_where(Index count, Test test) {
  constexpr Index kStretch = 256;
  Index passing[kStretch];
  std::vector<Index> found;
  for (Index first = 0; first < count; first += kStretch) {
    Index passed = 0;
    for (Index i = first, last = std::min(first + kStretch, count); i < last; ++i) {
      passing[passed] = i;
      passed += static_cast<bool>(test(i));
    }
    found.insert(found.end(), passing, passing + passed);
  }
  return found;
}

template <class T>
std::vector<T> gather(const T* values, Indices where) {
  std::vector<T> out(where.size());
  for (Index k = 0; k < where.size(); ++k) out[k] = values[where[k]];
  return out;
}

// A fixed pseudo-random bijection (the SplitMix64 finaliser), for orders that ignore how the rows were sorted.
constexpr std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

// Fisher-Yates, with the same outcome for one seed on every platform.
inline void shuffle(Index* items, Index count, std::uint64_t seed) {
  const std::uint64_t stream = scramble(seed + 1);
  for (Index i = count - 1; i > 0; --i) {
    const double fraction = static_cast<Index>(scramble(stream + i) >> 12) * 0x1p-52;
    std::swap(items[i], items[static_cast<Index>(fraction * (i + 1))]);
  }
}

inline double largest_size(Span<double> values) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

}  // namespace widemargin
