// The one-vs-one layout. Pairs run (0, 1), (0, 2), ..., (1, 2), ..., and score positive for their first class. Items,
// such as support vectors, are grouped by class. Each has one coefficient against every other class, in its own line.
#pragma once

#include "common/span.h"

namespace widemargin {

// A model without classes is the pair {0, 0}.
struct Pair {
  Index i, j;
};

constexpr Index pair_count(Index classes) { return classes * (classes - 1) / 2; }
// The place of the pair i < j.
constexpr Index pair_index(Index i, Index j, Index classes) { return i * (2 * classes - i - 1) / 2 + j - i - 1; }
// The line in which an item of class `own` has its coefficient against class `other`.
constexpr Index line_against(Index own, Index other) { return other - (other > own); }
constexpr Index output_count(Index classes) { return std::max<Index>(pair_count(classes), 1); }
constexpr Index line_count(Index classes) { return std::max<Index>(classes - 1, 1); }

// The pair of each output.
inline std::vector<Pair> pairs_of(Index classes) {
  if (classes == 1) return {{0, 0}};
  std::vector<Pair> pairs;
  for (Index i = 0; i < classes; ++i) {
    for (Index j = i + 1; j < classes; ++j) pairs.push_back({i, j});
  }
  return pairs;
}

class PairLayout {
 public:
  explicit PairLayout(Indices class_sizes) : starts_(class_sizes.size() + 1) {
    std::partial_sum(class_sizes.begin(), class_sizes.end(), starts_.begin() + 1);
  }

  Index classes() const { return length(starts_) - 1; }
  Index items() const { return starts_.back(); }
  // Where each class begins, and then the end.
  const std::vector<Index>& starts() const { return starts_; }
  Index size_of(Index c) const { return starts_[c + 1] - starts_[c]; }
  Index size_of(Pair pair) const { return size_of(pair.i) + (pair.i == pair.j ? 0 : size_of(pair.j)); }
  Index output_of(Pair pair) const { return pair.i == pair.j ? 0 : pair_index(pair.i, pair.j, classes()); }

  // Calls visit(item, its line of coefficients, +1 in the first class or else -1) for each item of the pair.
  template <class Visit>
  void for_each_item(Pair pair, Visit visit) const {
    for (Index s = starts_[pair.i]; s < starts_[pair.i + 1]; ++s) visit(s, line_against(pair.i, pair.j), 1.0);
    if (pair.i == pair.j) return;
    for (Index s = starts_[pair.j]; s < starts_[pair.j + 1]; ++s) visit(s, line_against(pair.j, pair.i), -1.0);
  }

 private:
  std::vector<Index> starts_;
};

}  // namespace widemargin
