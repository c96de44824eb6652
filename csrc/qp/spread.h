// A measure of scale that neither outliers nor ties can set.
#pragma once

#include <cmath>

#include "common/span.h"

namespace widemargin {

// A spread is this many median absolute deviations, which is about 2.7 standard deviations of normal data.
constexpr double kDeviations = 4;

// Reorders the items. Zero if none is positive.
inline double median_of_positive(double* items, Index count) {
  double* const end = std::remove_if(items, items + count, [](double x) { return !(x > 0); });
  if (end == items) return 0;
  double* const middle = items + (end - items - 1) / 2;
  std::nth_element(items, middle, end);
  return *middle;
}

// Of a sample of the finite items. Those equal to the median are left out, so that ties do not make the spread zero.
template <class Item>
double spread(Index count, Item item) {
  constexpr Index kSample = 63;
  double sample[kSample];
  Index size = 0;
  for (Index s = 0; s < std::min(count, kSample); ++s) {
    sample[size] = item(count <= kSample ? s : scramble(s) % count);
    size += std::isfinite(sample[size]);
  }
  if (size == 0) return 0;
  std::nth_element(sample, sample + size / 2, sample + size);
  const double median = sample[size / 2];
  for (Index s = 0; s < size; ++s) sample[s] = std::abs(sample[s] - median);
  return kDeviations * median_of_positive(sample, size);
}

}  // namespace widemargin
