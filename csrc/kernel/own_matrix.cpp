#include "kernel/own_matrix.h"

namespace widemargin {

OwnMatrix OwnMatrix::zeros(Index rows, Index columns) { return {rows, columns, std::vector<double>(rows * columns)}; }

OwnMatrix OwnMatrix::sparse_of_width(Index columns) { return {0, columns, {}, {0}}; }

OwnMatrix OwnMatrix::rows_of(const Matrix& X, Indices rows) {
  if (!X.sparse()) {
    OwnMatrix copy = zeros(rows.size(), X.columns);
    for (Index r = 0; r < rows.size(); ++r) {
      X.for_each_entry(rows[r], [&](Index j, double value) { copy.values[r * X.columns + j] = value; });
    }
    return copy;
  }
  OwnMatrix copy = sparse_of_width(X.columns);
  Index entries = 0;
  for (const Index i : rows) entries += X.row_starts[i + 1] - X.row_starts[i];
  copy.values.reserve(entries);
  copy.column_of.reserve(entries);
  for (const Index i : rows) {
    X.for_each_entry(i, [&](Index j, double value) { copy.add_entry(j, value); });
    copy.end_row();
  }
  return copy;
}

OwnMatrix OwnMatrix::dense_copy(const Matrix& X) {
  if (!X.sparse()) return rows_of(X, first_indices(X.rows));
  OwnMatrix copy = zeros(X.rows, X.columns);
  for (Index i = 0; i < X.rows; ++i) {
    X.for_each_entry(i, [&](Index j, double value) { copy.values[i * X.columns + j] += value; });
  }
  return copy;
}

OwnMatrix OwnMatrix::sparse_copy(const Matrix& X) {
  OwnMatrix copy = sparse_of_width(X.columns);
  for (Index i = 0; i < X.rows; ++i) {
    X.for_each_entry(i, [&](Index j, double value) {
      if (value != 0) copy.add_entry(j, value);
    });
    copy.end_row();
  }
  return copy;
}

Matrix OwnMatrix::view() const {
  Matrix X = Matrix::dense(rows, columns, values.data());
  if (sparse()) {
    X.row_starts = row_starts.data();
    X.column_of = column_of.data();
  }
  return X;
}

UsedColumns::UsedColumns(const Matrix& X) : X_(X) {
  if (!X.sparse() || X.columns <= X.entries()) return;
  column_of_.assign(X.column_of, X.column_of + X.entries());
  kept_ = column_of_;
  std::sort(kept_.begin(), kept_.end());
  kept_.erase(std::unique(kept_.begin(), kept_.end()), kept_.end());
  if (kept_.empty()) kept_.push_back(0);
  for (std::int32_t& j : column_of_) j = std::lower_bound(kept_.begin(), kept_.end(), j) - kept_.begin();
  X_.columns = length(kept_);
  X_.column_of = column_of_.data();
}

}  // namespace widemargin
