// From measures to kernel values and their weighted sums, while the tile is still in L1. See loops.h for the contracts.
#pragma once

#include "simd/elementary.h"
#include "simd/loops.h"
#include "simd/vector.h"

namespace widemargin {
namespace {

// Rows side by side share the loads of the weights, and hide the latency of one another's polynomials.
constexpr int kRowsTogether = kVectorBytes == 64 ? kTileRows : kTileVectors == 4 ? 3 : 2;

// The kernel values of `RowCount` rows of measures, a vector of columns at a time.
template <Shape S, int RowCount, class Real>
struct Linked {
  static constexpr int kRows = RowCount;

  WM_INLINE void get(Index column, Vec<Real> (&k)[RowCount]) const {
    WM_EACH(r, RowCount) {
      k[r] = load(m.values + (first + r) * m.stride + column);
      if (S == Shape::decay || S == Shape::expansion) k[r] *= m.link.scale;
      if (S == Shape::expansion) k[r] -= load(m.column_norms + column) + m.row_norms[first + r];
      if (S == Shape::cosine) k[r] *= load(m.column_norms + column) * m.row_norms[first + r];
      if (S == Shape::tanimoto) {
        const Vec<Real> in_union = load(m.column_norms + column) + m.row_norms[first + r] - k[r];
        k[r] = in_union == 0 ? splat<Real>(1) : k[r] / in_union;
      }
      if (S == Shape::power || S == Shape::tanh) k[r] = fma(k[r], splat(m.link.scale), splat(m.link.offset));
      if (S == Shape::tanh) k[r] = tanh<Real>(k[r]);
    }
    if (S == Shape::power) power_of_each<Real>(k, m.link.degree);
    if (kIsExponential) exp2_of_each<Real>(k);
  }

  WM_INLINE static Vec<Real> size_of(Vec<Real> k) { return kIsExponential ? k : abs(k); }

  static constexpr bool kIsExponential = S == Shape::exponent || S == Shape::expansion || S == Shape::decay;
  const Measures<Real> m;
  const int first;
};

template <Shape S, class Real, class Use>
WM_INLINE void for_row_groups(const Measures<Real>& m, Use use) {
  int r = 0;
  for (; r + kRowsTogether <= m.row_count; r += kRowsTogether) use(Linked<S, kRowsTogether, Real>{m, r});
  for (; r < m.row_count; ++r) use(Linked<S, 1, Real>{m, r});
}

// Calls use(a Linked) until the rows are covered.
template <class Real, class Use>
WM_INLINE void with_link(const Measures<Real>& m, Use use) {
  switch (m.link.shape) {
    case Shape::identity:
      return for_row_groups<Shape::identity>(m, use);
    case Shape::exponent:
      return for_row_groups<Shape::exponent>(m, use);
    case Shape::expansion:
      return for_row_groups<Shape::expansion>(m, use);
    case Shape::decay:
      return for_row_groups<Shape::decay>(m, use);
    case Shape::power:
      return for_row_groups<Shape::power>(m, use);
    case Shape::tanh:
      return for_row_groups<Shape::tanh>(m, use);
    case Shape::tanimoto:
      return for_row_groups<Shape::tanimoto>(m, use);
    case Shape::cosine:
      return for_row_groups<Shape::cosine>(m, use);
  }
}

template <class Real>
__attribute__((flatten)) void apply(const Measures<Real>& m, Index count, Real* const* out) {
  with_link(m, [=](const auto values) {
    constexpr int kRows = decltype(values)::kRows;
    Real* rows[kRows];
    WM_EACH(r, kRows) rows[r] = out[values.first + r];
    Vec<Real> k[kRows];
    Index c = 0;
    for (; c + kLanes<Real> <= count; c += kLanes<Real>) {
      values.get(c, k);
      WM_EACH(r, kRows) store(rows[r] + c, k[r]);
    }
    if (c == count) return;
    values.get(c, k);
    WM_EACH(r, kRows) store_first(rows[r] + c, k[r], count - c);
  });
}

// Adds to each row's sum and mass, and shows every vector of values to also(column, values).
template <class Real, class Values, class Sum, class Also>
WM_INLINE void sum_rows(const Values values, Index width, const Real* weights, const Real* magnitudes, Sum* sums,
                        Sum* masses, Also also) {
  constexpr int kRows = Values::kRows;
  constexpr Index kRun = kRunVectors * kLanes<Real>;
  Vec<Real> sum[kRows] = {}, mass[kRows] = {}, k[kRows];
  for (Index first = 0; first < width; first += kRun) {
    Vec<Real> part[kRows] = {};
    const Index last = min(first + kRun, width);
    for (Index c = first; c < last; c += kLanes<Real>) {
      values.get(c, k);
      const Vec<Real> weight = load(weights + c), magnitude = load(magnitudes + c);
      WM_EACH(r, kRows) {
        part[r] = fma(k[r], weight, part[r]);
        mass[r] = fma(values.size_of(k[r]), magnitude, mass[r]);
      }
      also(c, k);
    }
    WM_EACH(r, kRows) sum[r] += part[r];
  }
  WM_EACH(r, kRows) {
    sums[values.first + r] += sum_of<Real>(sum[r]);
    masses[values.first + r] += sum_of<Real>(mass[r]);
  }
}

template <class Real>
__attribute__((flatten)) void apply_and_sum(const Measures<Real>& m, Index width, const Real* weights,
                                            const Real* magnitudes, double* sums, double* masses) {
  with_link(
      m, [=](const auto values) { sum_rows(values, width, weights, magnitudes, sums, masses, [](Index, auto&) {}); });
}

template <class Real>
__attribute__((flatten)) void apply_both_ways(const Measures<Real>& m, Index width, const WeightedSums<Real>& rows,
                                              const WeightedSums<Real>& columns) {
  with_link(m, [=](const auto values) {
    sum_rows(values, width, columns.weights, columns.magnitudes, rows.sums, rows.masses, [=](Index c, auto& k) {
      Vec<Real> sum{}, mass{};
      WM_EACH(r, decltype(values)::kRows) {
        sum = fma(k[r], splat(rows.weights[values.first + r]), sum);
        mass = fma(values.size_of(k[r]), splat(rows.magnitudes[values.first + r]), mass);
      }
      store(columns.sums + c, load(columns.sums + c) + sum);
      store(columns.masses + c, load(columns.masses + c) + mass);
    });
  });
}

template <class Real>
__attribute__((flatten)) void apply_and_spread(const Measures<Real>& m, Index width, const Real* weights, Real* sums,
                                               Real* masses) {
  for_row_groups<Shape::decay>(m, [=](const auto values) {
    constexpr int kRows = decltype(values)::kRows;
    Vec<Real> weight[kRows], magnitude[kRows], k[kRows];
    WM_EACH(r, kRows) {
      weight[r] = splat(weights[values.first + r]);
      magnitude[r] = abs(weight[r]);
    }
    for (Index c = 0; c < width; c += kLanes<Real>) {
      values.get(c, k);
      Vec<Real> sum = load(sums + c), mass = load(masses + c);
      WM_EACH(r, kRows) {
        sum = fma(k[r], weight[r], sum);
        mass = fma(k[r], magnitude[r], mass);
      }
      store(sums + c, sum);
      store(masses + c, mass);
    }
  });
}

}  // namespace
}  // namespace widemargin
