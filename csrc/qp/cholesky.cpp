#include "qp/cholesky.h"

#include <cmath>

#include "simd/dispatch.h"

namespace widemargin {
namespace {

constexpr Index kBlockRows = 8 * kTileRows;
constexpr Index kBlockColumns = 64;  // at least as many
constexpr Index kColumnsPerTask = 32;
// Rows that go share a pass over the factor, as many as stay in L2.
constexpr Index kFoldedAtOnce = 16;

}  // namespace

// M[top:bottom, left:right] -= U[:top, top:bottom]' U[:top, left:right]
void Cholesky::subtract_products(Index top, Index bottom, Index left, Index right) const {
  if (top == 0) return;
  const Loops<double>& simd = loops<double>();
  alignas(64) double products[kTileRows * kBlockColumns];
  for (Index i = top; i < bottom; i += kTileRows) {
    const int count = std::min<Index>(kTileRows, bottom - i);
    const double* columns[kTileRows];
    for (int r = 0; r < count; ++r) columns[r] = row(0) + i + r;
    simd.measure(Measure::dot, {columns, count, stride_, row(0) + left, round_up(right - left, kPad), top, stride_,
                                simd.group, products, kBlockColumns});
    for (int r = 0; r < count; ++r) {
      for (Index j = left; j < right; ++j) row(i + r)[j] -= products[r * kBlockColumns + j - left];
    }
  }
}

bool Cholesky::factor_diagonal_block(Index top, Index bottom) const {
  for (Index i = top; i < bottom; ++i) {
    double* const line = row(i);
    if (!(line[i] > 0 && line[i] < kInfinity)) return false;
    line[i] = std::sqrt(line[i]);
    const double inverse = 1 / line[i];
    for (Index j = i + 1; j < bottom; ++j) line[j] *= inverse;
    for (Index k = i + 1; k < bottom; ++k) {
      const double weight = -line[k];
      loops<double>().combine(&line, &weight, 1, k, bottom - k, row(k) + k);
    }
  }
  return true;
}

void Cholesky::divide_by_diagonal_block(Index top, Index bottom, Index left, Index right) const {
  const double* above[kBlockRows];
  double weights[kBlockRows];
  for (Index i = top; i < bottom; ++i) {
    for (Index k = top; k < i; ++k) weights[k - top] = -row(k)[i];
    loops<double>().combine(above, weights, i - top, left, right - left, row(i) + left);
    const double inverse = 1 / row(i)[i];
    for (Index j = left; j < right; ++j) row(i)[j] *= inverse;
    above[i - top] = row(i);
  }
}

bool Cholesky::extend(Index count, ThreadPool& pool) {
  const Index old_size = size_;
  size_ += count;
  // What tiles read beside the triangle is unused, but stale bits there could be subnormal and slow.
  for (Index i = 0; i < size_; ++i) std::fill_n(row(i) + size_, kPad, 0.0);
  for (Index i = old_size; i < size_; ++i) std::fill(row(i) + std::max<Index>(i - kBlockRows, 0), row(i) + i, 0.0);
  for (Index top = 0, bottom; top < size_ && count > 0; top = bottom) {
    bottom = std::min(top + kBlockRows, top < old_size ? old_size : size_);
    // The first task has the diagonal block, if it is new, and the others need its factor only afterwards.
    const Index left = std::max(bottom, old_size), tasks = ceil_div(size_ - left, kColumnsPerTask);
    const double cycles_each = (bottom - top) * (size_ - left) / 8.0;
    bool is_definite = true;
    pool.run(1 + tasks, cycles_each * top, [&](Index t, int) {
      const Index first = left + (t - 1) * kColumnsPerTask;
      if (t > 0) {
        subtract_products(top, bottom, first, std::min(first + kColumnsPerTask, size_));
        return;
      }
      if (top < old_size) return;
      subtract_products(top, bottom, top, bottom);
      is_definite = factor_diagonal_block(top, bottom);
    });
    if (!is_definite) {
      size_ = 0;
      return false;
    }
    pool.run_ranges(size_ - left, kBlockColumns, 2 * cycles_each * (bottom - top), [&](Index first, Index last, int) {
      divide_by_diagonal_block(top, bottom, left + first, left + last);
    });
  }
  return true;
}

// Givens rotations fold each row that goes into the rows below it.
void Cholesky::remove(Indices all_gone, Span<double*> solved) {
  const Loops<double>& simd = loops<double>();
  for (Index start = 0; start < all_gone.size(); start += kFoldedAtOnce) {
    const Indices gone = all_gone.slice(start, kFoldedAtOnce);
    for (const Index k : gone) row(k)[k] = kInfinity;  // the mark of a hole
    for (Index j = gone.end()[-1] + 1; j < size_; ++j) {
      for (const Index k : gone) {
        double* spare = row(k);
        if (k >= j || spare[j] == 0 || row(j)[j] == kInfinity) continue;
        const double radius = std::sqrt(row(j)[j] * row(j)[j] + spare[j] * spare[j]);
        const double cosine = row(j)[j] / radius, sine = spare[j] / radius;
        simd.rotate(row(j) + j, spare + j, cosine, sine, size_ - j);
        for (double* x : solved) {
          const double x_j = x[j];
          x[j] = cosine * x_j + sine * x[k];
          x[k] = cosine * x[k] - sine * x_j;
        }
      }
    }
    for (double* x : solved) {
      for (const Index k : gone) x[k] = 0;
    }
  }
}

void Cholesky::compact(Indices kept) {
  Index first_moved = 0;
  while (first_moved < kept.size() && kept[first_moved] == first_moved) ++first_moved;
  size_ = kept.size();
  for (Index i = 0; i < size_; ++i) {
    const double* from = row(kept[i]);
    double* to = row(i);
    for (Index j = std::max(i, first_moved); j < size_; ++j) to[j] = from[kept[j]];
  }
}

void Cholesky::solve_transposed(Span<double*> vectors) const {
  const Loops<double>& simd = loops<double>();
  for (Index i = 0; i < size_; ++i) {
    const double* line = row(i);
    for (double* x : vectors) {
      x[i] /= line[i];
      const double weight = -x[i];
      simd.combine(&line, &weight, 1, i + 1, size_ - i - 1, x + i + 1);
    }
  }
}

void Cholesky::solve(double* x, Index first) const {
  const Loops<double>& simd = loops<double>();
  for (Index i = size_ - 1; i >= first; --i) {
    x[i] = row(i)[i] == kInfinity ? 0 : (x[i] - simd.dot(row(i) + i + 1, x + i + 1, size_ - i - 1)) / row(i)[i];
  }
}

}  // namespace widemargin
