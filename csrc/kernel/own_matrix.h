#pragma once

#include <vector>

#include "kernel/matrix.h"

namespace widemargin {

// A matrix of float64 that owns its arrays: dense by rows, or CSR.
struct OwnMatrix {
  static OwnMatrix zeros(Index rows, Index columns);
  // Sparse, and without rows so far.
  static OwnMatrix sparse_of_width(Index columns);
  // Some rows of X, in the form that it has.
  static OwnMatrix rows_of(const Matrix& X, Indices rows);
  static OwnMatrix dense_copy(const Matrix& X);
  // It leaves out the zeros.
  static OwnMatrix sparse_copy(const Matrix& X);

  bool sparse() const { return !row_starts.empty(); }
  // Valid until the arrays change their sizes.
  Matrix view() const;

  // For a sparse matrix, which is written row by row, in the order of its columns.
  void clear_rows(Index width) {
    rows = 0;
    columns = width;
    values.clear();
    row_starts.assign(1, 0);
    column_of.clear();
  }
  void add_entry(Index column, double value) {
    column_of.push_back(static_cast<std::int32_t>(column));
    values.push_back(value);
  }
  void end_row() {
    row_starts.push_back(length(values));
    ++rows;
  }

  // Calls visit(column, value) for each stored entry of row i. The value may be changed.
  template <class Visit>
  void for_each_entry(Index i, Visit visit) {
    if (sparse()) {
      for (Index k = row_starts[i]; k < row_starts[i + 1]; ++k) visit(Index{column_of[k]}, values[k]);
    } else {
      for (Index j = 0; j < columns; ++j) visit(j, values[i * columns + j]);
    }
  }

  Index rows = 0, columns = 0;
  std::vector<double> values;
  std::vector<Index> row_starts;  // empty if dense
  std::vector<std::int32_t> column_of;
};

// A view of X. If X is sparse and has more columns than entries, the empty columns are left out.
class UsedColumns {
 public:
  explicit UsedColumns(const Matrix& X);
  UsedColumns(const UsedColumns&) = delete;

  const Matrix& matrix() const { return X_; }
  Index original(Index column) const { return kept_.empty() ? column : kept_[column]; }

 private:
  Matrix X_;
  std::vector<std::int32_t> kept_, column_of_;
};

}  // namespace widemargin
