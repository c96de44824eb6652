#pragma once

#include <vector>

#include "parallel/thread_pool.h"
#include "simd/loops.h"

namespace widemargin {

// U'U = M for a positive definite M that gains and loses rows. U is upper triangular, and stored row by row.
// The result does not depend on the number of threads.
class Cholesky {
 public:
  // An empty factor of up to `capacity` rows, in the caller's memory, which must hold storage_size(capacity) items.
  Cholesky(Index capacity, double* storage) : U_(storage), stride_(stride_for(capacity)) {}
  static Index storage_size(Index capacity) { return capacity * stride_for(capacity); }

  void clear() { size_ = 0; }
  Index size() const { return size_; }

  // Row i of the storage. Before `extend`, the caller writes M(i, j) to row(i)[j] for each new column j and all i <= j.
  double* row(Index i) const { return U_ + i * stride_; }
  // Takes in the next `count` columns. If M is not positive definite, returns false and leaves the factor empty.
  bool extend(Index count, ThreadPool& pool);

  // Removes rows and columns of M, given in descending order. Each leaves a hole whose unknown is zero. `solved` are
  // vectors U'^-1 x to keep current.
  void remove(Indices gone, Span<double*> solved);
  // Closes the holes. `kept` lists the other rows, ascending.
  void compact(Indices kept);

  // x = U'^-1 x for each of the vectors. Needs no holes.
  void solve_transposed(Span<double*> vectors) const;
  // x = U^-1 x, for the items from `first` on.
  void solve(double* x, Index first = 0) const;

 private:
  // Tiles read up to a vector past the last column. An odd number of cache lines keeps a column's items apart in cache.
  static Index stride_for(Index capacity) { return round_up(capacity, kPad) + kPad + 8; }

  void subtract_products(Index top, Index bottom, Index left, Index right) const;
  bool factor_diagonal_block(Index top, Index bottom) const;
  void divide_by_diagonal_block(Index top, Index bottom, Index left, Index right) const;

  double* const U_;
  const Index stride_;
  Index size_ = 0;
};

}  // namespace widemargin
