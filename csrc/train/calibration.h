// Platt scaling (Platt, 1999) on cross-validated scores: a pair's first class has probability 1 / (1 + exp(A s + B)).
// docs/probabilities.md gives the reasons for each step.
#pragma once

#include <functional>

#include "qp/problem.h"

namespace widemargin {

constexpr int kFolds = 5;  // fewer leave a rare class too few rows to learn from, and ten gain little

struct Sigmoid {
  double A, B;
};

// For a solved C-SVC with this bias. Each variable has a fold, or -1 for none, and a weight in the likelihood. Platt's
// targets add `prior_rows` of the other class to each class. `solve` is given the problem without each fold in turn.
Sigmoid calibrate(const Problem& problem, const Solution& solution, double bias, Indices folds, Span<double> weights,
                  double prior_rows, const std::function<Solution(const Problem&)>& solve);

}  // namespace widemargin
