// Products with rows of the data. See linear_loops.h for the contracts.
#pragma once

#include "simd/linear_loops.h"
#include "simd/vector.h"

namespace widemargin {
namespace {

using Doubles = Vec<double>;
constexpr int kDoubles = kLanes<double>;

// Calls visit(column, value, turn) for each entry of a row. The turn picks one of four running sums: it goes 0, 1, 2,
// 3, 0, ..., and is 0 for the last count % 4 entries.
template <class Real, class Visit>
WM_INLINE void for_each_entry(const DataRows<Real>& X, Index row, Visit visit) {
  // The column of entry e is column_at(first + e * step).
  const auto walk = [&](const Real* values, Index count, Index first, Index step, auto column_at)
                        __attribute__((always_inline)) {
                          const Real* const end = values + count;
                          Index place = first;
                          for (; end - values >= 4; values += 4) {
                            WM_EACH(turn, 4) {
                              visit(column_at(place), double{values[turn]}, turn);
                              place += step;
                            }
                          }
                          for (; values < end; ++values) {
                            visit(column_at(place), double{*values}, 0);
                            place += step;
                          }
                        };
  if (X.starts) {
    const Index first = X.starts[row], count = X.starts[row + 1] - first;
    const auto column_at = [columns = X.columns](Index place) { return Index{columns[place]}; };
    walk(X.values + first, count, first * X.column_step, X.column_step, column_at);
  } else {
    walk(X.values + row * X.stride, X.features, 0, 1, [](Index place) { return place; });
  }
}

// The hardware does not prefetch rows that are visited out of order.
template <class Real>
WM_INLINE void prefetch_row(const DataRows<Real>& X, Index row) {
  constexpr Index kLine = 64, kEach = kLine / sizeof(Real), kMostEntries = 128;
  if (!X.starts) {
    const Real* x = X.values + row * X.stride;
    for (Index k = 0; k < min(X.features, kMostEntries); k += kEach) __builtin_prefetch(x + k);
    return;
  }
  // The number of lines is fixed, since a branch on the row's length would be mispredicted.
  const Index first = X.starts[row], last = X.starts[row + 1];
  const auto fetch = [&](int lines) __attribute__((always_inline)) {
    WM_EACH(k, lines) __builtin_prefetch(X.values + min(first + k * kEach, last));
    WM_EACH(k, lines / 2 + 1) __builtin_prefetch(X.columns + min(first + k * (kLine / 4), last) * X.column_step);
  };
  if (last - first <= 2 * kEach) {
    fetch(3);
  } else {
    fetch(10);
  }
}

template <class Real>
WM_INLINE bool is_vectorised(const DataRows<Real>& X) {
  return !X.starts && X.features >= kDoubles;
}

// A dense row ends with a vector that overlaps the one before. This is 1 in its new lanes, and 0 in the others.
WM_INLINE Doubles tail_mask(Index features) {
  Doubles mask;
  WM_EACH(lane, kDoubles) mask[lane] = lane + (features - 1) % kDoubles + 1 >= kDoubles;
  return mask;
}

// `Count` dense rows against w, or each against itself if there is none. Each has two running sums.
template <int Count, bool Squares, class Real>
WM_INLINE void dense_dots(const Real* const* x, Index features, const double* w, Doubles mask, double* out) {
  const Index tail = features - kDoubles;
  const auto other = [&](int r, Index k) { return Squares ? widen(x[r] + k) : load(w + k); };
  Doubles even[Count] = {}, odd[Count];
  WM_EACH(r, Count) odd[r] = widen(x[r] + tail) * (other(r, tail) * mask);
  Index k = 0;
  for (; k + kDoubles < tail; k += 2 * kDoubles) {
    WM_EACH(r, Count) even[r] = fma(widen(x[r] + k), other(r, k), even[r]);
    WM_EACH(r, Count) odd[r] = fma(widen(x[r] + k + kDoubles), other(r, k + kDoubles), odd[r]);
  }
  if (k < tail) WM_EACH(r, Count) even[r] = fma(widen(x[r] + k), other(r, k), even[r]);
  WM_EACH(r, Count) out[r] = sum_of<double>(even[r] + odd[r]);
}

template <int Count, class Real>
WM_INLINE void add_dense(const Real* const* x, Index features, const double* weights, double* sum) {
  Doubles factors[Count];
  WM_EACH(r, Count) factors[r] = splat(weights[r]);
  const auto terms = [&](Index k) {
    Doubles total = factors[0] * widen(x[0] + k);
    WM_EACH(r, Count - 1) total = fma(factors[r + 1], widen(x[r + 1] + k), total);
    return total;
  };
  // The tail is read before its neighbour is written, since a load that straddles two stores must wait for both.
  const Index tail = features - kDoubles;
  const Doubles last = load(sum + tail) + terms(tail);
  for (Index k = 0; k < tail; k += kDoubles) store(sum + k, load(sum + k) + terms(k));
  store(sum + tail, last);
}

template <class Real>
WM_INLINE double row_dot(const DataRows<Real>& X, Index row, const double* w, Doubles mask) {
  double sums[4] = {};
  if (is_vectorised(X)) {
    const Real* x = X.values + row * X.stride;
    dense_dots<1, false>(&x, X.features, w, mask, sums);
    return sums[0];
  }
  for_each_entry(X, row, [&](Index j, double x, int turn) { sums[turn] += x * w[j]; });
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

template <class Real>
WM_INLINE void add_row(const DataRows<Real>& X, Index row, double weight, double* sum) {
  if (is_vectorised(X)) {
    const Real* x = X.values + row * X.stride;
    add_dense<1>(&x, X.features, &weight, sum);
  } else {
    for_each_entry(X, row, [&](Index j, double x, int) { sum[j] += weight * x; });
  }
}

constexpr int kRowsAtOnce = 4;
constexpr Index kRowsAhead = 8;

template <class Real>
void dots(const DataRows<Real>& data, const Index* rows, Index count, const double* w, double* out) {
  const DataRows<Real> X = data;
  const Doubles mask = tail_mask(X.features);
  const bool is_scattered = count > 1 && rows[count - 1] - rows[0] != count - 1;
  const Index vectorised_rows = is_vectorised(X) ? count : 0;
  Index r = 0;
  for (; r + kRowsAtOnce <= vectorised_rows; r += kRowsAtOnce) {
    const Real* x[kRowsAtOnce];
    WM_EACH(k, kRowsAtOnce) x[k] = X.values + rows[r + k] * X.stride;
    if (is_scattered) WM_EACH(k, kRowsAtOnce) prefetch_row(X, rows[min(r + kRowsAhead + k, count - 1)]);
    dense_dots<kRowsAtOnce, false>(x, X.features, w, mask, out + r);
  }
  for (; r < count; ++r) {
    if (is_scattered) prefetch_row(X, rows[min(r + kRowsAhead, count - 1)]);
    out[r] = row_dot(X, rows[r], w, mask);
  }
}

template <class Real>
void add_rows(const DataRows<Real>& data, const Index* rows, const double* weights, Index count, double* sum) {
  const DataRows<Real> X = data;
  constexpr int kAtOnce = 2 * kRowsAtOnce;
  const Index vectorised_rows = is_vectorised(X) ? count : 0;
  Index r = 0;
  for (; r + kAtOnce <= vectorised_rows; r += kAtOnce) {
    const Real* x[kAtOnce];
    WM_EACH(k, kAtOnce) x[k] = X.values + rows[r + k] * X.stride;
    add_dense<kAtOnce>(x, X.features, weights + r, sum);
  }
  for (; r < count; ++r) {
    if (r + kRowsAhead < count) prefetch_row(X, rows[r + kRowsAhead]);
    add_row(X, rows[r], weights[r], sum);
  }
}

template <class Real>
double add_projections(const DataRows<Real>& data, const Index* rows, const double* scales, Index count,
                       const double* w, double offset, double* sum) {
  const DataRows<Real> X = data;
  const Doubles mask = tail_mask(X.features);
  constexpr int kAtOnce = 2 * kRowsAtOnce;
  double total = 0, weights[kAtOnce];
  const Index vectorised_rows = is_vectorised(X) ? count : 0;
  Index r = 0;
  for (; r + kAtOnce <= vectorised_rows; r += kAtOnce) {
    const Real* x[kAtOnce];
    WM_EACH(k, kAtOnce) x[k] = X.values + rows[r + k] * X.stride;
    WM_EACH(k, kAtOnce) prefetch_row(X, rows[min(r + kRowsAhead + k, count - 1)]);
    WM_EACH(k, 2) dense_dots<kRowsAtOnce, false>(x + k * kRowsAtOnce, X.features, w, mask, weights + k * kRowsAtOnce);
    WM_EACH(k, kAtOnce) {
      weights[k] = scales[r + k] * (weights[k] + offset);
      total += weights[k];
    }
    add_dense<kAtOnce>(x, X.features, weights, sum);
  }
  for (; r < count; ++r) {
    prefetch_row(X, rows[min(r + kRowsAhead, count - 1)]);
    const double weight = scales[r] * (row_dot(X, rows[r], w, mask) + offset);
    add_row(X, rows[r], weight, sum);
    total += weight;
  }
  return total;
}

template <class Real>
void squared_norms(const DataRows<Real>& data, Index first, Index count, double* out) {
  const DataRows<Real> X = data;
  const Doubles mask = tail_mask(X.features);
  for (Index r = 0; r < count; ++r) {
    if (is_vectorised(X)) {
      const Real* x = X.values + (first + r) * X.stride;
      dense_dots<1, true>(&x, X.features, nullptr, mask, out + r);
    } else {
      double sums[4] = {};
      for_each_entry(X, first + r, [&](Index, double x, int turn) { sums[turn] += x * x; });
      out[r] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
  }
}

// A row against `Vectors` vectors of each line of W. Few vectors get several running sums each.
template <int Vectors, class Real>
WM_INLINE void row_times_vectors(const DataRows<Real>& X, Index row, const double* W, Index stride, Doubles* out) {
  constexpr int kTurns = Vectors > 2 ? 1 : 4;
  Doubles sums[4][Vectors] = {};
  for_each_entry(X, row, [&](Index j, double x, int turn) __attribute__((always_inline)) {
    Doubles* sum = sums[turn % kTurns];
    WM_EACH(v, Vectors) sum[v] = fma(splat(x), load(W + j * stride + v * kDoubles), sum[v]);
  });
  WM_EACH(v, Vectors) out[v] = (sums[0][v] + sums[1][v]) + (sums[2][v] + sums[3][v]);
}

template <int Vectors, class Real>
WM_INLINE void add_outer_vectors(const DataRows<Real>& X, Index row, const Doubles* factors, Index stride, double* W) {
  for_each_entry(X, row, [&](Index j, double x, int) __attribute__((always_inline)) {
    double* line = W + j * stride;
    WM_EACH(v, Vectors) store(line + v * kDoubles, fma(splat(x), factors[v], load(line + v * kDoubles)));
  });
}

template <int Count>
struct Constant {
  static constexpr int value = Count;
};

// Covers the whole vectors of [0, width) by calls of use(Constant<vectors>, first lane). Returns the lanes covered.
template <class Use>
WM_INLINE Index by_vectors(Index width, Use use) {
  Index c = 0;
  for (; c + 8 * kDoubles <= width; c += 8 * kDoubles) use(Constant<8>{}, c);
  for (; c + 4 * kDoubles <= width; c += 4 * kDoubles) use(Constant<4>{}, c);
  for (; c + 2 * kDoubles <= width; c += 2 * kDoubles) use(Constant<2>{}, c);
  for (; c + kDoubles <= width; c += kDoubles) use(Constant<1>{}, c);
  return c;
}

template <class Real>
void row_times(const DataRows<Real>& data, Index row, const double* W, Index width, double* out) {
  const DataRows<Real> X = data;
  const auto vectors = [&](auto count, Index c) {
    Doubles sums[count.value];
    row_times_vectors<count.value>(X, row, W + c, width, sums);
    WM_EACH(v, count.value) store(out + c + v * kDoubles, sums[v]);
  };
  Index c = by_vectors(width, vectors);
  if (0 < c && c < width) {  // the last vector overlaps the one before
    vectors(Constant<1>{}, width - kDoubles);
    return;
  }
  for (; c < width; ++c) {
    double sums[4] = {};
    for_each_entry(X, row, [&](Index j, double x, int turn) { sums[turn] += x * W[j * width + c]; });
    out[c] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
}

template <class Real>
void pack(const DataRows<Real>& X, Index row, Index column, double constant, double factor, Index width,
          Index group_step, double* out) {
  constexpr unsigned kGroup = kTileVectors * kDoubles;
  const auto place = [&](std::uint64_t j) { return out + j / kGroup * group_step + j % kGroup; };
  const Real* x = X.values + row * X.stride;
  const Index whole = X.starts ? 0 : X.features / kDoubles * kDoubles;
  for (Index j = 0; j < whole; j += kDoubles) store(place(j), factor * widen(x + j));
  for (Index j = whole; j < width; j += kDoubles) store(place(j), Doubles{});
  if (X.starts) {
    for_each_entry(X, row, [&](Index j, double value, int) { *place(j) += factor * value; });
  } else {
    for (Index j = whole; j < X.features; ++j) *place(j) = factor * x[j];
  }
  *place(column) = factor * constant;
}

}  // namespace
}  // namespace widemargin
