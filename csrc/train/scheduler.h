#pragma once

#include <optional>

#include "solver/kernel_matrix.h"

namespace widemargin {

// Runs tasks on one kernel within one memory budget, side by side where that allows. No result depends on `threads`.
class Scheduler {
 public:
  // No problem has more than `variables`. If they are pairs of classes, `class_of` may give each row's class, or -1,
  // to let them share values.
  Scheduler(Index tasks, Index variables, const Kernel& kernel, const Settings& settings, Indices class_of, int threads,
            Monitor& monitor);

  int threads() const { return pool_.size(); }

  // Calls task(t, workspace, thread) for each t below `count`. `cycles` is a rough cost of them all.
  template <class Task>
  void run(Index count, double cycles, const Task& task) {
    pool_.run(count, cycles, [&](Index t, int thread) { task(t, workspace(thread), thread); });
  }

 private:
  Workspace& workspace(int thread);

  const Kernel& kernel_;
  const Settings& settings_;
  const int all_threads_;
  std::optional<ClassStore> store_;
  CachePlan cache_;
  double block_bytes_ = 0;
  ThreadPool pool_;
  std::vector<std::optional<Workspace>> workspaces_;

  Index divide_memory(Index tasks, Index variables, Indices class_of);
};

}  // namespace widemargin
