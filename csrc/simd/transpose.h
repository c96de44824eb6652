// Transposition, a square of vectors at a time. See loops.h for the contract.
#pragma once

#include "simd/loops.h"
#include "simd/vector.h"

namespace widemargin {
namespace {

// Lanes of a and b in turn, from lane `First` on. Compilers make one shuffle of this.
template <int First, class Real, int... Lanes>
WM_INLINE Vec<Real> zip(Vec<Real> a, Vec<Real> b) {
  if constexpr (sizeof...(Lanes) < kLanes<Real>) {
    return zip<First, Real, Lanes..., sizeof...(Lanes)>(a, b);
  } else {
    return Vec<Real>{(Lanes % 2 ? b : a)[First + Lanes / 2]...};
  }
}

// Each perfect shuffle moves one bit of the row number into the lane number.
template <class Real>
WM_INLINE void transpose_square(Vec<Real> (&square)[kLanes<Real>]) {
  constexpr int kHalf = kLanes<Real> / 2;
  WM_UNROLL
  for (int done = 1; done < kLanes<Real>; done *= 2) {
    Vec<Real> next[kLanes<Real>];
    WM_UNROLL
    for (int r = 0; r < kHalf; ++r) {
      next[2 * r] = zip<0, Real>(square[r], square[r + kHalf]);
      next[2 * r + 1] = zip<kHalf, Real>(square[r], square[r + kHalf]);
    }
    WM_UNROLL
    for (int r = 0; r < kLanes<Real>; ++r) square[r] = next[r];
  }
}

// square[c] = column `first + c` of the first rows.
template <class Real>
WM_INLINE void load_columns(const Real* const* rows, Index first, Vec<Real> (&square)[kLanes<Real>]) {
  WM_EACH(k, kLanes<Real>) square[k] = load(rows[k] + first);
  transpose_square<Real>(square);
}

#if defined(__AVX2__) && !defined(__AVX512F__)
// AVX2 zips only within the halves of a vector, so the loads put each half where it belongs.
WM_INLINE void load_columns(const float* const* rows, Index first, Vec<float> (&square)[8]) {
  WM_EACH(half, 2) {
    __m256 a[4], b[4];
    WM_EACH(r, 4) a[r] = _mm256_loadu2_m128(rows[r + 4] + first + 4 * half, rows[r] + first + 4 * half);
    WM_EACH(r, 2) {
      b[2 * r] = _mm256_unpacklo_ps(a[r], a[r + 2]);
      b[2 * r + 1] = _mm256_unpackhi_ps(a[r], a[r + 2]);
    }
    WM_EACH(r, 2) {
      square[4 * half + 2 * r] = _mm256_unpacklo_ps(b[r], b[r + 2]);
      square[4 * half + 2 * r + 1] = _mm256_unpackhi_ps(b[r], b[r + 2]);
    }
  }
}

WM_INLINE void load_columns(const double* const* rows, Index first, Vec<double> (&square)[4]) {
  WM_EACH(half, 2) {
    __m256d a[2];
    WM_EACH(r, 2) a[r] = _mm256_loadu2_m128d(rows[r + 2] + first + 2 * half, rows[r] + first + 2 * half);
    square[2 * half] = _mm256_unpacklo_pd(a[0], a[1]);
    square[2 * half + 1] = _mm256_unpackhi_pd(a[0], a[1]);
  }
}
#endif

template <class Real>
void transpose(const Real* const* from, Index first_column, Index rows, Index columns, Real* const* to,
               Index first_place) {
  constexpr int kSide = kLanes<Real>;
  const Index whole_rows = rows / kSide * kSide, whole_columns = columns / kSide * kSide;
  for (Index c = 0; c < whole_columns; c += kSide) {
    for (Index r = 0; r < whole_rows; r += kSide) {
      Vec<Real> square[kSide];
      load_columns(from + r, first_column + c, square);
      WM_UNROLL
      for (int k = 0; k < kSide; ++k) store(to[c + k] + first_place + r, square[k]);
    }
  }
  // What the squares leave: the last rows of their columns, and then the last columns.
  const auto copy_column = [&](Index c, Index first_row) {
    for (Index r = first_row; r < rows; ++r) to[c][first_place + r] = from[r][first_column + c];
  };
  if (whole_rows < rows) {
    for (Index c = 0; c < whole_columns; ++c) copy_column(c, whole_rows);
  }
  for (Index c = whole_columns; c < columns; ++c) copy_column(c, 0);
}

}  // namespace
}  // namespace widemargin
