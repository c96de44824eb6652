// A checksum at the speed of the cache: the NH hash of UMAC (Black et al., 1999) with counters for keys, beside a plain
// sum. A change that is not made to deceive it goes unseen about once in 2^32 at the very worst.
#pragma once

#include "simd/loops.h"
#include "simd/vector.h"

namespace widemargin {
namespace {

using Longs = Vec<std::uint64_t>;

// Each lane's low half times its high half.
WM_INLINE Longs product_of_halves(Longs x) {
#if defined(__AVX512F__)
  return (Longs)_mm512_maskz_mul_epu32(0xff, (__m512i)x, (__m512i)(x >> 32));
#elif defined(__AVX2__)
  return (Longs)_mm256_mul_epu32((__m256i)x, (__m256i)(x >> 32));
#else
  return (x & 0xffffffff) * (x >> 32);
#endif
}

Checksum checksum(const WordRun* runs, Index count) {
  constexpr int kWords = kLanes<std::uint64_t>;
  constexpr std::uint64_t kStep = 0x9e3779b97f4a7c15;  // 2^64 over the golden ratio
  Longs keys, sums = {}, products = {};
  WM_EACH(k, kWords) keys[k] = kStep * (k + 1);
  const auto add = [&](Longs words) {
    sums += words;
    products += product_of_halves(words ^ keys);
    keys += kStep * kWords;
  };
  for (const WordRun* run = runs; run < runs + count; ++run) {
    const auto* const words = static_cast<const std::uint64_t*>(run->first);
    if (run->words < kWords) {
      Longs few = {};
      __builtin_memcpy(&few, words, 8 * run->words);
      add(few);
      continue;
    }
    Index k = 0;
    // Each running value changes once for four vectors, so no addition waits for the one before.
    for (; k + 4 * kWords < run->words; k += 4 * kWords) {
      Longs own[4], mixed[4];
      WM_EACH(v, 4) {
        own[v] = load(words + k + v * kWords);
        mixed[v] = product_of_halves(own[v] ^ (keys + kStep * kWords * v));
      }
      sums += (own[0] + own[1]) + (own[2] + own[3]);
      products += (mixed[0] + mixed[1]) + (mixed[2] + mixed[3]);
      keys += kStep * kWords * 4;
    }
    for (; k + kWords < run->words; k += kWords) add(load(words + k));
    add(load(words + run->words - kWords));  // which may overlap the one before
  }
  Checksum found = {0, 0};
  WM_EACH(k, kWords) {
    found.sum += sums[k];
    found.products += products[k];
  }
  return found;
}

}  // namespace
}  // namespace widemargin
