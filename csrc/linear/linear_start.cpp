#include "linear/linear_start.h"

namespace widemargin {
namespace {

// Newton's method holds a few matrices of this side, and factors one at every step.
constexpr Index kMaxNewtonFeatures = 1024;
// Up to this many dense rows, Gram blocks are quicker than passes over the data.
constexpr Index kMaxBlockRows = 4096;

}  // namespace

Index linear_start(const Problem& problem, const LinearRows& X, Index max_steps, ThreadPool& pool,
                   std::vector<double>& b) {
  if (X.features() <= kMaxNewtonFeatures && problem.size() >= 2 * X.features()) {
    return primal_newton(problem, X, max_steps, pool, b);
  }
  return X.sparse() || problem.size() > kMaxBlockRows ? coordinate_descent(problem, X, max_steps, pool, b) : 0;
}

}  // namespace widemargin
