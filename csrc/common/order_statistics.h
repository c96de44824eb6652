#pragma once

#include <utility>

#include "common/span.h"

namespace widemargin {

// The value that sorting would put at place k. This reorders the values.
inline double kth_smallest(std::vector<double>& values, Index k) {
  std::nth_element(values.begin(), values.begin() + k, values.end());
  return values[k];
}

// The upper of the two middle values, if their count is even.
inline double median(std::vector<double> values) { return kth_smallest(values, length(values) / 2); }

// Puts the `count` items of the greatest key first, in descending order. Of equal keys, the greater item comes first.
template <class Key>
void sort_greatest_first(std::vector<Index>& items, Index count, Key key) {
  std::partial_sort(items.begin(), items.begin() + count, items.end(),
                    [&](Index a, Index b) { return std::pair(key(a), a) > std::pair(key(b), b); });
}

}  // namespace widemargin
