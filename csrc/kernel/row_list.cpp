#include "kernel/row_list.h"

namespace widemargin {

Matrix RowList::matrix() const {
  Matrix X{size(), columns_, values_.data(), item_bytes_ == 4, item_bytes_ == 1, columns_, 1};
  if (!ends_.empty()) {
    X.row_starts = ends_.data();
    X.column_of = column_of_.data();
  }
  return X;
}

void RowList::add(Index id, const Matrix& X, Index i) {
  ids.push_back(id);
  columns_ = X.columns;
  item_bytes_ = X.item_bytes();
  const auto add_values = [&](const void* first, Index count) {
    const char* const bytes = static_cast<const char*>(first);
    values_.insert(values_.end(), bytes, bytes + count * item_bytes_);
  };
  if (X.sparse()) {
    const SparseRow row = X.sparse_row(i);
    add_values(row.values, row.count);
    column_of_.insert(column_of_.end(), row.columns, row.columns + row.count);
    if (ends_.empty()) ends_.push_back(0);
    ends_.push_back(length(column_of_));
  } else if (X.has_contiguous_rows()) {
    add_values(X.address(i, 0), X.columns);
  } else {
    for (Index k = 0; k < X.columns; ++k) add_values(X.address(i, k), 1);
  }
}

RowList ImportedRows::copy_of(Indices ids) const {
  RowList copy;
  for (const Index id : ids) copy.add(id, matrix_, place_of(id));
  return copy;
}

void ImportedRows::add(const RowList& rows) {
  const Matrix X = rows.matrix();
  for (Index i = 0; i < rows.size(); ++i) {
    const Index id = rows.ids[i];
    if (has(id)) continue;
    if (id >= length(places_)) places_.resize(id + 1, -1);
    places_[id] = list_.size();
    list_.add(id, X, i);
  }
  matrix_ = list_.matrix();
}

void ImportedRows::clear() {
  for (const Index id : list_.ids) places_[id] = -1;
  list_ = {};
  matrix_ = {};
}

}  // namespace widemargin
