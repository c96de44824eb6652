#pragma once

#include <cstdint>
#include <vector>

#include "common/span.h"

namespace widemargin {

// Where a sparse panel keeps each feature. Its size follows the panel's entries, however many features there are.
class ColumnIndex {
 public:
  struct Entry {
    std::int32_t column = -1;
    // The feature's entries are [first, first + count) of the panel's lists. If count is kDense, it is dense row
    // `first`.
    std::int32_t count = 0;
    Index first = 0;
  };
  static constexpr std::int32_t kDense = -1;

  // Empties the index, and makes room for `distinct` of `columns` features.
  void reset(Index columns, Index distinct) {
    int bits = 1;
    while ((Index{1} << bits) < distinct + distinct / 2) ++bits;
    direct_ = columns <= (Index{1} << bits);
    shift_ = 64 - bits;
    entries_.assign(direct_ ? columns : Index{1} << bits, Entry{});
  }

  // The feature's entry, or a vacant one, whose count is zero.
  const Entry& find(std::int32_t column) const { return entries_[slot(column)]; }

  Entry& insert(std::int32_t column) {
    Entry& entry = entries_[slot(column)];
    entry.column = column;
    return entry;
  }

  void prefetch(std::int32_t column) const { __builtin_prefetch(&entries_[home(column)]); }
  std::vector<Entry>& entries() { return entries_; }

 private:
  // Fibonacci hashing, with linear probing.
  std::size_t home(std::int32_t column) const {
    return direct_ ? column : (static_cast<std::uint64_t>(column) * 0x9e3779b97f4a7c15ULL) >> shift_;
  }

  std::size_t slot(std::int32_t column) const {
    std::size_t at = home(column);
    if (direct_) return at;
    while (entries_[at].column != column && entries_[at].column >= 0) at = (at + 1) & (entries_.size() - 1);
    return at;
  }

  std::vector<Entry> entries_;
  bool direct_ = true;
  int shift_ = 0;
};

}  // namespace widemargin
