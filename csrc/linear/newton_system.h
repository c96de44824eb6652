// The linear system of a Newton step: (P + sigma A[F]' S A[F]) x = g, where F holds the free variables, S their scales,
// and the diagonal P is 1 for each penalised weight. Each step takes whichever of three ways should cost least:
//
//   - a Cholesky factor of the matrix itself, for few features;
//   - one of the free rows' Gram matrix, by the Woodbury identity, for few free rows;
//   - conjugate gradients, which store nothing.
#pragma once

#include <optional>
#include <vector>

#include "linear/costs.h"
#include "linear/linear_systems.h"
#include "linear/normal_matrix.h"

namespace widemargin {

// The third way, for the matrix P + sigma N. It is given the diagonal of N, and times_N(x). Returns the iterations.
template <class Multiply>
Index iterate_newton_system(const std::vector<double>& P, double sigma, std::vector<double> diagonal, Index most,
                            double enough, std::vector<double>& g, ThreadPool& pool, Multiply times_N) {
  for (Index j = 0; j < length(P); ++j) diagonal[j] = 1 / (P[j] + kDiagonalShare * sigma * diagonal[j]);
  const auto multiply = [&](const std::vector<double>& x) {
    std::vector<double> product = times_N(x);
    for (Index j = 0; j < length(P); ++j) product[j] = P[j] * x[j] + sigma * product[j];
    return product;
  };
  return conjugate_gradients(g, diagonal, most, pool, multiply, enough);
}

class NewtonSystem {
 public:
  NewtonSystem(const DesignMatrix& A, double bytes)
      : A_(A), bytes_(bytes), normal_(A), iterations_(is_near_identity(A)) {}

  // Replaces g by x. With conjugate gradients that is only near x, but always on the same side of g.
  // They stop once the residual is the share `enough` of g, or sooner. Returns the rough cost.
  double solve(Indices free, double sigma, std::vector<double>& g, double enough = 0);

 private:
  std::vector<double> penalties(Indices free, double sigma) const;
  bool solve_by_features(Indices free, double sigma, std::vector<double>& g);
  bool solve_by_rows(Indices free, double sigma, std::vector<double>& g);
  Index solve_by_iteration(Indices free, double sigma, Index most, double enough, std::vector<double>& g) const;
  double gram_cycles(Indices free, double sigma) const;
  double trace(Indices free, double sigma) const;
  void find_dominant_columns();
  void update_gram(Indices free);

  const DesignMatrix& A_;
  const double bytes_;
  NormalMatrix normal_;
  std::vector<Index> gram_members_;
  std::vector<double> gram_;                    // without the dominant columns
  std::optional<std::vector<Index>> dominant_;  // unknown until they could matter
  Buffer<double> storage_;
  IterationCount iterations_;
};

}  // namespace widemargin
