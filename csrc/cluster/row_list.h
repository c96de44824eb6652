// Copies of some rows of the data, in the form that the shards have them.
#pragma once

#include <vector>

#include "kernel/matrix.h"

namespace widemargin::cluster {

class RowList {
 public:
  Index size() const { return length(ids); }
  double row_bytes() const { return static_cast<double>(values_.size()) / size(); }
  // Valid until the list changes.
  Matrix matrix() const;

  // Adds X's row i, which must be contiguous, under its number in the whole data.
  void add(Index id, const Matrix& X, Index i);
  void add(const RowList& from, Index i) { add(from.ids[i], from.matrix(), i); }
  void clear();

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

// A list in which rows are found by their numbers.
class RowIndex {
 public:
  bool has(Index id) const { return id < length(places_) && places_[id] >= 0; }
  Index place_of(Index id) const { return places_[id]; }
  const RowList& list() const { return list_; }

  // Adds those that it lacks.
  void add(const RowList& rows);
  void clear();

 private:
  RowList list_;
  std::vector<Index> places_;
};

}  // namespace widemargin::cluster
