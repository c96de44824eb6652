// Rows that are wider than a model. A kernel sees their extra features only through the norm of those.
#pragma once

#include <algorithm>
#include <cmath>

#include "text/rows.h"

namespace widemargin::text {

// Calls put(index, value) for a row's pairs below `width`, and then for the norm of any others, at that index.
template <class Put>
void fold_row(const RowsView& rows, Index row, Index width, Put put) {
  constexpr double kFar = 1e140;  // a value whose squares can still be summed
  double squares = 0;
  for (Index at = rows.starts[row]; at < rows.starts[row + 1]; ++at) {
    const double size = std::min(std::abs(rows.values[at]), kFar);
    if (rows.indices[at] < width) {
      put(rows.indices[at], rows.values[at]);
    } else {
      squares += size * size;
    }
  }
  if (squares > 0) put(width, std::sqrt(squares));
}

inline ParsedRows folded(const RowsView& rows, Index width) {
  ParsedRows out;
  for (Index row = 0; row < rows.count; ++row) {
    fold_row(rows, row, width, [&](Index index, double value) {
      out.indices.push_back(static_cast<std::int32_t>(index));
      out.values.push_back(value);
    });
    out.starts.push_back(static_cast<Index>(out.values.size()));
  }
  return out;
}

// Into zeros of shape (rows, width + 1).
inline void fill_folded(const RowsView& rows, Index width, double* out) {
  for (Index row = 0; row < rows.count; ++row) {
    double* const line = out + row * (width + 1);
    fold_row(rows, row, width, [line](Index index, double value) { line[index] = value; });
  }
}

}  // namespace widemargin::text
