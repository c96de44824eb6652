#pragma once

#include "common/span.h"

namespace widemargin {

// The value that sorting would put at place k. This reorders the values.
inline double kth_smallest(std::vector<double>& values, Index k) {
  std::nth_element(values.begin(), values.begin() + k, values.end());
  return values[k];
}

// The upper of the two middle values, if their count is even.
inline double median(std::vector<double> values) { return kth_smallest(values, length(values) / 2); }

}  // namespace widemargin
