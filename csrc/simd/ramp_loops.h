// Coefficients as functions of their residuals. See linear_loops.h for the contracts.
#pragma once

#include "simd/data_loops.h"

namespace widemargin {
namespace {

// Soft thresholding.
template <class V>
WM_INLINE V shrink(V x, V threshold) {
  return x - min(max(x, -threshold), threshold);
}

// b(z) and b'(z).
WM_INLINE void ramp_at(const Ramp& ramp, Doubles lower, Doubles upper, Doubles z, Doubles& b, Doubles& slope) {
  const Doubles rate = max(upper, -lower) * ramp.sigma, epsilon = splat(ramp.epsilon);
  const Doubles x = rate * shrink(z, epsilon), floor = lower * ramp.stretch, ceiling = upper * ramp.stretch;
  b = min(max(x, floor), ceiling);
  slope = ((x > floor) & (x < ceiling) & (abs(z) >= epsilon)) ? rate : Doubles{};
}

// Calls use(k, read, lanes) for each vector of [first, last). Lanes past the end read as zero.
template <class Use>
WM_INLINE void for_each_vector(Index first, Index last, Use use) {
  Index k = first;
  for (; k + kDoubles <= last; k += kDoubles) use(k, [k](const double* from) { return load(from + k); }, kDoubles);
  if (k < last) use(k, [&](const double* from) { return load_first(from + k, last - k); }, last - k);
}

void slope_at(const Ramp& given, const double* z, const double* b, const double* along, double t, Index first,
              Index last, double* sums) {
  const Ramp ramp = given;
  Doubles value{}, derivative{};
  for_each_vector(first, last, [&](Index, auto read, Index) __attribute__((always_inline)) {
    const Doubles a = read(along);
    Doubles next, slope;
    ramp_at(ramp, read(ramp.lower), read(ramp.upper), read(z) - t * a, next, slope);
    value = fma(a, read(b) - next, value);
    derivative = fma(a * a, slope, derivative);
  });
  sums[0] = sum_of<double>(value);
  sums[1] = sum_of<double>(derivative);
}

void advance(const Ramp& given, double* z, double* b, const double* along, double t, const Index* variables,
             Index first, Index last, Changes& changes) {
  const Ramp ramp = given;
  Changes out = changes;
  for_each_vector(first, last, [&](Index k, auto read, Index lanes) __attribute__((always_inline)) {
    const Doubles moved = read(z) - t * read(along);
    Doubles next, slope;
    ramp_at(ramp, read(ramp.lower), read(ramp.upper), moved, next, slope);
    const Doubles change = next - read(b);
    const auto has_changed = change != 0, is_free = slope != 0;
    if (lanes == kDoubles) {
      store(z + k, moved);
      store(b + k, next);
    } else {
      store_first(z + k, moved, lanes);
      store_first(b + k, next, lanes);
    }
    // Every variable is written to both lists, and kept by advancing the count. A true comparison is -1 in its lane.
    WM_EACH(lane, lanes) {
      const Index v = variables[k + lane];
      out.free[out.free_count] = v;
      out.changed[out.changed_count] = v;
      out.amounts[out.changed_count] = change[lane];
      out.changed_count -= has_changed[lane];
      out.free_count -= is_free[lane];
    }
  });
  changes = out;
}

}  // namespace
}  // namespace widemargin
