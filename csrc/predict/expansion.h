#pragma once

#include <vector>

#include "kernel/tiles.h"
#include "parallel/thread_pool.h"

namespace widemargin {

// A model's support vectors and coefficients. The arrays must outlive whatever is made from this.
struct Support {
  Matrix vectors;
  // With three or more classes, the vectors are grouped by class and there is one output for each pair, in the order
  // (0, 1), (0, 2), ... With fewer there is one output.
  std::vector<Index> class_sizes;
  // One row of coefficients for each output or, with pairs, for each other class: a vector of class c has its
  // coefficient against class o in row o - (o > c). Null if the outputs are the kernel values themselves.
  const double* coefficients = nullptr;

  Index classes() const { return length(class_sizes); }
  bool has_pairs() const { return classes() > 2; }
  Index outputs() const { return !coefficients ? vectors.rows : has_pairs() ? classes() * (classes() - 1) / 2 : 1; }
};

// The weighted sums of kernel values of a model, in one precision. Each support vector is packed once, and evaluated
// once for a row. A row's sums do not depend on the other rows.
template <class Real>
class Expansion {
 public:
  Expansion(const Support& support, const Tiles<Real>& tiles, ThreadPool& pool);

  Index strip_rows() const { return tiles_.traits().strip_rows; }
  double row_cycles() const { return tiles_.traits().cycles * support_.vectors.rows; }

  // sums[r * outputs + o] = output o for rows[r], and errors likewise, if not null, a bound on its rounding.
  // Takes at most strip_rows() rows.
  void evaluate(const Matrix& X, Indices rows, double* sums, double* errors, Scratch<Real>& scratch) const;

 private:
  // Consecutive vectors of one class.
  struct Part {
    Index first, count, owner;
    Panel<Real> panel;
    // One output: the weights, then their error magnitudes. Pairs: a line for each vector, ending in its magnitude.
    Buffer<Real> weights;
    double unit = 1, total_magnitude = 0;
  };

  void weigh(Part& part) const;
  void add_pairs(const Part& part, const Measures<Real>& measures, double* sums, double* masses, Real* work) const;

  const Support& support_;
  const Tiles<Real>& tiles_;
  const std::vector<Index> order_;
  const Index line_;  // the padded length of a vector's line of weights
  std::vector<Part> parts_;
};

}  // namespace widemargin
