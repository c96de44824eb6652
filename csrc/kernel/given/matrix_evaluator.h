// Kernel values that are given, and so have no error but that of their sums.
#pragma once

#include "kernel/evaluator.h"
#include "parallel/thread_pool.h"
#include "simd/dispatch.h"

namespace widemargin {

// The rounding of a weighted sum, relative to the sum of its terms' sizes. An estimate, as in rounding.h.
constexpr double kSumError = 4 * kRoundoff<double>;
constexpr double kReadCycles = 4;  // of a value that is picked out of a matrix

class GivenEvaluator : public Evaluator<double> {
 public:
  void pack(Indices rows, Columns<double>& columns) override {
    columns.rows.assign(rows.begin(), rows.end());
    columns.errors.assign(rows.size(), std::sqrt(kSumError));
  }
};

// Reads a dense, square matrix along its lines, which are the rows or the columns as it lies in memory. However a
// product's values are read, one loop adds them in one order, so the matrix's type and layout change no result.
class MatrixEvaluator : public GivenEvaluator {
 public:
  // If the lines are stored out of order, line i is at place_of_line[i].
  MatrixEvaluator(const Matrix& K, ThreadPool& pool, const Index* place_of_line = nullptr);

  void fill(Indices rows, const Columns<double>& columns, double* const* out) override;
  void square(Indices rows, double* const* out, double* errors) override;
  void fill_row(Index row, const Columns<double>& columns, double* out) override;
  void diagonal(Indices rows, double* out) override;
  void add(const Product& product) override;

  // For a symmetric matrix: K[rows, columns], and K[rows, rows] from one of its triangles.
  template <class Real>
  void read_lines(Indices lines, Indices places, Real* const* out) const;
  template <class Real>
  void read_triangle(Indices rows, Real* const* out) const;
  // Adds the product's sums. To its errors it adds the sums of magnitudes[c] |K|, for the columns c.
  void add_with_lines_as_columns(const Product& product, const double* magnitudes) const;

 private:
  void add_with_lines_as_rows(const Product& product, const double* magnitudes) const;
  bool are_lines_rows() const { return K_.row_stride == line_stride_; }
  Index start_of(Index line) const { return (place_of_line_ ? place_of_line_[line] : line) * line_stride_; }
  Buffer<double>& tile_of(int thread) const { return pool_.scratch<Buffer<double>>(thread); }
  template <class Use>
  void for_each_range(Index items, Index step, Index values_each, Use use) const;

  const Loops<double>& simd_ = loops<double>();
  const Matrix K_;
  const Index* const place_of_line_;
  ThreadPool& pool_;
  const Index line_stride_, item_stride_;
};

}  // namespace widemargin
