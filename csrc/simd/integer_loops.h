// Exact dot products of small integers, a register tile at a time. See loops.h for the contract.
#pragma once

#include "simd/loops.h"
#include "simd/vector.h"

namespace widemargin {
namespace {

#if defined(__SSE2__)
using Words = Vec<std::int32_t>;
enum class Multiply { shorts, vnni_shorts, vnni_bytes };

// The VNNI instructions are written out, so that the compiler need not be allowed to use them elsewhere.
template <Multiply M>
WM_INLINE void add_products(Words& sums, Words row, Words columns) {
#if defined(__AVX512F__)
  if (M == Multiply::vnni_bytes) asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(row), "v"(columns));
  if (M == Multiply::vnni_shorts) asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(row), "v"(columns));
  if (M == Multiply::shorts) sums += (Words)_mm512_madd_epi16((__m512i)row, (__m512i)columns);
#elif defined(__AVX2__)
  sums += (Words)_mm256_madd_epi16((__m256i)row, (__m256i)columns);
  asm("" : "+x"(sums));  // GCC would take all the products first, and run out of registers
#else
  sums += (Words)_mm_madd_epi16((__m128i)row, (__m128i)columns);
#endif
}

template <class Real>
WM_INLINE void store_scaled(Real* out, Words sums, Real scale) {
  using Part = typename VectorOf<std::int32_t, kLanes<Real> * 4>::type;
  struct Parts {
    Part each[sizeof(Real) / 4];
  };
  const Parts parts = bit_cast<Parts>(sums);
  WM_EACH(p, int{sizeof(Real) / 4})
  store(out + p * kLanes<Real>, __builtin_convertvector(parts.each[p], Vec<Real>) * scale);
}

// One group of columns, of which `vectors` are wanted.
template <Multiply M, int RowCount, int Vectors, class Real>
WM_INLINE void integer_group(const IntegerTile<Real>& tile, int first_row, Index column, Index vectors) {
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) return integer_group<M, RowCount, Vectors - 1>(tile, first_row, column, vectors);
  }
  constexpr Index kStep = kLanes<float>;
  const float* rows[RowCount];
  Words sums[RowCount][Vectors];
  WM_EACH(r, RowCount) {
    rows[r] = tile.rows[first_row + r];
    WM_EACH(v, Vectors) sums[r][v] = Words{} + tile.row_offsets[first_row + r];
  }
  const float* panel = tile.panel + column * tile.depth;
  Index k = 0;
  do {
    Words columns[Vectors];
    WM_EACH(v, Vectors) columns[v] = (Words)load(panel + v * kStep);
    WM_EACH(r, RowCount) {
      std::int32_t word;
      __builtin_memcpy(&word, rows[r] + k, sizeof word);
      WM_EACH(v, Vectors) add_products<M>(sums[r][v], Words{} + word, columns[v]);
    }
    panel += kTileVectors * kStep;
  } while (++k < tile.depth);
  WM_EACH(r, RowCount) {
    WM_EACH(v, Vectors)
    store_scaled(tile.out + (first_row + r) * tile.width + column + v * kStep, sums[r][v], tile.scale);
  }
}

template <Multiply M, int RowCount, class Real>
__attribute__((noinline)) void integer_rows(const IntegerTile<Real> tile, int first_row) {
  for (Index c = 0; c < tile.width; c += kTileVectors * kLanes<float>) {
    integer_group<M, RowCount, kTileVectors>(tile, first_row, c, (tile.width - c) / kLanes<float>);
  }
}

template <Multiply M, class Real>
void integer_products(const IntegerTile<Real>& tile) {
  if (tile.row_count == kTileRows) return integer_rows<M, kTileRows>(tile, 0);
  int r = 0;
  for (; r + 2 <= tile.row_count; r += 2) integer_rows<M, 2>(tile, r);
  if (r < tile.row_count) integer_rows<M, 1>(tile, r);
}

template <class Real>
constexpr auto kShortProducts = integer_products<Multiply::shorts, Real>;
#else
template <class Real>
constexpr decltype(Loops<Real>::short_products) kShortProducts = nullptr;
#endif

template <class Integer>
WM_INLINE Rounded round_row_to(const double* row, Index count, double step, double least, double most, Integer* out) {
  using V = Vec<double>;
  using Ints = typename VectorOf<std::int32_t, kVectorBytes / 2>::type;
  using Narrow = typename VectorOf<Integer, kLanes<double> * sizeof(Integer)>::type;
  constexpr double kRounder = 0x1.8p52;
  const double per_step = 1 / step;
  V sum{}, squares{}, misfit{};
  const auto round = [&](V x) {
    const V whole = min(max((x * per_step + kRounder) - kRounder, splat(least)), splat(most));
    const V miss = x * per_step - whole;
    sum += whole;
    squares = fma(whole, whole, squares);
    misfit = fma(miss, miss, misfit);
    return __builtin_convertvector(__builtin_convertvector(whole, Ints), Narrow);
  };
  Index k = 0;
  for (; k + kLanes<double> <= count; k += kLanes<double>) {
    const Narrow narrow = round(load(row + k));
    __builtin_memcpy(out + k, &narrow, sizeof narrow);
  }
  const Narrow last = round(load_first(row + k, count - k));
  for (int lane = 0; k + lane < count; ++lane) out[k + lane] = last[lane];
  return {sum_of<double>(sum), sum_of<double>(squares), sum_of<double>(misfit)};
}

inline Rounded round_row(const double* row, Index count, double step, bool to_bytes, void* out) {
  return to_bytes ? round_row_to(row, count, step, 0, 255, static_cast<std::uint8_t*>(out))
                  : round_row_to(row, count, step, -32767, 32767, static_cast<std::int16_t*>(out));
}

}  // namespace
}  // namespace widemargin
