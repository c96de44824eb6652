// The outer level of the two-level method: rounds of selection, a subproblem's solve, a gradient update and shrinking.
#pragma once

#include "kernel/gram.h"
#include "kernel/kernel.h"
#include "solver/active_set.h"
#include "solver/subproblem.h"

namespace widemargin {

// What a problem is solved with, beside the data and O(n). It passes from one problem to the next, since touching new
// memory can cost more than solving a small problem.
struct Worker {
  Worker(const Kernel& kernel, const CachePlan& plan, double workspace_bytes, int threads, Watch& watch)
      : team(threads, watch),
        single(kernel.single_values(team)),
        twice(kernel.double_values(team)),
        cache(plan),
        workspace_bytes(workspace_bytes) {
    cache.arena = &arena;
  }

  Index values_computed() const { return twice->computed + (single ? single->computed : 0); }

  Team team;
  const std::unique_ptr<Values<float>> single;  // may be null
  const std::unique_ptr<Values<double>> twice;
  CachePlan cache;
  const double workspace_bytes;  // for a Gram block and its factor
  Buffer<char> arena, workspace;
};

// What passes from one precision to the next.
struct SolverState {
  Coefficients b;
  ActiveSet active;
  Index steps = 0;
  double gain = 0;             // the fall in the objective so far
  std::vector<Index> carried;  // the free variables of the last working set
  Index free_count = 0;        // of all the variables
  bool crawling = false;       // whether pair steps have proved too slow
};

enum class Outcome {
  reached,
  review,     // it is time to look at the shrunk variables again
  imprecise,  // rounding in r hides the violation, or eats the gains
  crawling,   // Newton steps are wanted, and they need float64
  step_limit,
  time_limit,
};

template <class Real>
class Descent {
 public:
  Descent(const Problem& problem, const Settings& settings, const Kernel& kernel, Values<Real>& values,
          const CachePlan& cache, Worker& worker, SolverState& state, Ledger& ledger);

  // Lowers the violation of the active set to `share` of the tolerance. Variables that it shrinks go to the ledger.
  Outcome run(double share);

  Gram<Real>& gram() { return gram_; }

 private:
  Index working_size() const;
  void shrink(const Ranges& ranges);
  Subproblem select(const Ranges& ranges, Index size);
  std::vector<double> neighbourhood(Index position, Index count);
  const Real* block_of(const Subproblem& sub);
  double target_of(const Subproblem& sub, double violation, double goal) const;
  double sure_violation(const Subproblem& sub) const;
  double surprise(const Subproblem& sub) const;
  Progress solve(Subproblem& sub, const Real* K, double target);
  // Takes the subproblem's solution into b and r. Returns how much of the gain rounding could explain.
  double accept(const Subproblem& sub);
  bool is_time_to_review(double cycles) const;
  Index step_budget(Index size) const;
  Index steps_left() const;
  bool is_out_of_time() const;

  const Problem& problem_;
  const Settings& settings_;
  Team& team_;
  SolverState& state_;
  ActiveSet& active_;
  Ledger& ledger_;
  Gram<Real> gram_;
  const double value_cycles_;
  const bool is_radial_, is_cached_;
  const Index max_size_, usual_size_;  // of a working set
  const double started_;
  Buffer<char>& workspace_;
  Real* block_ = nullptr;  // followed, in double, by room for its factor
  std::vector<Index> block_variables_;
  int rounds_to_wait_ = 0;
  bool is_indefinite_ = false;
};

}  // namespace widemargin
