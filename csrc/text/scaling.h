// What svm-scale computes: each feature's range, and the linear map from that range to given limits.
#pragma once

#include <unordered_map>

#include "common/span.h"
#include "text/rows.h"

namespace widemargin::text {

struct Range {
  double least, greatest;
};

struct Feature {
  std::int32_t index;
  Range range;
};

// Finds the features' ranges over any number of blocks. A value that a row leaves out counts as zero.
class RangeFinder {
 public:
  void add(const RowsView& rows);
  std::vector<Feature> features() const;  // by ascending index

 private:
  struct Seen {
    Range range{kInfinity, -kInfinity};
    Index count = 0;
  };
  std::unordered_map<std::int32_t, Seen> seen_;
  Index rows_ = 0;
};

// The ends of the range map exactly to the limits.
inline double scaled(double value, Range range, Range limits) {
  if (value == range.least) return limits.least;
  if (value == range.greatest) return limits.greatest;
  return limits.least + (limits.greatest - limits.least) * (value - range.least) / (range.greatest - range.least);
}

class Scaler {
 public:
  // The features ascend by index.
  Scaler(const std::vector<Feature>& features, Range limits);

  // The scaled pairs, without zeros and without the features that have no range.
  ParsedRows apply(const RowsView& rows) const;
  Index filled_count() const { return length(filled_); }

 private:
  struct Pair {
    std::int32_t index;
    double value;
  };
  std::unordered_map<std::int32_t, Range> ranges_;
  Range limits_;
  std::vector<Pair> filled_;  // what a row gains for each feature that it leaves out, where that is not zero
};

}  // namespace widemargin::text
