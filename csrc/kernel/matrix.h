#pragma once

#include <cstdint>
#include <type_traits>

#include "common/span.h"
#include "simd/linear_loops.h"

namespace widemargin {

struct SparseRow {
  const std::int32_t* columns;
  const double* values;
  Index count;
};

// A read-only view of the caller's data: dense in any layout, or CSR with sorted, distinct columns in each row.
// The kernels need CSR in float64 with 32-bit indices. `with_rows` and `for_each_entry` take any, with columns in any
// order.
struct Matrix {
  Index rows = 0;
  Index columns = 0;
  const void* values = nullptr;

  bool is_f32 = false;
  bool is_u8 = false;  // only for a kernel formula

  // Dense only. The strides count elements.
  Index row_stride = 0;
  Index column_stride = 0;

  // CSR only.
  const Index* row_starts = nullptr;
  const std::int32_t* column_of = nullptr;
  Index column_step = 1;  // 2 reads the low halves of 64-bit indices

  static Matrix dense(Index rows, Index columns, const double* values) {
    return {rows, columns, values, false, false, columns, 1};
  }

  bool sparse() const { return row_starts != nullptr; }
  Index entries() const { return sparse() ? row_starts[rows] : rows * columns; }
  bool has_contiguous_rows() const { return sparse() || column_stride == 1 || columns == 1; }
  bool has_float64_rows() const { return !is_f32 && !is_u8 && has_contiguous_rows(); }

  // Dense only.
  Matrix transposed() const { return {columns, rows, values, is_f32, is_u8, column_stride, row_stride}; }

  // Row i as contiguous float64: in place if it is stored so, and otherwise in `scratch`.
  const double* dense_row(Index i, double* scratch) const {
    if (has_float64_rows()) return static_cast<const double*>(values) + i * row_stride;
    const auto convert = [&](const auto* elements) {
      const auto* row = elements + i * row_stride;
      if (column_stride == 1) {
        std::copy_n(row, columns, scratch);
      } else {
        for (Index k = 0; k < columns; ++k) scratch[k] = row[k * column_stride];
      }
    };
    if (is_u8) {
      convert(static_cast<const std::uint8_t*>(values));
    } else {
      with_elements(convert);
    }
    return scratch;
  }

  Index item_bytes() const { return is_u8 ? 1 : is_f32 ? 4 : 8; }
  const void* address(Index i, Index k) const {
    return static_cast<const char*>(values) + (i * row_stride + k * column_stride) * item_bytes();
  }

  double at(Index i, Index k) const {
    if (is_u8) return *static_cast<const std::uint8_t*>(address(i, k));
    return is_f32 ? *static_cast<const float*>(address(i, k)) : *static_cast<const double*>(address(i, k));
  }

  SparseRow sparse_row(Index i) const {
    const Index first = row_starts[i];
    return {column_of + first, static_cast<const double*>(values) + first, row_starts[i + 1] - first};
  }

  // Calls visit(column, value) for each stored entry of row i.
  template <class Visit>
  void for_each_entry(Index i, Visit visit) const {
    if (is_u8 || !has_contiguous_rows()) {
      for (Index j = 0; j < columns; ++j) visit(j, at(i, j));
      return;
    }
    with_rows([&](const auto X) {
      if (X.starts) {
        for (Index k = X.starts[i], end = X.starts[i + 1]; k < end; ++k) {
          visit(Index{X.columns[k * X.column_step]}, double{X.values[k]});
        }
      } else {
        for (Index j = 0; j < X.features; ++j) visit(j, double{X.values[i * X.stride + j]});
      }
    });
  }

  // Calls use(pointer to the dense float32 or float64 elements).
  template <class Use>
  void with_elements(Use use) const {
    if (is_f32) {
      use(static_cast<const float*>(values));
    } else {
      use(static_cast<const double*>(values));
    }
  }

  // Calls use(DataRows of the elements' type). The rows must be contiguous, and not bytes.
  template <class Use>
  void with_rows(Use use) const {
    with_elements([&](const auto* elements) {
      using Real = std::decay_t<decltype(*elements)>;
      use(DataRows<Real>{elements, columns, row_stride, row_starts, column_of, column_step});
    });
  }
};

}  // namespace widemargin
