#pragma once

#include <optional>

#include "kernel/gram.h"
#include "kernel/kernel.h"
#include "solver/state.h"
#include "solver/subproblem.h"

namespace widemargin {

// Decides how large each round's working set is, and what share of it goes to each kind of variable.
template <class Real>
class Selector {
 public:
  Selector(const Problem& problem, const Kernel& kernel, const CachePlan& cache, double workspace_bytes,
           const SolverState& state, Gram<Real>& gram);

  // The size that the next round should have.
  Index size() const;
  // The most that the workspace holds, and what a round stays within unless the free variables demand more.
  Index max_size() const { return max_size_; }
  Index usual_size() const { return std::min(usual_size_, max_size_); }
  Index max_newton_size() const { return max_newton_size_; }
  // Whether the active set is so small that a round would take all of it, even after shrinking.
  bool takes_all_cheaply() const;

  // How many variables at their bounds the round after `solved` needs to choose from, judged by the active ones.
  // Nothing if none is `resting` (see rota.h), and none should.
  std::optional<Index> shift(const Subproblem& solved, const Ranges& ranges, Index resting) const;

  Subproblem select(const Ranges& ranges, Index size);

 private:
  std::vector<double> neighbourhood(Index position, Index count);

  const Problem& problem_;
  const SolverState& state_;
  const ActiveSet& active_ = state_.active;
  Gram<Real>& gram_;
  const double value_cycles_;
  const bool is_radial_, is_cached_;
  const double base_;
  const Index max_size_, max_newton_size_, usual_size_;
  int rounds_to_wait_ = 0;
};

}  // namespace widemargin
