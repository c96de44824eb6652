// What outlives one descent.
#pragma once

#include "kernel/gram.h"
#include "kernel/kernel.h"
#include "solver/active_set.h"
#include "solver/tolerance.h"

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
  Tolerance tolerance;
  ActiveSet active;
  Index steps = 0;
  double gain = 0;             // the fall in the objective so far
  std::vector<Index> carried;  // the free variables of the last working set
  Index free_count = 0;        // of all the variables
  bool crawling = false;       // whether pair steps have proved too slow
};

}  // namespace widemargin
