// Kernels computed from the rows of the data.
#include <cmath>
#include <optional>

#include "kernel/kernel.h"
#include "kernel/tiles/symmetric_evaluator.h"
#include "kernel/tree/pruned_evaluator.h"

namespace widemargin {
namespace {

// Blocks come from tiles, and products from the weight vector, always in float64.
template <class Real>
class LinearEvaluator final : public TiledEvaluator<Real> {
 public:
  LinearEvaluator(const Tiles<Real>& tiles, const LinearRows& X, const Matrix* imported, ThreadPool& pool)
      : TiledEvaluator<Real>(tiles, imported, pool), X_(X), imported_(imported) {}

  void add(const Product& product) override {
    if (product.columns.empty()) return;
    if (!imported_) return add(product, X_, product.columns);
    RowList columns;
    for (const Index c : product.columns) columns.add(c, *imported_, c);
    add(product, LinearRows(columns.matrix(), false, this->pool_), first_indices(columns.size()));
  }

 private:
  void add(const Product& product, const LinearRows& from, Indices columns) const {
    ThreadPool& pool = this->pool_;
    const std::vector<double> w = from.weighted_sum(columns, product.weights, pool);
    std::vector<double> scores(product.rows.size());
    X_.times(product.rows, w.data(), scores.data(), pool);
    // The sum is compensated, so w is off by the independent roundings of its terms alone.
    double terms = 0, entries = 0;
    for (Index c = 0; c < columns.size(); ++c) {
      terms += product.weights[c] * product.weights[c] * from.squared_norm(columns[c]);
      entries += from.entries_of(columns[c]);
    }
    const double w_norm = std::sqrt(loops<double>().dot(w.data(), w.data(), length(w)));
    const double error = kRoundoff<double> * (4 * std::sqrt(terms) + std::sqrt(entries / columns.size()) * w_norm);
    for (Index r = 0; r < product.rows.size(); ++r) {
      product.sums[r] += scores[r];
      product.errors[r] += error * std::sqrt(X_.squared_norm(product.rows[r]));
    }
  }

  const LinearRows& X_;
  const Matrix* const imported_;
};

class FormulaKernel final : public Kernel {
 public:
  FormulaKernel(const Matrix& X, const Formula& formula, bool centred, const Tuning& tuning, ThreadPool& pool)
      : tiles_(X, formula, centred, pool), tuning_(tuning) {
    tree_ = KdTree::if_worthwhile(tiles_.f64->matrix(), formula, tiles_.cycles(), tuning, pool);
    if (!tree_ && !centred && tuning.integer_share > 0) tiles_.try_integers(X, formula, tuning.integer_share, pool);
    if (is_linear(formula)) linear_rows_.emplace(X, centred, pool);
    // With a cache, the packed columns are the copy of the rows that is kept.
    keep_rows_ready(!is_worth_caching(tuning), pool);
  }

  FormulaKernel(const Matrix& X, Indices shard_ends, const ImportedRows& columns, const Formula& formula,
                const KernelPlan& plan, const Tuning& tuning, ThreadPool& pool)
      : tiles_(X, formula, plan.tiles), tuning_(tuning), imported_(&columns) {
    if (plan.pruned_cycles > 0) {
      tree_ = std::make_unique<KdTree>(X, shard_ends, *sole_factor(formula), pool);
      tree_->cycles = plan.pruned_cycles;
    }
    if (plan.uses_weights) linear_rows_.emplace(X, false, pool);
    keep_rows_ready(true, pool);
  }

  bool has_f32_values() const override { return tiles_.f32 != nullptr; }
  std::unique_ptr<Evaluator<float>> f32_evaluator(ThreadPool& pool) const override {
    return tiles_.f32 ? evaluator(*tiles_.f32, pool) : nullptr;
  }
  std::unique_ptr<Evaluator<double>> f64_evaluator(ThreadPool& pool) const override {
    return evaluator(*tiles_.f64, pool);
  }
  std::vector<Index> columns_of(std::vector<Index> rows) const override {
    if (imported_) {
      for (Index& row : rows) row = imported_->place_of(row);
    }
    return rows;
  }

  void keep_imported_ready(Index first) override {
    if (tiles_.f32 && !linear_rows_) tiles_.f32->keep_imported_ready(imported_->matrix(), first);
  }

  double packed_row_bytes() const override {
    return (tiles_.f32 ? tiles_.f32->traits() : tiles_.f64->traits()).row_bytes;
  }
  double cycles() const override {
    if (tree_) return tree_->cycles;
    return linear_rows_ ? 0 : tiles_.cycles();
  }
  double block_cycles() const override { return tiles_.cycles(); }
  double cycles_saved_by_f32() const override {
    return linear_rows_ ? 0 : tiles_.f64->traits().cycles - tiles_.cycles();
  }
  bool is_radial() const override { return tiles_.f64->traits().error_form != ErrorForm::absolute; }
  const KdTree* tree() const override { return tree_.get(); }
  const LinearRows* linear_rows() const override { return linear_rows_ && !imported_ ? &*linear_rows_ : nullptr; }

 private:
  // Every round loads every active row. For sparse rows it costs little memory to have that done beforehand.
  void keep_rows_ready(bool may_copy, ThreadPool& pool) {
    if (linear_rows_) return;
    const bool is_sparse = tiles_.f64->matrix().sparse();
    if (tiles_.f32 && (is_sparse || may_copy)) tiles_.f32->keep_rows_ready(pool);
    if (is_sparse) tiles_.f64->keep_rows_ready(pool);
  }

  template <class Real>
  std::unique_ptr<Evaluator<Real>> evaluator(const Tiles<Real>& tiles, ThreadPool& pool) const {
    const Matrix* const imported = imported_ ? &imported_->matrix() : nullptr;
    if (linear_rows_) return std::make_unique<LinearEvaluator<Real>>(tiles, *linear_rows_, imported, pool);
    if (tree_) return std::make_unique<PrunedEvaluator<Real>>(tiles, *tree_, imported, tuning_, pool);
    if constexpr (std::is_same_v<Real, double>) {
      if (!imported) return std::make_unique<SymmetricEvaluator>(tiles, tuning_.symmetric_share, pool);
    }
    return std::make_unique<TiledEvaluator<Real>>(tiles, imported, pool);
  }

  TilePair tiles_;
  const Tuning tuning_;
  const ImportedRows* const imported_ = nullptr;
  std::unique_ptr<KdTree> tree_;
  std::optional<LinearRows> linear_rows_;
};

}  // namespace

std::unique_ptr<Kernel> formula_kernel(const Matrix& X, const Formula& formula, bool balanced, const Tuning& tuning,
                                       ThreadPool& pool) {
  const PhaseTimer timer(pool.monitor(), "prepare");
  const bool centred = balanced && is_linear(formula) && is_far_from_origin(X);
  return std::make_unique<FormulaKernel>(X, formula, centred, tuning, pool);
}

KernelPlan::KernelPlan(const Matrix& sample, const Formula& formula, const Tuning& tuning, ThreadPool& pool) {
  const TilePair pair(sample, formula, false, pool);
  tiles = pair.plan;
  const std::unique_ptr<KdTree> tree = KdTree::if_worthwhile(pair.f64->matrix(), formula, pair.cycles(), tuning, pool);
  pruned_cycles = tree ? tree->cycles : 0;
  // Each product clears a weight vector, which pays unless that is longer than a working set's rows together.
  uses_weights = is_linear(formula) && sample.columns <= tuning.least_cap * tiles.geometry.row_entries;
}

std::unique_ptr<Kernel> planned_kernel(const Matrix& X, Indices shard_ends, const ImportedRows& columns,
                                       const Formula& formula, const KernelPlan& plan, const Tuning& tuning,
                                       ThreadPool& pool) {
  return std::make_unique<FormulaKernel>(X, shard_ends, columns, formula, plan, tuning, pool);
}

}  // namespace widemargin
