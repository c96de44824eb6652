// What the solver may ask of a kernel: blocks of its values, and products with them.
#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "common/span.h"
#include "kernel/tiles/tiles.h"

namespace widemargin {

// Rows of the data made ready to serve as the columns of many blocks.
template <class Real>
struct Columns {
  std::vector<Index> rows;
  std::vector<double> errors;  // the factors of rounding.h
  std::vector<Panel<Real>> panels;
};

// The task: sums += K[rows, columns] weights, and errors += the bound of rounding.h on what was added.
struct Product {
  Indices rows, columns;
  const double* weights;
  double* sums;
  double* errors;
  // What a float64 product may add to an error bound by leaving out terms, beyond its rounding.
  double allowance = 0;
  // Unless this is set, K[columns, rows] may be read instead, which differs if a user's matrix is not symmetric.
  bool is_literal = false;
};

// Computes a kernel's values. It owns working memory, so it serves one caller at a time.
// Rows are rows of the kernel's data, and columns are numbered as Kernel::columns_of gives them.
template <class Real>
class Evaluator {
 public:
  virtual ~Evaluator() = default;

  virtual void add(const Product& product) = 0;
  virtual void pack(Indices rows, Columns<Real>& columns) = 0;
  // out[r][c] = K(rows[r], columns.rows[c]).
  virtual void fill(Indices rows, const Columns<Real>& columns, Real* const* out) = 0;

  // out[r][c] = K(rows[r], columns[c]).
  virtual void block(Indices rows, Indices columns, Real* const* out) {
    Columns<Real> packed;
    pack(columns, packed);
    fill(rows, packed, out);
  }

  // The block between some columns and themselves, and their error factors unless that is null.
  virtual void square(Indices rows, Real* const* out, double* errors) {
    Columns<Real> packed;
    pack(rows, packed);
    fill(rows, packed, out);
    if (errors) std::copy(packed.errors.begin(), packed.errors.end(), errors);
  }

  // out[c] = K(row, columns.rows[c]), or the transposed values if those are quicker to read.
  virtual void fill_row(Index row, const Columns<Real>& columns, Real* out) { fill({&row, 1}, columns, &out); }

  // out[r] = K(rows[r], rows[r]), for some columns.
  virtual void diagonal(Indices rows, Real* out) {
    Real values[kPad][kPad];
    Real* lines[kPad];
    for (Index r = 0; r < kPad; ++r) lines[r] = values[r];
    for (Index first = 0; first < rows.size(); first += kPad) {
      const Indices some = rows.slice(first, kPad);
      square(some, lines, nullptr);
      for (Index r = 0; r < some.size(); ++r) out[first + r] = values[r][r];
    }
  }

  // Calls visit(r, K[rows[r], columns]) for each row, on any thread. The columns should be few.
  virtual void for_each_row(Indices rows, Indices columns, const std::function<void(Index, const double*)>& visit) {
    std::vector<Real> values(columns.size());
    for (Index r = 0; r < rows.size(); ++r) {
      Real* const line = values.data();
      block(rows.slice(r, 1), columns, &line);
      visit(r, std::vector<double>(values.begin(), values.end()).data());
    }
  }

  virtual ErrorForm error_form() const { return ErrorForm::relative; }

  // Kernel values computed so far.
  Index computed = 0;
};

// A power of two near the largest weight. Divided by it, the weights are within the range of float32.
inline double unit_of(Span<double> weights) {
  constexpr Index kChains = 8;  // of maxima, side by side
  double maxima[kChains] = {};
  for (Index k = 0; k < weights.size(); ++k) maxima[k % kChains] = std::max(maxima[k % kChains], std::abs(weights[k]));
  const double largest = *std::max_element(maxima, maxima + kChains);
  return largest > 1e-300 ? std::ldexp(1.0, std::ilogb(largest)) : 1;
}

// Weights and their error magnitudes as padded Real, in multiples of their unit.
template <class Real>
struct ScaledWeights {
  // Makes room for `count` weights, of which the largest in size is among `all`.
  void reset(Span<double> all, Index count) {
    unit = unit_of(all);
    weights.zeros(round_up(count, kPad));
    magnitudes.zeros(round_up(count, kPad));
    total_magnitude = 0;
  }

  void assign(Span<double> all, const double* errors) {
    reset(all, all.size());
    total_magnitude = set(0, all, errors);
  }

  // Sets the weights from place `first` on, and returns the sum of their magnitudes.
  double set(Index first, Span<double> some, const double* errors) const {
    const double per_unit = 1 / unit;
    double sum = 0;
    for (Index k = 0; k < some.size(); ++k) {
      weights[first + k] = some[k] * per_unit;
      magnitudes[first + k] = std::abs(some[k]) * per_unit * errors[k];
      sum += std::abs(some[k]) * errors[k];
    }
    return sum;
  }

  double error(double row_error, double mass, ErrorForm form) const {
    return sum_error<Real>(row_error, mass * unit, total_magnitude, form);
  }

  Buffer<Real> weights, magnitudes;
  double unit = 1;
  double total_magnitude = 0;
};

}  // namespace widemargin
