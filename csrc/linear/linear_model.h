// Fits the models of LinearSVC and LinearSVR.
#pragma once

#include <vector>

#include "linear/design_matrix.h"

namespace widemargin {

constexpr char kSquaresTooLarge[] = "X has values whose squares are too large for float64. Scale the features.";

struct LinearTask {
  LinearProblem problem;
  SeveralTargets targets;  // if there are several models
  bool l1 = false;
  bool crammer_singer = false;
  Index models = 1;
  // The weights, in which the models' weights of one feature lie together, and those of the constant come last.
  double* weights = nullptr;
  bool is_warm = false;  // whether they hold a start
  // Optional: each model's b in turn, within its box, to start from and then to overwrite. Only coordinate descent uses
  // them, which cannot start from weights.
  double* duals = nullptr;
  Index max_steps = -1;
};

// The problem of a task's model m: the only one, or that of its targets.
class ModelProblem : public LinearProblem {
 public:
  ModelProblem(const LinearTask& task, Index m);

 private:
  Buffer<double> p_, lower_, upper_;
};

// Writes the weights. Returns how each problem ended, without its points: one for each model, or one for Crammer and
// Singer's. Throws std::domain_error if the squares of X are not finite.
std::vector<LinearSolution> fit_linear_model(const Matrix& X, const LinearTask& task, ThreadPool& pool);

}  // namespace widemargin
