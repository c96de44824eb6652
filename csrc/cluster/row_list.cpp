#include "cluster/row_list.h"

namespace widemargin::cluster {

Matrix RowList::matrix() const {
  Matrix X{size(), columns_, values_.data(), item_bytes_ == 4, item_bytes_ == 1, columns_, 1};
  if (!ends_.empty()) X.row_starts = ends_.data(), X.column_of = column_of_.data();
  return X;
}

void RowList::add(Index id, const Matrix& X, Index i) {
  ids.push_back(id);
  columns_ = X.columns;
  item_bytes_ = X.is_u8 ? 1 : X.is_f32 ? 4 : 8;
  Index first = i * X.row_stride, count = X.columns;
  if (X.sparse()) {
    first = X.row_starts[i], count = X.row_starts[i + 1] - first;
    column_of_.insert(column_of_.end(), X.column_of + first, X.column_of + first + count);
    if (ends_.empty()) ends_.push_back(0);
    ends_.push_back(length(column_of_));
  }
  const char* const bytes = static_cast<const char*>(X.values) + first * item_bytes_;
  values_.insert(values_.end(), bytes, bytes + count * item_bytes_);
}

void RowList::clear() { ids.clear(), values_.clear(), ends_.clear(), column_of_.clear(); }

void RowIndex::add(const RowList& rows) {
  for (Index i = 0; i < rows.size(); ++i) {
    const Index id = rows.ids[i];
    if (has(id)) continue;
    if (id >= length(places_)) places_.resize(id + 1, -1);
    places_[id] = list_.size();
    list_.add(rows, i);
  }
}

void RowIndex::clear() {
  for (const Index id : list_.ids) places_[id] = -1;
  list_.clear();
}

}  // namespace widemargin::cluster
