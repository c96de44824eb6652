// The memory that problems are solved with, beside the data and O(n).
#pragma once

#include <optional>

#include "kernel/caches/class_store.h"
#include "kernel/kernel.h"
#include "parallel/recycler.h"
#include "solver/subproblem.h"

namespace widemargin {

class Workspaces;

// For a working set's kernel values and their Cholesky factor.
struct BlockMemory {
  Buffer<char> buffer;
  Index touched_bytes = 0;
};

// What one task works with. It passes from task to task, since touching new memory can cost more than a small problem.
struct Workspace {
  explicit Workspace(Workspaces& all);

  Index values_computed() const { return f64->computed + (f32 ? f32->computed : 0); }

  Workspaces& all;
  const std::unique_ptr<Evaluator<float>> f32;  // may be null
  const std::unique_ptr<Evaluator<double>> f64;
  Recycler<BlockMemory>::Loan block;
  std::vector<double> block_errors;
  Columns<double> block_columns;  // of a block that is written row by row
  std::vector<Subproblem> working_sets;
};

// The workspaces and caches of some problems on one kernel, within one budget. What a problem may use follows from the
// problems alone, since it affects rounding. Further threads only add to how many problems can have that at once.
class Workspaces {
 public:
  // None of the `problems` has more than `variables`. If they are pairs of classes, `class_of` may give each row's
  // class, or -1, to let them share values.
  Workspaces(const Kernel& kernel, const Settings& settings, Index problems, Index variables, Indices class_of,
             ThreadPool& pool);

  // Calls task(k, a workspace) for each k below `count`, as many at once as the memory allows. This is how all problems
  // on one kernel run: pairs of classes, the folds of a calibration, and the models of several labels or targets.
  void run(Index count, double cycles, const std::function<void(Index k, Workspace& workspace)>& task);
  // Has those calls come one after another, on the calling thread.
  void run_in_turn() { problems_at_once_ = 1; }
  // What one problem may have for its cached rows, which is zero if it is to have none, and for a block.
  double cache_bytes() const { return cache_bytes_; }
  double block_bytes() const { return block_bytes_; }
  ClassStore* class_store() { return store_ ? &*store_ : nullptr; }

  Recycler<Workspace>::Loan borrow() { return workspaces_.borrow(*this); }
  Recycler<Buffer<char>>::Loan borrow_arena() { return arenas_.borrow(); }
  // Room in the workspace's block, which loses its contents. This waits while other blocks fill the budget, so a task
  // must give its block back before it runs a loop whose tasks need theirs.
  char* reserve_block(Workspace& workspace, Index bytes);

  // By the workspaces that have been given back.
  Index values_computed();

  const Kernel& kernel;
  const Settings& settings;
  ThreadPool& pool;

 private:
  bool try_to_claim(BlockMemory& block, Index bytes);
  void release(BlockMemory& block);

  std::optional<ClassStore> store_;
  double cache_bytes_ = 0, block_bytes_ = 0, block_budget_ = 0;
  Index problems_at_once_ = 1;
  std::atomic<Index> claimed_bytes_{0};  // by all the blocks
  Recycler<BlockMemory> blocks_;
  Recycler<Workspace> workspaces_;
  Recycler<Buffer<char>> arenas_;
};

}  // namespace widemargin
