// A few columns may dwarf all the others: a timestamp, a code for missing values, a count beside an embedding, or the
// constant beside tiny features.
#pragma once

#include <optional>
#include <vector>

#include "kernel/own_matrix.h"
#include "linear/design_matrix.h"

namespace widemargin {

// The few columns of A that each have at least `dominance` times the others' sum of squares.
struct DominantColumns {
  DominantColumns(const DesignMatrix& A, double dominance);

  std::vector<double> squares;  // of every column, weighted by the variables' scales
  std::vector<Index> columns;
  double rest = 0;  // the sum of the other columns' squares
};

// Coordinate descent makes no headway beside a dominant column. A copy of the rows with that column scaled down has
// nearly the same optimum, since only one weight's penalty grows. So the sweeps run on the copy, and Newton's method
// goes on from there on the rows themselves.
class Equilibration {
 public:
  explicit Equilibration(const DesignMatrix& A);
  Equilibration(const Equilibration&) = delete;

  // The problem on the copy, or the given one if it needs none.
  DesignMatrix design() const { return {problem_, rows_ ? *rows_ : given_.X, given_.pool}; }
  // For `LinearProblem::equilibrated_norms`.
  const double* squared_norms() const { return rows_ ? rows_->squared_norms() : nullptr; }
  // Turns a solution of `design` into a start for the given problem.
  void undo(LinearSolution& solution) const;

 private:
  const DesignMatrix& given_;
  LinearProblem problem_;
  std::vector<double> factors_;  // by feature
  std::vector<Index> numbers_;   // of the copy's rows, which are the variables'
  OwnMatrix copy_;
  std::optional<LinearRows> rows_;
};

}  // namespace widemargin
