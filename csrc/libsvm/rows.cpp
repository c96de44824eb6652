#include "libsvm/rows.h"

#include <stdexcept>

namespace widemargin::libsvm {
namespace {

Index last_index(const SparseRow& row) { return row.count > 0 ? row.columns[row.count - 1] : -1; }

double value_at(const SparseRow& row, Index index) {
  if (index < row.count && row.columns[index] == index) return row.values[index];  // as in a row without gaps
  const std::int32_t* const found = std::lower_bound(row.columns, row.columns + row.count, index);
  return found < row.columns + row.count && *found == index ? row.values[found - row.columns] : 0;
}

}  // namespace

Index width_of(const Matrix& X) {
  Index width = 0;
  for (Index i = 0; i < X.rows; ++i) width = std::max(width, last_index(X.sparse_row(i)) + 1);
  return width;
}

bool is_mostly_full(const Matrix& X, Index width) {
  constexpr double kDenseShare = 0.25;
  return X.entries() > kDenseShare * X.rows * width;
}

void Rows::refuse(Index row, const std::string& cause) const {
  const std::string place = line_numbers ? source + ", line " + std::to_string(line_numbers[row])
                                         : "Row " + std::to_string(row) + " of " + source;
  throw std::invalid_argument(place + ": " + cause + ".");
}

std::vector<Index> Rows::serial_numbers(Index largest) const {
  std::vector<Index> numbers;
  for (Index i = 0; i < X.rows; ++i) {
    const double number = value_at(X.sparse_row(i), 0);
    if (!is_int32(number) || number < 1 || number > largest) {
      refuse(i,
             "with a precomputed kernel, a row's first pair must be 0:n, where n is its number among the kernel's "
             "rows, from 1 to " +
                 std::to_string(largest));
    }
    numbers.push_back(number);
  }
  return numbers;
}

OwnMatrix Rows::kernel_values(Indices which, Indices numbers) const {
  const Index needed = *std::max_element(numbers.begin(), numbers.end());
  for (const Index i : which) {
    const Index last = std::max<Index>(last_index(X.sparse_row(i)), 0);
    if (last >= needed) continue;
    refuse(i, "the precomputed kernel needs a value at each index up to " + std::to_string(needed) +
                  ", zeros included, but this row ends at " + std::to_string(last));
  }
  OwnMatrix K = OwnMatrix::zeros(which.size(), numbers.size());
  for (Index r = 0; r < K.rows; ++r) {
    const SparseRow row = X.sparse_row(which[r]);
    K.for_each_entry(r, [&](Index c, double& value) { value = value_at(row, numbers[c]); });
  }
  return K;
}

}  // namespace widemargin::libsvm
