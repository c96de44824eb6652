// The outer level of the two-level method: rounds of selection, a subproblem's solve, a gradient update and shrinking.
#pragma once

#include "solver/circling.h"
#include "solver/rota.h"
#include "solver/selector.h"
#include "solver/state.h"
#include "solver/subproblem.h"

namespace widemargin {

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
  Outcome take_rounds(double share);
  bool wants_whole(const Subproblem& first) const;
  void shrink(const Ranges& ranges);
  const Real* block_of(const Subproblem& sub);
  double target_of(const Subproblem& sub, double violation, double goal) const;
  double sure_violation(const Subproblem& sub) const;
  double surprise(const Subproblem& sub) const;
  Progress solve(Subproblem& sub, const Real* K, double target);
  double gain_from_rounding(const Subproblem& sub) const;
  Change accept(const Subproblem& sub);
  void accept_and_rotate(Subproblem& sub, const Ranges& ranges, Index shift);
  bool end_rota();
  void activate(std::vector<Index> variables);
  Index shrunk() const { return problem_.size() - active_.size() - rota_.resting(); }
  bool is_time_to_review(double cycles) const;
  bool has_dragged_on(const Subproblem& sub, Index steps);
  Index step_budget(Index size) const;
  Index steps_left() const;
  bool is_out_of_time() const;

  const Problem& problem_;
  const Settings& settings_;
  ThreadPool& pool_;
  SolverState& state_;
  ActiveSet& active_;
  Ledger& ledger_;
  Gram<Real> gram_;
  Selector<Real> selector_;
  Rota rota_;
  std::optional<Circling> circling_;
  const double value_cycles_;
  const double started_;
  Buffer<char>& workspace_;
  Real* block_ = nullptr;  // followed, in double, by room for its factor
  std::vector<Index> block_variables_;
  double boldness_ = 1;  // of Newton steps
  Index steps_among_free_ = 0;
  double seconds_per_turn_ = 0;  // of one variable
  bool is_whole_ = false;
  bool is_indefinite_ = false;
};

}  // namespace widemargin
