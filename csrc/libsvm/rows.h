// Rows of index:value pairs, as a file or a program gives them.
#pragma once

#include <string>

#include "kernel/own_matrix.h"

namespace widemargin::libsvm {

constexpr Index kMostColumns = std::numeric_limits<std::int32_t>::max();

// Whether LIBSVM can hold the number as a label, a count or an index.
inline bool is_int32(double value) { return value >= -0x1p31 && value < 0x1p31 && value == std::trunc(value); }

// One more than the largest index in a sparse matrix.
Index width_of(const Matrix& X);
// Whether the rows are quicker as a dense matrix of this width, and not much larger.
bool is_mostly_full(const Matrix& X, Index width);

// A view of arrays that the caller keeps alive.
struct Rows {
  // Throws std::invalid_argument, with the row's place.
  [[noreturn]] void refuse(Index row, const std::string& cause) const;

  // What svm-train takes for a gamma of 0.
  double default_gamma() const { return 1.0 / std::max<Index>(width_of(X) - 1, 1); }

  // With a precomputed kernel, index 0 has the row's serial number, and index j its value against the row of number j.
  std::vector<Index> serial_numbers(Index largest) const;
  // The values between some rows and those of these numbers.
  OwnMatrix kernel_values(Indices which, Indices serial_numbers) const;

  Matrix X;  // sparse, and its columns are the indices
  const double* y = nullptr;
  std::string source = "x";
  const Index* line_numbers = nullptr;  // if the source is a file
};

}  // namespace widemargin::libsvm
