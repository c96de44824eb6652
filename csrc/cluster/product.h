#pragma once

#include "cluster/row_list.h"
#include "kernel/formula.h"
#include "parallel/thread_pool.h"

namespace widemargin::cluster {

// Kernel products between rows of two matrices. The columns alone decide the arithmetic, as they do in a prediction, so
// a row's sum does not depend on which rows share its worker.
class Product {
 public:
  Product(const Formula& formula, ThreadPool& pool) : formula_(formula), pool_(pool) {}

  // sums += K[X's rows, the list's columns] weights, and errors += a bound on the rounding of that. `ends` has where
  // each shard's run of rows ends. Float32 is used only if it is allowed and has the range.
  void add(const Matrix& X, Indices rows, Indices ends, const RowList& list, Indices columns, const double* weights,
           bool may_use_f32, double* sums, double* errors);

  // Kernel values computed so far.
  Index computed = 0;

 private:
  void add_linear(const Matrix& X, Indices rows, const RowList& list, Indices columns, const double* weights,
                  double* sums, double* errors);

  const Formula& formula_;
  ThreadPool& pool_;
  RowList batch_;
};

}  // namespace widemargin::cluster
