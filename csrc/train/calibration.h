// Platt scaling of one pair of classes, on cross-validated scores. docs/probabilities.md gives the reasons for each
// step.
#pragma once

#include "train/dual_solver.h"
#include "train/sigmoid.h"

namespace widemargin {

constexpr int kFolds = 5;  // fewer leave a rare class too few rows to learn from, and ten gain little

struct Calibration {
  Sigmoid sigmoid;
  // How the first fold that was not certified ended, if there is one, and the worst violation and rounding of those.
  Status status = Status::converged;
  double violation = 0, rounding = 0;
};

// For a solved C-SVC with this bias, whose first class comes first. Each variable has a fold, or -1 for none, and a
// weight in the likelihood, which must be positive somewhere in each class. Platt's targets add `prior_rows` of the
// other class to each class. The solver is the one that found the solution.
Calibration calibrate(const Problem& problem, const Solution& solution, double bias, Indices folds,
                      Span<double> weights, double prior_rows, DualSolver& solver);

}  // namespace widemargin
