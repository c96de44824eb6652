#pragma once

#include <vector>

#include "kernel/evaluator.h"
#include "parallel/thread_pool.h"

namespace widemargin {

// A model's support vectors, packed once in one precision to meet rows. A row's results do not depend on the other
// rows.
template <class Real>
class Expansion {
 public:
  // `weights`, one for each vector, are needed only for `sums`.
  Expansion(const Tiles<Real>& tiles, const double* weights, ThreadPool& pool);

  const TileTraits& traits() const { return tiles_.traits(); }
  // Each vector's error factor: see rounding.h.
  const std::vector<double>& errors() const { return vectors_.errors; }

  // Both take at most one strip of rows, and leave it in the scratch.
  // out[r * stride + s] = the kernel value between rows[r] and vector s.
  void values(const Matrix& X, Indices rows, Real* out, Index stride, Scratch<Real>& scratch) const;
  // sums[r] = the weighted sum of those values, and errors[r] a bound on its rounding.
  void sums(const Matrix& X, Indices rows, double* sums, double* errors, Scratch<Real>& scratch) const;

 private:
  const Tiles<Real>& tiles_;
  Columns<Real> vectors_;
  ScaledWeights<Real> weights_;
};

}  // namespace widemargin
