#pragma once

#include <functional>
#include <optional>

#include "kernel/caches/class_blocks.h"
#include "kernel/caches/kernel_cache.h"
#include "solver/workspace.h"

namespace widemargin {

enum class Precision { f32, f64 };

// All that the solver sees of the kernel: its matrix among one problem's rows, in the working precision. That is
// float32 until it proves too coarse. Problems on the same rows may use it in turn, and find its cached rows and its
// last block still there. All indices are rows of the data.
class KernelMatrix {
 public:
  KernelMatrix(Indices rows, Workspace& workspace);

  Workspace& workspace() const { return workspace_; }
  const Kernel& kernel() const { return all_.kernel; }
  const Settings& settings() const { return all_.settings; }
  ThreadPool& pool() const { return all_.pool; }

  // Whether the whole problem is one block of float64 items.
  bool is_small() const { return is_small_; }
  bool is_cached() const { return is_cached_; }
  void stop_caching();
  bool is_f32() const { return precision_ == Precision::f32; }
  void use_f64();
  // Gives up the cached rows and the block, so that other problems can have the memory.
  void release();

  // A product from fresh values.
  void add(Product product, Precision precision);
  // Names the rows of `add_at_active`, which goes through the cache and has the working precision.
  void set_active(Indices rows);
  void add_at_active(const Product& product);
  // Since the active rows last changed, the cycles that shorter cached rows would have cut.
  double cycles_on_long_rows() const;

  // Whether the cache has room for every active row in float32, so that its rows can be the block of a whole problem.
  bool has_room_for_all_rows();
  // If so, whether that block costs nothing beforehand: its rows are all there, or are computed as they are needed.
  bool has_rows_at_hand() const;
  // The most variables that a block has room for.
  Index max_block_size() const;
  // Gives each working set its block, and calls use(its number). Several are tasks of the pool, whose blocks last only
  // for that call. The block of a single one lasts until the next.
  void with_blocks(std::vector<Subproblem>& sets, const std::function<void(Index)>& use);
  // For a small problem, once it has its block: the rows' error factors. That block is exactly as the kernel gives it.
  const double* small_block_errors() const { return workspace_.block_errors.data(); }
  // Says that a small problem's rows are those of classes i and j in a tile. If that has float32 values, they are the
  // working precision, though the block holds them as float64.
  void take_block_from(const ClassBlocks::Tile& tile, Index i, Index j);
  // Says that a small problem should compute only the values that it needs: see Kernel::lazy_share.
  void avoid_whole_block();
  // For a small problem in float32: adds to each variable's error what float32 values contribute to it at b.
  void add_f32_errors(const double* b, double* errors) const;
  // Writes the float64 values among a few rows.
  void exact_block(Indices rows, double* out);
  // Values in the quickest precision: a block, or visit(r, the values of rows[r]) on any thread for each row.
  std::vector<double> rough_block(Indices rows, Indices columns);
  void for_each_rough_row(Indices rows, Indices columns, const std::function<void(Index, const double*)>& visit);

  Index values_computed() const { return workspace_.values_computed(); }
  Index cache_hits() const;

 private:
  template <class Real>
  std::optional<KernelCache<Real>>& cache() {
    return std::get<std::optional<KernelCache<Real>>>(caches_);
  }
  template <class Use>
  void with_cache(Use use) const;
  void drop_cache();
  Block block(const Subproblem& set, Workspace& workspace);
  void begin_lazy_block(const std::vector<Index>& rows, double* values, double* errors);
  Block block_of_cached_rows(const std::vector<Index>& rows);
  template <class Real>
  void fill_block(Indices rows, Evaluator<Real>& evaluator, Real* out, Index stride, double* errors);

  const Indices rows_;
  Workspace& workspace_;
  Workspaces& all_ = workspace_.all;
  bool is_small_ = rows_.size() <= kernel().small_problem(settings().tuning);
  bool is_cached_ = !is_small_ && all_.cache_bytes() > 0;
  Precision precision_ = !is_small_ && workspace_.f32 ? Precision::f32 : Precision::f64;

  Recycler<Buffer<char>>::Loan arena_;
  std::tuple<std::optional<KernelCache<float>>, std::optional<KernelCache<double>>> caches_;  // at most one is there
  Index earlier_hits_ = 0;

  std::vector<Index> block_rows_;
  Block block_;
  CachedRows cached_rows_;
  bool is_lazy_ = false;
  LazyRows lazy_rows_;
  Index rows_written_ = 0;
  struct {
    const ClassBlocks::Tile* tile = nullptr;
    Index i, j;
  } source_;
};

}  // namespace widemargin
