// Copies of some rows of the data, in the form that the data has.
#pragma once

#include <vector>

#include "kernel/matrix.h"

namespace widemargin {

class RowList {
 public:
  Index size() const { return length(ids); }
  // Valid until the list changes.
  Matrix matrix() const;

  // Adds X's row i, under its number in the whole data.
  void add(Index id, const Matrix& X, Index i);

  // Lists the state, for a message: see remote/archive.h.
  template <class Archive>
  void archive(Archive& items) {
    items(ids, columns_, item_bytes_, values_, ends_, column_of_);
  }

  std::vector<Index> ids;

 private:
  Index columns_ = 0, item_bytes_ = 0;
  std::vector<char> values_;
  std::vector<Index> ends_;  // if sparse: zero, and where each row ends
  std::vector<std::int32_t> column_of_;
};

// The rows that a process has received from others, found by their numbers in the whole data.
class ImportedRows {
 public:
  Index size() const { return list_.size(); }
  bool has(Index id) const { return id < length(places_) && places_[id] >= 0; }
  Index place_of(Index id) const { return places_[id]; }
  // The reference stays valid, and follows the rows as they come and go.
  const Matrix& matrix() const { return matrix_; }
  RowList copy_of(Indices ids) const;

  // Adds those that it lacks.
  void add(const RowList& rows);
  void clear();

 private:
  RowList list_;
  Matrix matrix_;
  std::vector<Index> places_;
};

}  // namespace widemargin
