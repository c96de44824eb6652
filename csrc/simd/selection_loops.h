// The branch-free scans behind SMO's selection. See loops.h for the contracts.
#pragma once

#include "simd/loops.h"
#include "simd/vector.h"

namespace widemargin {
namespace {

// `bits`, with those under the mask taken from `low`, which has no others.
template <class V, class Item>
WM_INLINE V with_low_bits(V bits, Item mask, V low) {
#if defined(__AVX512F__)
  return (V)_mm512_ternarylogic_epi32((__m512i)bits, (__m512i)(V{} + mask), (__m512i)low, 0xba);
#else
  return (bits & ~mask) | low;
#endif
}

// Finds the greatest of positive keys and its index with one maximum, by keeping the index in the key's low bits.
// Doubles give up more bits than the index needs, so that a tie in exact arithmetic stays a tie under rounding noise,
// and dense, sparse and precomputed forms of a problem take the same steps.
template <class Real>
class ArgMax {
 public:
  WM_INLINE ArgMax() {
    for (int lane = 0; lane < kLanes<Real>; ++lane) index_[lane] = lane;
  }

  WM_INLINE void see(Vec<Real> keys) {
    // Positive floats order as their bits do, and an integer maximum has a shorter latency.
    best_ = max(with_low_bits((Tagged)keys, kIndexMask, index_), best_);
    index_ += kLanes<Real>;
  }

  // The index, or -1 if no key was positive.
  WM_INLINE Index result() const {
    const Tag best = max_of<Tag>(best_);
    return best > kIndexMask ? best & kIndexMask : -1;
  }

 private:
  static std::int32_t tag_like(float);
  static std::int64_t tag_like(double);
  using Tag = decltype(tag_like(Real{}));
  using Tagged = Vec<Tag>;
  static constexpr Tag kIndexMask = (Tag{1} << (sizeof(Real) == 4 ? 12 : 30)) - 1;

  Tagged index_, best_{};
};

template <class Real>
Extremes<Real> step_and_scan(Real* r, const Real* row_i, const Real* row_j, Real step, const Real* up, const Real* down,
                             Index count) {
  ArgMax<Real> best_up;
  Vec<Real> min_down = splat<Real>(__builtin_inff());
  const auto scan = [&](Index k, Vec<Real> gradient) {
    best_up.see(gradient + load(up + k));
    min_down = min(gradient + load(down + k), min_down);
  };
  if (row_i) {
    const Vec<Real> t = splat(step);
    for (Index k = 0; k < count; k += kLanes<Real>) {
      const Vec<Real> gradient = fma(t, load(row_j + k) - load(row_i + k), load(r + k));
      store(r + k, gradient);
      scan(k, gradient);
    }
  } else {
    for (Index k = 0; k < count; k += kLanes<Real>) scan(k, load(r + k));
  }
  return {best_up.result(), min_of<Real>(min_down)};
}

template <class Real>
Index best_partner(const Real* r, const Real* down, const Real* diagonal, const Real* row_i, Real gain_i,
                   Real diagonal_i, Real min_curvature, Index count) {
  ArgMax<Real> best;
  for (Index k = 0; k < count; k += kLanes<Real>) {
    const Vec<Real> slope = gain_i - (load(r + k) + load(down + k));
    const Vec<Real> curvature = fma(splat<Real>(-2), load(row_i + k), load(diagonal + k) + diagonal_i);
    const Vec<Real> positive = max(curvature, splat(min_curvature));
    if constexpr (sizeof(Real) == 4) {
      // The gain is slope^2 / curvature. slope / sqrt(curvature) orders alike, and is negative where there is no gain.
      best.see(slope * rough_reciprocal_root(positive));
    } else {
      // Under a radial kernel, far-apart rows have a curvature of 2 up to rounding. Keys are truncated, so a key at a
      // round number such as 4 / 2 would fall on either side of a step by chance. The factor 1.0343 moves it off.
      best.see(slope * abs(slope) * rough_reciprocal(positive * 1.0343));
    }
  }
  return best.result();
}

template <class Real>
void fold_slopes(const Real* r, const Real* up, const Real* down, Index count, Index buckets, Real* highs, Real* lows) {
  for (Index first = 0; first < count; first += buckets) {
    const Index end = min(buckets, count - first);
    Index k = 0;
    for (; k + kLanes<Real> <= end; k += kLanes<Real>) {
      const Vec<Real> gradient = load(r + first + k);
      store(highs + k, max(gradient + load(up + first + k), load(highs + k)));
      store(lows + k, max(-(gradient + load(down + first + k)), load(lows + k)));
    }
    for (; k < end; ++k) {
      highs[k] = max(r[first + k] + up[first + k], highs[k]);
      lows[k] = max(-(r[first + k] + down[first + k]), lows[k]);
    }
  }
}

// A bit for each lane in which a >= b.
template <class Real>
WM_INLINE unsigned lanes_at_least(Vec<Real> a, Vec<Real> b) {
#if defined(__AVX512F__)
  if constexpr (sizeof(Real) == 8) return _mm512_cmp_pd_mask(a, b, _CMP_GE_OQ);
#elif defined(__AVX2__)
  if constexpr (sizeof(Real) == 8) return _mm256_movemask_pd((__m256d)(a >= b));
#endif
  unsigned bits = 0;
  WM_EACH(lane, kLanes<Real>) bits |= unsigned{a[lane] >= b[lane]} << lane;
  return bits;
}

template <class Real>
Index at_least(const Real* a, const Real* b, Real sign, Real least, Index first, Index last, Index* out) {
  Index count = 0;
  for (; first + 64 <= last; first += 64) {
    std::uint64_t bits = 0;
    WM_EACH(v, 64 / kLanes<Real>) {
      const Index k = first + v * kLanes<Real>;
      bits |= std::uint64_t{lanes_at_least<Real>(sign * (load(a + k) + load(b + k)), splat(least))} << (k - first);
    }
    for (; bits; bits &= bits - 1) out[count++] = first + __builtin_ctzll(bits);
  }
  for (; first < last; ++first) {
    if (sign * (a[first] + b[first]) >= least) out[count++] = first;
  }
  return count;
}

}  // namespace
}  // namespace widemargin
