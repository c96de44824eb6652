// One SIMD vector of the widest kind that this file's compiler flags allow.
// Everything here has internal linkage: the linker must never share one instruction set's copy with another.
#pragma once

#include "common/index.h"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define WM_INLINE inline __attribute__((always_inline))
#define WM_UNROLL _Pragma("GCC unroll 16")
// A short loop over registers.
#define WM_EACH(i, count) WM_UNROLL for (int i = 0; i < (count); ++i)

namespace widemargin {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

// Vectors across a tile: with kTileRows rows, as many accumulators as the register file holds.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kTileVectors = 4;
#else
constexpr int kTileVectors = 2;
#endif

template <class T, int Bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));
};

template <class Real>
using Vec = typename VectorOf<Real, kVectorBytes>::type;
template <class Real>
constexpr int kLanes = kVectorBytes / sizeof(Real);
// A vector of integers as wide as the lanes of V.
template <class V>
using Bits = decltype(V{} < V{});

template <class To, class From>
WM_INLINE To bit_cast(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

template <class Real>
WM_INLINE Vec<Real> splat(Real x) {
  return x - Vec<Real>{};
}

template <class Real>
WM_INLINE Vec<Real> load(const Real* from) {
  Vec<Real> v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class Real>
WM_INLINE void store(Real* to, Vec<Real> v) {
  __builtin_memcpy(to, &v, sizeof v);
}

template <class V>
WM_INLINE V max(V a, V b) {
  return a > b ? a : b;
}

template <class V>
WM_INLINE V min(V a, V b) {
  return a < b ? a : b;
}

template <class V>
WM_INLINE V abs(V a) {
  return (V)((Bits<V>)a & ~(Bits<V>)(-V{}));
}

// a / b for b >= |a|, and zero where both are.
template <class V>
WM_INLINE V share_of(V a, V b) {
  constexpr auto kLeastNormal = static_cast<decltype(+b[0])>(sizeof(b[0]) == 4 ? 0x1p-126 : 0x1p-1022);
  return a / max(b, splat(kLeastNormal));
}

// Multiply-adds are explicit, and the compiler contracts nothing, so every tile shape rounds alike.
#if defined(__AVX512F__)
WM_INLINE Vec<float> fma(Vec<float> a, Vec<float> b, Vec<float> c) { return _mm512_fmadd_ps(a, b, c); }
WM_INLINE Vec<double> fma(Vec<double> a, Vec<double> b, Vec<double> c) { return _mm512_fmadd_pd(a, b, c); }
#elif defined(__AVX2__)
WM_INLINE Vec<float> fma(Vec<float> a, Vec<float> b, Vec<float> c) { return _mm256_fmadd_ps(a, b, c); }
WM_INLINE Vec<double> fma(Vec<double> a, Vec<double> b, Vec<double> c) { return _mm256_fmadd_pd(a, b, c); }
#elif defined(__aarch64__)
WM_INLINE Vec<float> fma(Vec<float> a, Vec<float> b, Vec<float> c) { return vfmaq_f32(c, a, b); }
WM_INLINE Vec<double> fma(Vec<double> a, Vec<double> b, Vec<double> c) { return vfmaq_f64(c, a, b); }
#else
template <class V>
WM_INLINE V fma(V a, V b, V c) {
  return a * b + c;
}
#endif

// 1 / a and 1 / sqrt(a), to at least three digits.
#if defined(__AVX512F__)
WM_INLINE Vec<double> rough_reciprocal(Vec<double> a) { return _mm512_maskz_rcp14_pd(0xff, a); }
#else
WM_INLINE Vec<double> rough_reciprocal(Vec<double> a) { return 1 / a; }
#endif

WM_INLINE Vec<float> rough_reciprocal_root(Vec<float> a) {
#if defined(__AVX512F__)
  return _mm512_maskz_rsqrt14_ps(0xffff, a);
#elif defined(__AVX2__)
  return _mm256_rsqrt_ps(a);
#elif defined(__SSE2__)
  return _mm_rsqrt_ps(a);
#elif defined(__aarch64__)
  const Vec<float> guess = vrsqrteq_f32(a);
  return guess * (Vec<float>)vrsqrtsq_f32(a * guess, guess);
#else
  WM_EACH(lane, kLanes<float>) a[lane] = 1 / __builtin_sqrtf(a[lane]);
  return a;
#endif
}

// The first `count` lanes; the others read as zero.
#if defined(__AVX512F__)
WM_INLINE Vec<float> load_first(const float* from, Index count) {
  return _mm512_maskz_loadu_ps((1 << count) - 1, from);
}
WM_INLINE Vec<double> load_first(const double* from, Index count) {
  return _mm512_maskz_loadu_pd((1 << count) - 1, from);
}
WM_INLINE void store_first(float* to, Vec<float> v, Index count) { _mm512_mask_storeu_ps(to, (1 << count) - 1, v); }
WM_INLINE void store_first(double* to, Vec<double> v, Index count) { _mm512_mask_storeu_pd(to, (1 << count) - 1, v); }
#else
template <class Real>
WM_INLINE Vec<Real> load_first(const Real* from, Index count) {
  Vec<Real> v{};
  WM_UNROLL
  for (int lane = 0; lane < kLanes<Real>; ++lane) v[lane] = lane < count ? from[lane] : 0;
  return v;
}

template <class Real>
WM_INLINE void store_first(Real* to, Vec<Real> v, Index count) {
  WM_UNROLL
  for (int lane = 0; lane < kLanes<Real>; ++lane) {
    if (lane < count) to[lane] = v[lane];
  }
}
#endif

// Folds the lanes with `op`, half against half.
template <class Real, int Bytes = kVectorBytes, class Op>
WM_INLINE Real fold(typename VectorOf<Real, Bytes>::type v, Op op) {
  if constexpr (Bytes == 2 * sizeof(Real)) {
    return op(Real{v[0]}, Real{v[1]});
  } else {
    struct Halves {
      typename VectorOf<Real, Bytes / 2>::type low, high;
    };
    const Halves halves = bit_cast<Halves>(v);
    return fold<Real, Bytes / 2>(op(halves.low, halves.high), op);
  }
}

template <class Real>
WM_INLINE Real sum_of(Vec<Real> v) {
  return fold<Real>(v, [](auto a, auto b) { return a + b; });
}

template <class Real>
WM_INLINE Real max_of(Vec<Real> v) {
  return fold<Real>(v, [](auto a, auto b) { return max(a, b); });
}

template <class Real>
WM_INLINE Real min_of(Vec<Real> v) {
  return fold<Real>(v, [](auto a, auto b) { return min(a, b); });
}

WM_INLINE Vec<double> widen(const double* from) { return load(from); }
WM_INLINE Vec<double> widen(const float* from) {
  Vec<double> v;
  WM_EACH(lane, kLanes<double>) v[lane] = from[lane];
  return v;
}

}  // namespace
}  // namespace widemargin
