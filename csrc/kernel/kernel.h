// A kernel on one data set, prepared once for any number of problems on its rows.
#pragma once

#include <memory>

#include "common/tuning.h"
#include "kernel/evaluator.h"
#include "kernel/formulas/formula.h"
#include "kernel/linear_rows.h"
#include "kernel/matrix.h"
#include "kernel/row_list.h"
#include "kernel/tree/kd_tree.h"
#include "parallel/thread_pool.h"

namespace widemargin {

// Safe to share among threads. The data that it was made from must outlive it.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual bool has_f32_values() const { return false; }
  // Null if the kernel has no float32 form.
  virtual std::unique_ptr<Evaluator<float>> f32_evaluator(ThreadPool&) const { return nullptr; }
  virtual std::unique_ptr<Evaluator<double>> f64_evaluator(ThreadPool& pool) const = 0;
  // The numbers under which an evaluator knows these rows of the data as columns.
  virtual std::vector<Index> columns_of(std::vector<Index> rows) const { return rows; }
  // Makes the imported rows from `first` on quicker to use. Once called, it is due after every change of those rows.
  virtual void keep_imported_ready(Index /* first */) {}

  // The rough cost of one term of a product.
  virtual double cycles() const = 0;
  // The rough cost of one value of a block.
  virtual double block_cycles() const { return cycles(); }
  // What a value of a block costs less in float32 than in float64.
  virtual double cycles_saved_by_f32() const { return 0; }
  // About the memory that a row takes once it is packed as a column.
  virtual double packed_row_bytes() const { return 0; }
  // Whether a value is a measure of nearness: a falling function of the distance.
  virtual bool is_radial() const { return false; }
  // The tree by which a product skips the rows that are far from its columns, if it does.
  virtual const KdTree* tree() const { return nullptr; }
  // The data, if the kernel is linear and all of it is here.
  virtual const LinearRows* linear_rows() const { return nullptr; }
  // Whether updates may have read K transposed, so that only a literal product counts.
  virtual bool may_be_asymmetric() const { return false; }
  // Whether its values are read from whole rows in memory, as cached ones are.
  virtual bool is_stored() const { return false; }
  // Whether those are a formula's values in float64, as good as fresh ones.
  virtual bool has_stored_f64() const { return false; }
  // The part of the cache that the kernel takes for itself.
  virtual double stored_bytes() const { return 0; }
  // Whether values may be asked for on threads other than the caller's.
  virtual bool is_thread_safe() const { return true; }

  bool is_given_matrix() const { return is_stored() && !has_f32_values(); }
  // The most variables that are solved as one block.
  Index small_problem(const Tuning& tuning) const {
    if (is_given_matrix()) return tuning.small_stored_problem;
    return cycles_saved_by_f32() >= tuning.cycles_worth_f32 ? tuning.small_costly_problem : tuning.small_problem;
  }
  // The share of a small problem's block below which it pays to compute only the values that are needed. A block that
  // is written row by row needs its diagonal beforehand, and packing its columns costs as much as several rows.
  double lazy_share(Index variables, const Tuning& tuning) const {
    if (is_given_matrix()) return tuning.stored_block_share;
    if (may_be_asymmetric() || !(is_radial() || linear_rows())) return 0;
    return std::max(tuning.lazy_block_share - kRowsForPacking / variables, 0.0);
  }
  // The same for a pair of classes. Blocks of classes would cost it only the quarter of its values that lie between the
  // two, in the quicker precision, and a copy of each.
  double lazy_pair_share(Index variables, const Tuning& tuning) const {
    if (is_given_matrix()) return lazy_share(variables, tuning);
    constexpr double kCopyCycles = 2;
    const double in_f64 = linear_rows() ? 2 * block_cycles() : block_cycles() + cycles_saved_by_f32();
    const double by_blocks = (linear_rows() ? in_f64 : block_cycles()) / 4 + kCopyCycles;
    const double share = by_blocks / (tuning.lone_row_factor * in_f64) - kRowsForPacking / variables;
    return std::clamp(share, 0.0, lazy_share(variables, tuning));
  }
  // Whether a row of values costs little more alone than among many.
  bool has_cheap_rows(const Tuning& tuning) const { return cycles() < tuning.cycles_worth_batching; }
  // The most variables whose cached rows may serve as one block.
  Index whole_problem(const Tuning& tuning) const {
    if (!has_f32_values() || linear_rows() || tree()) return 0;
    return has_cheap_rows(tuning) ? tuning.lazy_problem : tuning.whole_problem;
  }
  bool is_worth_caching(const Tuning& tuning) const { return !tree() && cycles() >= tuning.cycles_worth_caching; }

 private:
  static constexpr double kRowsForPacking = 8;
};

// `balanced` promises that every problem's coefficients sum to zero, which lets a linear kernel be centred.
// Throws std::domain_error if float64 cannot hold the values.
std::unique_ptr<Kernel> formula_kernel(const Matrix& X, const Formula& formula, bool balanced, const Tuning& tuning,
                                       ThreadPool& pool);

// The choices that a formula's kernel makes from its data. Processes that each have a part of the data follow one plan,
// so that a row's values do not depend on which other rows are with it.
struct KernelPlan {
  KernelPlan() = default;
  // The sample must have the data's extreme rows: see Geometry. Throws as `formula_kernel` does.
  KernelPlan(const Matrix& sample, const Formula& formula, const Tuning& tuning, ThreadPool& pool);

  TilePlan tiles;
  double pruned_cycles = 0;   // see KdTree::cycles; zero for no pruning
  bool uses_weights = false;  // whether a linear kernel's products go through its weight vector
};

// The kernel between the rows of X, which may be none, and imported columns. X has consecutive shards that end at
// `shard_ends`, and a row's sums depend on no other shard.
std::unique_ptr<Kernel> planned_kernel(const Matrix& X, Indices shard_ends, const ImportedRows& columns,
                                       const Formula& formula, const KernelPlan& plan, const Tuning& tuning,
                                       ThreadPool& pool);

// The kernel with all the values among its first `rows` rows computed once, for many problems to read side by side.
// They are float64 if those fit `bytes`, and otherwise float32, which serves all but the certificates. Null unless one
// of those fits, and costs less than the `values_to_come` that the problems would compute. `source` must outlive it.
std::unique_ptr<Kernel> stored_kernel(const Kernel& source, Index rows, double values_to_come, double bytes,
                                      const Tuning& tuning, ThreadPool& pool);

// Reads the dense, square matrix K in place.
std::unique_ptr<Kernel> precomputed_kernel(const Matrix& K);

// Writes K[rows, columns] to `out`, row by row. Returns false if it failed, which interrupts the computation.
using BlockCallback = bool (*)(void* context, const Index* rows, Index row_count, const Index* columns,
                               Index column_count, double* out);
// If the matrix of all its `rows` fits `cache_bytes`, no value is asked for twice.
std::unique_ptr<Kernel> callback_kernel(BlockCallback callback, void* context, Index rows, double cache_bytes);

}  // namespace widemargin
