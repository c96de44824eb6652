// 2^t, tanh and integer powers on vectors, to within a few roundings.
#pragma once

#include "simd/loops.h"
#include "simd/vector.h"

namespace widemargin {
namespace {

// (2^f - 1) / f on [-1/2, 1/2]: Chebyshev interpolants, in error by 3.2e-7 and 1.3e-17.
constexpr float kF32Slope[] = {0.0013381302537320797f, 0.009666368515385448f, 0.05550381013796457f, 0.2402234903802036f,
                               0.6931471805599453f};

WM_INLINE Vec<float> exp2_slope(Vec<float> f) {
  Vec<float> q = splat(kF32Slope[0]);
  WM_EACH(k, 4) q = fma(q, f, splat(kF32Slope[k + 1]));
  return q;
}

WM_INLINE Vec<double> exp2_slope(Vec<double> f) {
  const Vec<double> f2 = f * f;
  Vec<double> even = fma(splat(4.4549605981865186e-10), f2, splat(1.0178062445845774e-07));
  Vec<double> odd = fma(splat(7.072585949269223e-09), f2, splat(1.321544258792169e-06));
  even = fma(even, f2, splat(1.525273382983612e-05));
  odd = fma(odd, f2, splat(0.0001540353044173605));
  even = fma(even, f2, splat(0.0013333558146416936));
  odd = fma(odd, f2, splat(0.009618129107606888));
  even = fma(even, f2, splat(0.0555041086648216));
  odd = fma(odd, f2, splat(0.24022650695910097));
  return fma(fma(even, f, odd), f, splat(0.6931471805599453));
}

// t = whole + fraction, with |fraction| <= 1/2.
template <class Real>
struct Exponent {
  static constexpr bool kIsF32 = sizeof(Real) == 4;
  // Adding this leaves the nearest integer in the low bits of the mantissa.
  static constexpr Real kRounder = kIsF32 ? 0x1.8p23 : 0x1.8p52;

  WM_INLINE explicit Exponent(Vec<Real> t) : rounded(t + kRounder), fraction(t - whole_of(t)) {}

  WM_INLINE static Vec<Real> whole_of(Vec<Real> t) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    constexpr int kNearest = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
    if constexpr (kIsF32) {
      return _mm256_round_ps(t, kNearest);
    } else {
      return _mm256_round_pd(t, kNearest);
    }
#else
    return (t + kRounder) - kRounder;
#endif
  }

  // value * 2^whole, for a result that is a normal number.
  WM_INLINE Vec<Real> scale(Vec<Real> value) const {
    using Unsigned = typename VectorOf<decltype(unsigned_like(Real{})), kVectorBytes>::type;
    return (Vec<Real>)((Unsigned)value + ((Unsigned)rounded << (kIsF32 ? 23 : 52)));
  }

  static std::uint32_t unsigned_like(float);
  static std::uint64_t unsigned_like(double);

  Vec<Real> rounded, fraction;
};

// 2^t for t up to a little over 0. Zero below the floor, and for NaN, which here is the mark of an infinite distance.
template <class Real>
WM_INLINE Vec<Real> exp2(Vec<Real> t) {
  constexpr Real kFloor = sizeof(Real) == 4 ? kFloatExpFloor : kDoubleExpFloor;
  const Exponent<Real> e(t);
  return t > kFloor ? e.scale(fma(exp2_slope(e.fraction), e.fraction, splat<Real>(1))) : Vec<Real>{};
}

#if defined(__AVX512F__)
// With 32 registers, several vectors go through each stage together. One after another, their chains of dependent steps
// would fill the processor's queues and leave a fifth of its time unused.
template <class Real, int N, int Terms>
WM_INLINE void polynomials(const Real (&coefficients)[Terms], const Vec<Real> (&x)[N], Vec<Real> (&q)[N]) {
  WM_EACH(i, N) q[i] = splat(coefficients[0]);
  WM_EACH(k, Terms - 1) { WM_EACH(i, N) q[i] = fma(q[i], x[i], splat(coefficients[k + 1])); }
}

template <int N>
WM_INLINE void exp2_in_stages(Vec<float> (&t)[N]) {
  Vec<float> f[N], q[N];
  WM_EACH(i, N) f[i] = _mm512_maskz_reduce_ps(0xffff, t[i], _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
  polynomials(kF32Slope, f, q);
  WM_EACH(i, N) q[i] = fma(q[i], f[i], splat(1.0f));
  WM_EACH(i, N) {
    const __mmask16 kept = _mm512_cmp_ps_mask(t[i], splat<float>(kFloatExpFloor), _CMP_GT_OQ);
    t[i] = _mm512_maskz_scalef_ps(kept, q[i], t[i] - f[i]);
  }
}

// Two registers hold a table of 2^(j/16), which leaves a fraction small enough for a short Taylor series.
template <int N>
WM_INLINE void exp2_in_stages(Vec<double> (&t)[N]) {
  constexpr Vec<double> kLow = {1.0,
                                1.0442737824274138,
                                1.0905077326652577,
                                1.1387886347566916,
                                1.189207115002721,
                                1.241857812073484,
                                1.2968395546510096,
                                1.3542555469368927};
  constexpr Vec<double> kHigh = {1.4142135623730951, 1.4768261459394993, 1.5422108254079407, 1.6104903319492543,
                                 1.681792830507429,  1.7562521603732995, 1.8340080864093424, 1.9152065613971474};
  constexpr double kSeries[] = {1.525273380405984e-05, 0.0001540353039338161, 0.0013333558146428443,
                                0.009618129107628477,  0.05550410866482158,   0.24022650695910072,
                                0.6931471805599453};
  Vec<double> f[N], q[N];
  WM_EACH(i, N) f[i] = _mm512_maskz_reduce_pd(0xff, t[i], 4 << 4 | _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
  polynomials(kSeries, f, q);
  WM_EACH(i, N) {
    const Vec<double> base = _mm512_permutex2var_pd(kLow, (__m512i)(t[i] + 0x1.8p48), kHigh);
    const __mmask8 kept = _mm512_cmp_pd_mask(t[i], splat<double>(kDoubleExpFloor), _CMP_GT_OQ);
    t[i] = _mm512_maskz_scalef_pd(kept, fma(q[i], base * f[i], base), t[i] - f[i]);
  }
}
#endif

template <class Real, int N>
WM_INLINE void exp2_of_each(Vec<Real> (&t)[N]) {
#if defined(__AVX512F__)
  // GCC would read each t from memory three times over, which costs a quarter more.
  WM_EACH(i, N) asm("" : "+v"(t[i]));
  exp2_in_stages(t);
#else
  WM_EACH(i, N) t[i] = exp2<Real>(t[i]);
#endif
}

// tanh |x| = -m / (2 + m) with m = exp(-2 |x|) - 1, formed so that small x keeps its digits.
template <class Real>
WM_INLINE Vec<Real> tanh(Vec<Real> x) {
  using V = Vec<Real>;
  const V size = abs(x);
  const Exponent<Real> e(max(splat<Real>(kFloatExpFloor), size * Real(-2.8853900817779268)));
  const V power = e.scale(splat<Real>(1));
  const V m = fma(exp2_slope(e.fraction) * e.fraction, power, power - 1);
  return (V)((Bits<V>)abs(m / (m + 2)) | ((Bits<V>)x ^ (Bits<V>)size));
}

template <class Real, int N>
WM_INLINE void power_of_each(Vec<Real> (&x)[N], int degree) {
  Vec<Real> base[N];
  WM_EACH(i, N) base[i] = x[i];
  if (!(degree & 1)) {
    WM_EACH(i, N) x[i] = splat<Real>(1);
  }
  for (degree >>= 1; degree; degree >>= 1) {
    WM_EACH(i, N) base[i] *= base[i];
    if (degree & 1) {
      WM_EACH(i, N) x[i] *= base[i];
    }
  }
}

}  // namespace
}  // namespace widemargin
