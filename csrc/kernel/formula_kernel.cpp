// Kernels computed from the rows of the data.
#include <cmath>
#include <optional>

#include "kernel/kernel.h"
#include "kernel/pruned_values.h"
#include "kernel/symmetric_values.h"

namespace widemargin {
namespace {

// Blocks come from tiles, and products from the weight vector, always in float64.
template <class Real>
class LinearValues final : public TiledValues<Real> {
 public:
  LinearValues(const Tiles<Real>& tiles, const LinearRows& X, ThreadPool& pool)
      : TiledValues<Real>(tiles, tiles.matrix(), pool), X_(X), pool_(pool) {}

  void product(Indices rows, Indices columns, const double* weights, double* sums, double* errors) override {
    const std::vector<double> w = X_.weighted_sum(columns, weights, pool_);
    std::vector<double> scores(rows.size());
    X_.times(rows, w.data(), scores.data(), pool_);
    // The sum is compensated, so w is off by the independent roundings of its terms alone.
    double terms = 0;
    for (Index c = 0; c < columns.size(); ++c) terms += weights[c] * weights[c] * X_.squared_norm(columns[c]);
    const double w_norm = std::sqrt(loops<double>().dot(w.data(), w.data(), length(w)));
    const double error = kRoundoff<double> * (4 * std::sqrt(terms) + std::sqrt(X_.row_entries()) * w_norm);
    for (Index r = 0; r < rows.size(); ++r) {
      sums[r] += scores[r];
      errors[r] += error * std::sqrt(X_.squared_norm(rows[r]));
    }
  }

 private:
  const LinearRows& X_;
  ThreadPool& pool_;
};

class FormulaKernel final : public Kernel {
 public:
  FormulaKernel(const Matrix& X, const Formula& formula, bool centred, const Tuning& tuning, ThreadPool& pool)
      : tiles_(X, formula, centred, pool), tuning_(tuning) {
    tree_ = KdTree::if_worthwhile(tiles_.f64->matrix(), formula, cycles(), tuning, pool);
    if (!tree_ && !centred && tuning.integer_share > 0) tiles_.try_integers(X, formula, tuning.integer_share, pool);
    if (is_linear(formula)) {
      linear_rows_.emplace(X, centred, pool);
    } else if (tiles_.f64->matrix().sparse()) {
      if (tiles_.f32) tiles_.f32->keep_rows_ready(pool);
      tiles_.f64->keep_rows_ready(pool);
    } else if (tiles_.f32 && !tree_ && !is_worth_caching(tuning)) {
      // Without a cache every round loads every active row. With one, the packed columns are the copy that is kept.
      tiles_.f32->keep_rows_ready(pool);
    }
  }

  bool has_f32_values() const override { return tiles_.f32 != nullptr; }
  std::unique_ptr<Values<float>> f32_values(ThreadPool& pool) const override {
    return tiles_.f32 ? values(*tiles_.f32, pool) : nullptr;
  }
  std::unique_ptr<Values<double>> f64_values(ThreadPool& pool) const override { return values(*tiles_.f64, pool); }

  double cycles() const override {
    if (tree_) return tree_->cycles();
    return linear_rows_ ? 0 : (tiles_.f32 ? tiles_.f32->traits() : tiles_.f64->traits()).cycles;
  }
  bool is_radial() const override { return tiles_.f64->traits().relative; }
  bool is_pruned() const override { return tree_ != nullptr; }
  const LinearRows* linear_rows() const override { return linear_rows_ ? &*linear_rows_ : nullptr; }

 private:
  template <class Real>
  std::unique_ptr<Values<Real>> values(const Tiles<Real>& tiles, ThreadPool& pool) const {
    if (linear_rows_) return std::make_unique<LinearValues<Real>>(tiles, *linear_rows_, pool);
    if (tree_) return std::make_unique<PrunedValues<Real>>(tiles, *tree_, tuning_, pool);
    if constexpr (std::is_same_v<Real, double>)
      return std::make_unique<SymmetricValues>(tiles, tuning_.symmetric_share, pool);
    return std::make_unique<TiledValues<Real>>(tiles, tiles.matrix(), pool);
  }

  TilePair tiles_;
  const Tuning tuning_;
  std::unique_ptr<KdTree> tree_;
  std::optional<LinearRows> linear_rows_;
};

}  // namespace

std::unique_ptr<Kernel> formula_kernel(const Matrix& X, const Formula& formula, bool balanced, const Tuning& tuning,
                                       ThreadPool& pool) {
  return std::make_unique<FormulaKernel>(X, formula, balanced && is_linear(formula) && is_far_from_origin(X), tuning,
                                         pool);
}

}  // namespace widemargin
