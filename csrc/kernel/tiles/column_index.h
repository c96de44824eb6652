#pragma once

#include <cstdint>
#include <vector>

#include "common/span.h"

namespace widemargin {

// Where a sparse panel keeps each feature. Its size follows the panel's entries, however many features there are.
class ColumnIndex {
 public:
  // The feature's entries are [first, first + count) of the panel's lists. If count is kDense, it is dense row `first`.
  struct Place {
    std::int64_t count : 16;
    std::int64_t first : 48;
  };
  static constexpr int kDense = -1;

  // Empties the index, and makes room for `distinct` of `columns` features.
  void reset(Index columns, Index distinct) {
    int bits = 1;
    while ((Index{1} << bits) < distinct + distinct / 2) ++bits;
    const Index slots = Index{1} << bits;
    is_direct_ = columns * sizeof(Place) <= slots * (sizeof(Place) + sizeof(std::int32_t));
    shift_ = 64 - bits;
    places_.assign(is_direct_ ? columns : slots, Place{});
    keys_.assign(is_direct_ ? 0 : slots, -1);
  }

  // The feature's place, or a vacant one, whose count is zero.
  Place find(std::int32_t column) const { return places_[slot(column)]; }

  Place& insert(std::int32_t column) {
    const std::size_t at = slot(column);
    if (!is_direct_) keys_[at] = column;
    return places_[at];
  }

  void prefetch(std::int32_t column) const {
    __builtin_prefetch(&places_[home(column)]);
    if (!is_direct_) __builtin_prefetch(&keys_[home(column)]);
  }

  double bytes() const { return places_.size() * sizeof(Place) + keys_.size() * sizeof(std::int32_t); }

 private:
  // Fibonacci hashing, with linear probing.
  std::size_t home(std::int32_t column) const {
    return is_direct_ ? column : (static_cast<std::uint64_t>(column) * 0x9e3779b97f4a7c15ULL) >> shift_;
  }

  std::size_t slot(std::int32_t column) const {
    std::size_t at = home(column);
    if (is_direct_) return at;
    while (keys_[at] != column && keys_[at] >= 0) at = (at + 1) & (keys_.size() - 1);
    return at;
  }

  std::vector<Place> places_;
  std::vector<std::int32_t> keys_;
  bool is_direct_ = true;
  int shift_ = 0;
};

}  // namespace widemargin
