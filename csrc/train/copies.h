// Finds the rows that repeat one another, exactly or nearly.
#pragma once

#include "kernel/matrix.h"

namespace widemargin {

constexpr int kProjections = 8;  // more tell rows apart more surely, and cost more

// out[i * kProjections + k] = <row i, r_k>, for fixed random vectors r_k. A row's result depends on that row alone.
void project_rows(const Matrix& X, double* out);

// The same for rows that are known only by their dense, square kernel matrix.
void project_kernel(const Matrix& K, double* out);

// Whether `rows` rows like those of X fill the table of their features' values, so that new data will repeat them too.
// That table has about exp(H) cells, where H is the sum of the features' entropies.
bool repeats_by_chance(const Matrix& X, Index rows);

// For each of `rows`, which ascend, the place among them of its first copy, or else its own place. The rows are known
// by their projections. A row that occurs more often than there are distinct rows is taken to repeat by chance, so its
// occurrences do not count as copies.
std::vector<Index> first_copies(const double* projections, const Index* labels, Indices rows);

}  // namespace widemargin
