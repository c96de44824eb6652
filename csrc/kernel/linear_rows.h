#pragma once

#include <vector>

#include "common/buffer.h"
#include "kernel/matrix.h"
#include "kernel/tiles/sparse_copy.h"
#include "parallel/thread_pool.h"
#include "simd/dispatch.h"

namespace widemargin {

template <class Real>
const LinearLoops<Real>& loops_for(const DataRows<Real>&) {
  return loops<Real>().linear;
}

// The data as a linear operator, for the kernel whose products cost only the entries: K b = X (X' b).
class LinearRows {
 public:
  // With `centred`, dense rows have their sample mean subtracted. Only that, bytes, or rows that are not contiguous
  // cost a copy. Throws std::invalid_argument if a sparse column is out of range.
  LinearRows(const Matrix& X, bool centred, ThreadPool& pool);

  const Matrix& matrix() const { return X_; }
  Index features() const { return X_.columns; }
  bool sparse() const { return X_.sparse(); }
  double row_entries() const { return static_cast<double>(X_.entries()) / std::max<Index>(X_.rows, 1); }
  // The rough cost of one product with a row.
  double row_cycles() const { return 6 + row_entries() * (sparse() ? 2 : 0.8); }
  Index entries_of(Index i) const { return sparse() ? X_.row_starts[i + 1] - X_.row_starts[i] : features(); }
  double squared_norm(Index i) const { return squared_norms_[i]; }
  const double* squared_norms() const { return squared_norms_.data(); }
  // What was subtracted from every row; empty if nothing was.
  const std::vector<double>& centre() const { return centre_; }

  // out[r] = row rows[r] . w.
  void dots(Indices rows, const double* w, double* out) const {
    X_.with_rows([&](const auto& X) { loops_for(X).dots(X, rows.begin(), rows.size(), w, out); });
  }
  double dot(Index i, const double* w) const {
    double out;
    dots({&i, 1}, w, &out);
    return out;
  }

  // sum += weights[r] * row rows[r], for each r.
  void add(Indices rows, const double* weights, double* sum) const {
    X_.with_rows([&](const auto& X) { loops_for(X).add_rows(X, rows.begin(), weights, rows.size(), sum); });
  }
  void add(Index i, double factor, double* sum) const { add({&i, 1}, &factor, sum); }

  // Calls visit(column, value) for each stored entry of row i.
  template <class Visit>
  void for_each_entry(Index i, Visit visit) const {
    X_.for_each_entry(i, visit);
  }

  // As `dots`, on the pool's threads.
  void times(Indices rows, const double* w, double* out, ThreadPool& pool) const;
  // The sum of weights[r] * row rows[r], with compensated additions: its terms cancel heavily near an optimum.
  std::vector<double> weighted_sum(Indices rows, const double* weights, ThreadPool& pool) const;

 private:
  void copy_rows(bool centred, ThreadPool& pool);
  void mend_norms(Index first, Index last, std::vector<double>& scratch);

  Matrix X_;
  std::vector<double> centre_;
  Buffer<double> squared_norms_, copy_;
};

// Throws std::invalid_argument unless rows [first, last) of a sparse matrix are in order, and their columns in range.
void check_columns(const Matrix& X, Index first, Index last);

// Products with a wide dense X are quicker on a sparse copy if at most this share of it is not zero. Returns whether it
// made one.
bool copy_if_mostly_zeros(const Matrix& X, double share, SparseCopy& copy);

// Whether dense rows lie so far from the origin that the linear kernel should be centred.
bool is_far_from_origin(const Matrix& X);

}  // namespace widemargin
