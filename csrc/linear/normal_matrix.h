#pragma once

#include <vector>

#include "kernel/linear_rows.h"
#include "qp/problem.h"

namespace widemargin {

// The sum of a a' over the variables, where a is the variable's row followed by two items that indicate its group.
// Returns the upper triangle, in a square of side features + 2 stored row by row.
std::vector<double> normal_matrix(const Problem& problem, const LinearRows& X, Indices variables, ThreadPool& pool);

}  // namespace widemargin
