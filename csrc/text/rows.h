// Lines of LIBSVM's text: some leading numbers, perhaps a query id, and index:value pairs with ascending indices.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "common/index.h"

namespace widemargin::text {

constexpr Index kNoQuery = std::numeric_limits<Index>::min();

struct ParsedRows {
  std::vector<double> leading;  // the same count for each row: its label, or a support vector's coefficients
  std::vector<Index> queries;
  std::vector<Index> line_numbers;
  std::vector<Index> starts{0};  // row i has the pairs from starts[i] to starts[i + 1]
  std::vector<std::int32_t> indices;
  std::vector<double> values;
};

// The same in arrays that someone else owns. `queries` may be null, and so may `starts` for a plain table.
struct RowsView {
  Index count = 0;
  Index leading_count = 0;
  const double* leading = nullptr;
  const Index* queries = nullptr;
  const Index* starts = nullptr;
  const std::int32_t* indices = nullptr;
  const double* values = nullptr;
};

}  // namespace widemargin::text
