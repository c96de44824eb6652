// A sparse row against a panel that is stored by feature. See loops.h for the contracts.
#pragma once

#include "simd/loops.h"
#include "simd/vector.h"

namespace widemargin {
namespace {

template <int Vectors, class Real>
WM_INLINE void combine_line_vectors(const Real* table, const std::int32_t* lines, const double* values, Index terms,
                                    Index stride, Real* out) {
  Vec<Real> sums[Vectors] = {};
  for (Index k = 0; k < terms; ++k) {
    const Vec<Real> weight = splat(static_cast<Real>(values[k]));
    const Real* line = table + lines[k] * stride;
    WM_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[v] = fma(weight, load(line + v * kLanes<Real>), sums[v]);
  }
  WM_UNROLL
  for (int v = 0; v < Vectors; ++v) store(out + v * kLanes<Real>, sums[v]);
}

template <class Real>
void combine_lines(const Real* table, Index stride, const std::int32_t* lines, const double* values, Index terms,
                   Index count, Real* out) {
  constexpr int kStep = kLanes<Real>;
  Index c = 0;
  for (; c + 8 * kStep <= count; c += 8 * kStep)
    combine_line_vectors<8>(table + c, lines, values, terms, stride, out + c);
  for (; c + 4 * kStep <= count; c += 4 * kStep)
    combine_line_vectors<4>(table + c, lines, values, terms, stride, out + c);
  for (; c + 2 * kStep <= count; c += 2 * kStep)
    combine_line_vectors<2>(table + c, lines, values, terms, stride, out + c);
  if (c < count) combine_line_vectors<1>(table + c, lines, values, terms, stride, out + c);
}

// Lists are short and of all lengths, so a loop over each would mostly wait on branches. Their terms are first laid end
// to end, a padded chunk at a time, and only then added.
template <class Real, class Term>
WM_INLINE void scatter_terms(const List<Real>* lists, Index list_count, const Lane* lanes, const Real* values,
                             Real* out, Term term) {
  constexpr Index kFlat = 1024;
  Lane flat_lanes[kFlat + kPad];
  Real terms[kFlat + kPad];
  Index size = 0;
  const auto flush = [&] {
    WM_UNROLL
    for (Index e = 0; e < size; ++e) out[flat_lanes[e]] += terms[e];
    size = 0;
  };
  for (Index l = 0; l < list_count; ++l) {
    const Vec<Real> weight = splat(lists[l].weight);
    Index at = lists[l].first, left = lists[l].count;
    do {
      __builtin_memcpy(flat_lanes + size, lanes + at, kPad * sizeof(Lane));
      WM_UNROLL
      for (int k = 0; k < kPad; k += kLanes<Real>) store(terms + size + k, term(weight, load(values + at + k)));
      size += min(kPad, left);
      if (size >= kFlat) flush();
      at += kPad;
      left -= kPad;
    } while (left > 0);
  }
  flush();
}

template <class Real>
void scatter(Measure kind, const List<Real>* lists, Index list_count, const Lane* lanes, const Real* values,
             Real* out) {
  using V = Vec<Real>;
  const auto add = [=](auto term) { scatter_terms(lists, list_count, lanes, values, out, term); };
  if (kind == Measure::overlap) {
    add([](V a, V b) { return min(max(a < 0 ? -b : b, V{}), abs(a)); });
  } else if (kind == Measure::chi2_distance) {
    add([](V a, V b) { return (a + a) * share_of(b, a + b); });
  } else {
    add([](V a, V b) { return a * b; });
  }
}

}  // namespace
}  // namespace widemargin
