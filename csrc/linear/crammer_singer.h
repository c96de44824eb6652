// Crammer and Singer's machine (2001), with weights w_c for each class and u_c = [c is the row's class y] - a . w_c:
//
//     minimise  1/2 sum of |w_c|^2 + sum of s (u_y - min of u_c)
//
// where s is the variable's scale. Its dual has w_c = sum of s beta_c a, where each row's beta adds up to zero, and is
// at most 1 in its own class and at most 0 in the others.
#pragma once

#include <vector>

#include "linear/design_matrix.h"

namespace widemargin {

struct MulticlassProblem {
  // Of a row, for `L2Model`: scores of 1/2 and -1/2 make a margin of 1.
  static constexpr double kSquaredTargets = 0.5;

  const DesignMatrix& A;
  const Index* labels;
  Index classes;

  // Replaces x by the nearest beta that variable v may have.
  void project(Index v, double* x) const;
  // Whether a class's beta is below its bound. Such classes tie for the row's highest loss.
  bool is_free(Index v, Index c, double beta) const { return beta < (c == labels[v]); }
  // out[v * classes + c] = a_v . w_c, where the w_c lie end to end.
  void scores(const std::vector<double>& w, double* out) const;
  // The w of a beta.
  std::vector<double> image(const std::vector<double>& beta) const;
};

// Solves the problem, and writes its weights as `LinearTask` has them.
LinearSolution crammer_singer(const MulticlassProblem& problem, const LinearLimits& limits, bool is_warm,
                              double* weights);

// Improves a solution, whose b is beta, until it is within the problem's `gap_tol`.
void multiclass_newton(const MulticlassProblem& problem, const LinearLimits& limits, LinearSolution& solution);

}  // namespace widemargin
