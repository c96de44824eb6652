// Loops along contiguous rows. See loops.h for the contracts.
#pragma once

#include "simd/loops.h"
#include "simd/vector.h"

namespace widemargin {
namespace {

template <class Real>
double centre_row(const double* in, const double* centre, double scale, Index count, Real* out) {
  constexpr int kStep = kLanes<double>;
  using Narrow = typename VectorOf<Real, kStep * sizeof(Real)>::type;
  Vec<double> norms[4] = {};
  const auto convert = [&](Index at, Vec<double>& norm) {
    const Vec<double> x = load(in + at) - load(centre + at);
    norm = fma(x, x, norm);
    const Narrow narrow = __builtin_convertvector(x * scale, Narrow);
    __builtin_memcpy(out + at, &narrow, sizeof narrow);
  };
  Index k = 0;
  for (; k + 4 * kStep <= count; k += 4 * kStep) {
    WM_EACH(v, 4) convert(k + v * kStep, norms[v]);
  }
  for (; k + kStep <= count; k += kStep) convert(k, norms[0]);
  double total = sum_of<double>((norms[0] + norms[1]) + (norms[2] + norms[3]));
  for (; k < count; ++k) {
    const double x = in[k] - centre[k];
    total += x * x;
    out[k] = static_cast<Real>(x * scale);
  }
  return total;
}

template <class Real>
Real dot(const Real* a, const Real* b, Index count) {
  constexpr int kStep = kLanes<Real>;
  Vec<Real> sums[4] = {};
  Index k = 0;
  for (; k + 4 * kStep <= count; k += 4 * kStep) {
    WM_UNROLL
    for (int v = 0; v < 4; ++v) sums[v] = fma(load(a + k + v * kStep), load(b + k + v * kStep), sums[v]);
  }
  for (; k + kStep <= count; k += kStep) sums[0] = fma(load(a + k), load(b + k), sums[0]);
  if (k < count) sums[1] = fma(load_first(a + k, count - k), load_first(b + k, count - k), sums[1]);
  return sum_of<Real>((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

template <int Vectors, class Real>
WM_INLINE void combine_vectors(const Real* const* rows, const Real* weights, Index row_count, Index first, Real* out) {
  Vec<Real> sums[Vectors];
  WM_UNROLL
  for (int v = 0; v < Vectors; ++v) sums[v] = load(out + v * kLanes<Real>);
  for (Index k = 0; k < row_count; ++k) {
    const Vec<Real> weight = splat(weights[k]);
    const Real* row = rows[k] + first;
    WM_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[v] = fma(weight, load(row + v * kLanes<Real>), sums[v]);
  }
  WM_UNROLL
  for (int v = 0; v < Vectors; ++v) store(out + v * kLanes<Real>, sums[v]);
}

template <class Real>
void combine(const Real* const* rows, const Real* weights, Index row_count, Index first, Index count, Real* out) {
  constexpr int kStep = kLanes<Real>;
  Index c = 0;
  for (; c + 8 * kStep <= count; c += 8 * kStep) combine_vectors<8>(rows, weights, row_count, first + c, out + c);
  for (; c + 4 * kStep <= count; c += 4 * kStep) combine_vectors<4>(rows, weights, row_count, first + c, out + c);
  for (; c + kStep <= count; c += kStep) combine_vectors<1>(rows, weights, row_count, first + c, out + c);
  if (c == count) return;
  Vec<Real> sum = load_first(out + c, count - c);
  for (Index k = 0; k < row_count; ++k) sum = fma(splat(weights[k]), load_first(rows[k] + first + c, count - c), sum);
  store_first(out + c, sum, count - c);
}

template <class Real, class Stored>
void combine_with_mass(const Stored* const* rows, const Real* weights, const Real* magnitudes, Index row_count,
                       Index first, Index count, Real* out, Real* masses) {
  constexpr Index kStreams = 8;  // rows read at once: few enough for the hardware to prefetch
  for (Index start = 0; start < row_count; start += kStreams) {
    const Index end = min(start + kStreams, row_count);
    for (Index c = 0; c < count; c += kLanes<Real>) {
      Vec<Real> sum{}, mass{};
      for (Index k = start; k < end; ++k) {
        Vec<Real> value;
        if constexpr (sizeof(Real) == sizeof(Stored)) {
          value = load(rows[k] + first + c);
        } else {
          value = widen(rows[k] + first + c);
        }
        sum = fma(splat(weights[k]), value, sum);
        mass = fma(splat(magnitudes[k]), abs(value), mass);
      }
      store(out + c, load(out + c) + sum);
      store(masses + c, load(masses + c) + mass);
    }
  }
}

template <class Real>
void rotate(Real* a, Real* b, Real cosine, Real sine, Index count) {
  const Vec<Real> cos = splat(cosine), sin = splat(sine);
  Index k = 0;
  for (; k + kLanes<Real> <= count; k += kLanes<Real>) {
    const Vec<Real> x = load(a + k), y = load(b + k);
    store(a + k, fma(cos, x, sin * y));
    store(b + k, fma(cos, y, -sin * x));
  }
  if (k == count) return;
  const Vec<Real> x = load_first(a + k, count - k), y = load_first(b + k, count - k);
  store_first(a + k, fma(cos, x, sin * y), count - k);
  store_first(b + k, fma(cos, y, -sin * x), count - k);
}

#if defined(__AVX512F__)
WM_INLINE Vec<float> packed(Vec<float> v, unsigned mask) { return _mm512_maskz_compress_ps(mask, v); }
WM_INLINE Vec<double> packed(Vec<double> v, unsigned mask) { return _mm512_maskz_compress_pd(mask, v); }

template <class Real>
void compress(const Real* row, const std::uint16_t* masks, Index count, Real* out) {
  for (Index m = 0, done = 0; done < count; ++m) {
    WM_UNROLL
    for (int lane = 0; lane < kPad; lane += kLanes<Real>) {
      const unsigned mask = (masks[m] >> lane) & ~(~0u << kLanes<Real>);
      const Vec<Real> items = packed(load(row + m * kPad + lane), mask);
      if (done + kLanes<Real> <= count) {
        store(out + done, items);
      } else {
        store_first(out + done, items, count - done);
      }
      done += __builtin_popcount(mask);
    }
  }
}

template <class Real>
constexpr auto kCompress = compress<Real>;
#else
template <class Real>
constexpr decltype(Loops<Real>::compress) kCompress = nullptr;
#endif

}  // namespace
}  // namespace widemargin
