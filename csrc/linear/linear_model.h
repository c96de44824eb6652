// Fits the models of LinearSVC and LinearSVR.
#pragma once

#include <vector>

#include "linear/design_matrix.h"

namespace widemargin {

constexpr char kSquaresTooLarge[] = "X has values whose squares are too large for float64. Scale the features.";

struct LinearTask {
  // With several classes, this is the problem of a class that has no rows: p = -1, and boxes that end at zero.
  LinearProblem problem;
  bool l1 = false;
  bool crammer_singer = false;
  Index models = 1;
  const Index* labels = nullptr;          // each variable's class, if there are several models
  const double* class_weights = nullptr;  // a factor on the boxes of a class in its own one-vs-rest problem
  // The weights, in which the models' weights of one feature lie together, and those of the constant come last.
  double* weights = nullptr;
  bool is_warm = false;  // whether they hold a start
  Index max_steps = -1;
};

// The problem of a task's model m: the only one, or that of class m against the rest.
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
