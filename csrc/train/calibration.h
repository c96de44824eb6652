// Platt scaling of one pair of classes, on cross-validated scores. docs/probabilities.md gives the reasons for each
// step.
#pragma once

#include <functional>

#include "qp/problem.h"
#include "train/sigmoid.h"

namespace widemargin {

constexpr int kFolds = 5;  // fewer leave a rare class too few rows to learn from, and ten gain little

// For a solved C-SVC with this bias, whose first class comes first. Each variable has a fold, or -1 for none, and a
// weight in the likelihood, which must be positive somewhere in each class. Platt's targets add `prior_rows` of the
// other class to each class. `solve` is given the problem without each fold, and no call depends on another.
Sigmoid calibrate(const Problem& problem, const Solution& solution, double bias, Indices folds, Span<double> weights,
                  double prior_rows, const std::function<Solution(const Problem&)>& solve);

}  // namespace widemargin
