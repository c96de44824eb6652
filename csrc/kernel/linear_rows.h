#pragma once

#include <vector>

#include "common/buffer.h"
#include "kernel/matrix.h"
#include "parallel/thread_pool.h"
#include "simd/dispatch.h"

namespace widemargin {

// The data as a linear operator, for the kernel whose products cost only the entries: K b = X (X' b).
class LinearRows {
 public:
  // With `centred`, dense rows have their sample mean subtracted. A copy is made only where it is needed.
  LinearRows(const Matrix& X, bool centred, ThreadPool& pool);

  Index features() const { return X_.columns; }
  bool sparse() const { return X_.sparse(); }
  double row_entries() const { return static_cast<double>(X_.entries()) / X_.rows; }
  double squared_norm(Index i) const { return squared_norms_[i]; }
  // What was subtracted from every row; empty if nothing was.
  const std::vector<double>& centre() const { return centre_; }

  const double* dense_row(Index i) const { return dense_ + i * stride_; }
  SparseRow sparse_row(Index i) const { return X_.sparse_row(i); }

  double dot(Index i, const double* w) const {
    if (!sparse()) return simd_.dot(dense_row(i), w, features());
    const SparseRow row = sparse_row(i);
    double even = 0, odd = 0;
    Index k = 0;
    for (; k + 1 < row.count; k += 2) {
      even += row.values[k] * w[row.columns[k]];
      odd += row.values[k + 1] * w[row.columns[k + 1]];
    }
    if (k < row.count) even += row.values[k] * w[row.columns[k]];
    return even + odd;
  }

  // Sparse rows are short and met in a random order, so the hardware does not see them coming.
  void prefetch(Index i) const {
    if (!sparse()) return;
    const SparseRow row = sparse_row(i);
    for (Index k = 0; k < row.count; k += 16) {
      __builtin_prefetch(row.columns + k);
      __builtin_prefetch(row.values + k);
      __builtin_prefetch(row.values + std::min(k + 8, row.count));
    }
  }

  // w += factor * row i.
  void add(Index i, double factor, double* w) const {
    if (sparse()) {
      const SparseRow row = sparse_row(i);
      for (Index k = 0; k < row.count; ++k) w[row.columns[k]] += factor * row.values[k];
    } else {
      const double* row = dense_row(i);
      simd_.combine(&row, &factor, 1, 0, features(), w);
    }
  }

  // out[r] = row rows[r] . w.
  void times(Indices rows, const double* w, double* out, ThreadPool& pool) const;
  // The sum of weights[r] * row rows[r], with compensated additions: its terms cancel heavily near an optimum.
  std::vector<double> weighted_sum(Indices rows, const double* weights, ThreadPool& pool) const;

 private:
  const Loops<double>& simd_ = loops<double>();
  const Matrix X_;
  std::vector<double> centre_;
  std::vector<double> squared_norms_;
  Buffer<double> copy_;
  const double* dense_ = nullptr;
  Index stride_ = 0;
};

// Whether dense rows lie so far from the origin that the linear kernel should be centred.
bool is_far_from_origin(const Matrix& X);

}  // namespace widemargin
