#pragma once

#include "common/buffer.h"
#include "qp/problem.h"
#include "solver/coefficients.h"

namespace widemargin {

// For each variable, r = p - Kb as of some mark of the coefficients, and a bound on its rounding error.
// An item means nothing until it has been set or forgotten.
struct LazyGradient {
  LazyGradient() = default;
  explicit LazyGradient(const Problem& problem)
      : p(problem.p), r(problem.size()), error(problem.size()), marks(problem.size()) {}

  void set(Index v, double r_v, double error_v, Index mark) {
    r[v] = r_v;
    error[v] = error_v;
    marks[v] = mark;
  }
  // Goes back to b = 0, which discards the error that has built up.
  void forget(Index v) { set(v, p[v], kRoundoff<double> * std::abs(p[v]), Coefficients::kOrigin); }

  const double* p = nullptr;
  Buffer<double> r, error;
  Buffer<Index> marks;
};

}  // namespace widemargin
