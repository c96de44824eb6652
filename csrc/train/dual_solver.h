#pragma once

#include "remote/cluster.h"
#include "solver/gradient.h"
#include "solver/kernel_matrix.h"

namespace widemargin {

constexpr double kLeastCyclesPerVariable = 1e3;  // of a solve

// Solves problems on the same rows, one after another, by the methods that suit them. Each finds the kernel values that
// the last one has left in the matrix.
class DualSolver {
 public:
  // `cluster` has the rows, or is null if they are in this process.
  DualSolver(Indices rows, Workspace& workspace, remote::Cluster* cluster);

  // The problem must be feasible. See decomposition.h for what the solution promises.
  Solution solve(const Problem& problem);
  // r = p - Kb in the working precision, and its violation, which is infinite if there was no time to find all of r.
  Solution gradient_at(const Problem& problem, const std::vector<double>& b);

  // Calls task(k, solve) for each k below `count`, where `solve` takes problems on these rows. The tasks run side by
  // side, unless they gain more from the kernel values that this solver keeps.
  using Solve = std::function<Solution(const Problem&)>;
  void for_each_problem(Index count, const std::function<void(Index k, const Solve& solve)>& task);
  // A solver on other rows, which takes over this one's memory and must end before this is used again.
  DualSolver on(Indices rows);

  KernelMatrix& matrix() { return matrix_; }

 private:
  template <class Use>
  Solution with_sharded_gradient(const Problem& problem, std::vector<double> b, Use use);
  bool has_weights() const;

  const Indices rows_;
  KernelMatrix matrix_;
  remote::Cluster* const cluster_;
};

}  // namespace widemargin
