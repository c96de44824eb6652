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
  Worker(const Kernel& kernel, const CachePlan& plan, double workspace_bytes, int threads, Monitor& monitor)
      : pool(threads, monitor),
        f32(kernel.f32_values(pool)),
        f64(kernel.f64_values(pool)),
        cache(plan),
        workspace_bytes(workspace_bytes) {
    cache.arena = &arena;
  }

  Index values_computed() const { return f64->computed + (f32 ? f32->computed : 0); }

  ThreadPool pool;
  const std::unique_ptr<Values<float>> f32;  // may be null
  const std::unique_ptr<Values<double>> f64;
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
