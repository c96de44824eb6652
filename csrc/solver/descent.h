// The outer level of the two-level method: rounds of selection, a subproblem's solve, a gradient update and shrinking.
#pragma once

#include "kernel/gram.h"
#include "solver/active_set.h"
#include "solver/cholesky.h"
#include "solver/subproblem.h"

namespace widemargin {

// What one problem may use beside the data and O(n).
struct Resources {
  CachePlan cache;
  double workspace_bytes;
  Team& team;
};

// What passes from one precision to the next.
struct SolverState {
  Coefficients b;
  ActiveSet active;
  Index steps = 0;
  double gain = 0;  // the fall in the objective so far
  Index working_size = 0;
  std::vector<Index> carried;  // the free variables of the last working set
  bool crawling = false;       // whether pair steps have proved too slow
};

enum class Outcome {
  reached,
  imprecise,  // rounding in r hides the violation
  stuck,      // this precision makes no headway
  step_limit,
  time_limit,
};

template <class Real>
class Descent {
 public:
  Descent(const Problem& problem, const Settings& settings, std::unique_ptr<Values<Real>> values,
          const Resources& resources, SolverState& state, Ledger& ledger);

  // Lowers the violation of the active set to `share` of the tolerance. Variables that it shrinks go to the ledger.
  Outcome run(double share);

  Gram<Real>& gram() { return gram_; }

 private:
  void shrink(const Ranges& ranges);
  Progress solve(Subproblem& sub, double target);
  // Takes the subproblem's solution into b and r. Returns how much of the gain rounding could explain.
  double accept(const Subproblem& sub);
  void plan_next(const Subproblem& sub);
  Index steps_left() const;
  bool is_out_of_time() const;

  const Problem& problem_;
  const Settings& settings_;
  Team& team_;
  SolverState& state_;
  ActiveSet& active_;
  Ledger& ledger_;
  Gram<Real> gram_;
  const Index max_size_;
  const double started_;
  Buffer<Real> block_;
  std::vector<Index> block_variables_;
  Cholesky factor_;
  bool is_indefinite_ = false;
};

}  // namespace widemargin
