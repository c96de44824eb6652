#pragma once

#include "common/buffer.h"
#include "kernel/matrix.h"

namespace widemargin {

// Rows of a dense matrix, without their zeros.
class SparseCopy : public Matrix {
 public:
  // Returns false, and is of no use, if they have more entries than `most`.
  bool assign(const Matrix& X, Indices wanted, double most = kInfinity) {
    double* const scratch = row_.reserve(X.columns);
    Index* const starts = starts_.zeros(wanted.size() + 1);
    for (Index r = 0; r < wanted.size(); ++r) {
      const double* const row = X.dense_row(wanted[r], scratch);
      starts[r + 1] = starts[r] + X.columns - std::count(row, row + X.columns, 0.0);
      if (starts[r + 1] > most) return false;
    }
    // Every element is written, and kept only if it is not zero, since a branch would often be mispredicted.
    double* const kept = values_.reserve(starts[wanted.size()] + 1);
    std::int32_t* const places = columns_.reserve(starts[wanted.size()] + 1);
    for (Index r = 0; r < wanted.size(); ++r) {
      const double* const row = X.dense_row(wanted[r], scratch);
      for (Index k = 0, at = starts[r]; k < X.columns; ++k) {
        const double value = row[k];
        kept[at] = value;
        places[at] = k;
        at += value != 0;
      }
    }
    rows = wanted.size();
    columns = X.columns;
    values = kept;
    row_starts = starts;
    column_of = places;
    return true;
  }

 private:
  Buffer<double> row_, values_;
  Buffer<Index> starts_;
  Buffer<std::int32_t> columns_;
};

}  // namespace widemargin
