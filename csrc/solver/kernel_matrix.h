#pragma once

#include <optional>

#include "kernel/class_blocks.h"
#include "kernel/gram.h"
#include "kernel/kernel.h"
#include "solver/subproblem.h"

namespace widemargin {

// The threads and memory that problems are solved with, beside the data and O(n). It passes from one problem to the
// next, since touching new memory can cost more than solving a small problem.
struct Workspace {
  Workspace(const Kernel& kernel, const Settings& settings, const CachePlan& plan, double block_bytes, int threads,
            Monitor& monitor)
      : kernel(kernel), settings(settings), pool(threads, monitor), cache(plan), block_bytes(block_bytes) {
    cache.arena = &arena;
  }

  Index values_computed() const { return f64->computed + (f32 ? f32->computed : 0); }

  const Kernel& kernel;
  const Settings& settings;
  ThreadPool pool;
  const std::unique_ptr<Values<float>> f32 = kernel.f32_values(pool);  // may be null
  const std::unique_ptr<Values<double>> f64 = kernel.f64_values(pool);
  CachePlan cache;
  const double block_bytes;  // for a working set's block and its Cholesky factor
  Buffer<char> arena, block;
  Subproblem subproblem;
  std::vector<double> block_errors;
};

// The kernel matrix of some variables in the working precision, which is float32 until that proves too coarse.
// Problems on the same variables may use it in turn, and find its cached rows and its last block still there.
class KernelMatrix {
 public:
  KernelMatrix(Indices rows, Workspace& workspace);

  Workspace& workspace() const { return workspace_; }
  bool is_small() const { return is_small_; }
  bool is_cached() const { return !is_small() && workspace_.cache.bytes > 0; }
  bool is_f32() const { return f32_.has_value(); }
  void use_f64();

  // Returns use(the Gram of the working precision).
  template <class Use>
  auto visit(Use use) {
    return f32_ ? use(*f32_) : use(f64_ ? *f64_ : exact_);
  }
  // Float64, without the cache.
  Gram<double>& exact() { return exact_; }

  // The most variables that a block has room for.
  Index max_block_size() const;
  // Valid until the next call.
  Block block(const std::vector<Index>& variables);
  // For a small problem: the float64 block of its padded variables, whose second group begins at `split`, exactly as
  // the kernel gives it, and their error factors.
  Block small_block(const std::vector<Index>& variables, Index split);
  const double* small_block_errors() const { return workspace_.block_errors.data(); }
  // Says that the variables are those of two classes in a tile, of which the first has `first_size`.
  void take_block_from(const ClassBlocks::Tile& tile, Index i, Index j, Index first_size) {
    source_ = {&tile, i, j, first_size};
  }
  // The block of all the variables, if the class store makes it cheap and the cache has room. Otherwise null.
  const float* whole_block() { return f32_ ? f32_->whole_block() : nullptr; }

  Index cache_hits() {
    return earlier_hits_ + visit([](auto& gram) { return gram.cache_hits(); });
  }

 private:
  char* reserve_block(Index size);

  const Indices rows_;
  Workspace& workspace_;
  const bool is_small_ = rows_.size() <= workspace_.kernel.small_problem(workspace_.settings.tuning);
  Gram<double> exact_;
  std::optional<Gram<float>> f32_;
  std::optional<Gram<double>> f64_;  // only with a cache
  std::vector<Index> block_variables_;
  Block block_;
  struct {
    const ClassBlocks::Tile* tile = nullptr;
    Index i, j, first_size;
  } source_;
  Index earlier_hits_ = 0;
};

}  // namespace widemargin
