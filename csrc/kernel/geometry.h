#pragma once

#include <vector>

#include "kernel/formulas/formula.h"
#include "kernel/matrix.h"
#include "parallel/thread_pool.h"

namespace widemargin {

// Where a data set's rows lie, which decides how their kernel values can be computed accurately.
struct Geometry {
  Geometry() = default;
  // With `centred`, dense rows are measured from the mean of a sample. Sparse rows are measured from the origin.
  Geometry(const Matrix& X, bool centred, ThreadPool& pool);

  // Whether float32 has the range for this factor on these rows.
  bool fits_f32(const Factor& factor) const;
  // About the largest |K|; infinite if it overflows.
  double largest_value(const Factor& factor) const;

  RowSize typical_size() const { return RowSize::of(mean_squared_norm, row_entries); }
  RowSize largest_size() const { return RowSize::of(max_squared_norm, row_entries); }

  double row_entries = 1;      // on average, and at least 1
  std::vector<double> centre;  // zeros if dense and not centred; empty if sparse
  double mean_squared_norm = 0;
  double max_squared_norm = 0;
  double min_squared_norm = kInfinity;  // of those above zero
  Index farthest = 0, nearest = 0;      // the extreme rows, which have those two norms
};

// The mean of an evenly spaced sample of a dense matrix's rows.
std::vector<double> sample_mean(const Matrix& X);
// The largest |element|.
double largest_entry(const Matrix& X);
// Of all the elements. Not finite if it overflows.
double variance(const Matrix& X, ThreadPool& pool);

}  // namespace widemargin
