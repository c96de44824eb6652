#pragma once

#include <optional>

#include "kernel/tiles/tiled_evaluator.h"
#include "kernel/tree/cell.h"

namespace widemargin {

// Products of a narrow radial kernel. The columns go down a k-d tree on the rows, and are left out of the cells that
// are far from them. What is left out goes into the error bound. Packed cells are kept while the rows stay the same.
// It is quickest if neighbouring columns lie near one another, since those go down the top of the tree together.
template <class Real>
class PrunedEvaluator final : public TiledEvaluator<Real> {
 public:
  PrunedEvaluator(const Tiles<Real>& tiles, const KdTree& tree, const Matrix* imported, const Tuning& tuning,
                  ThreadPool& pool)
      : TiledEvaluator<Real>(tiles, imported, pool), tree_(tree), tuning_(tuning) {}

  void add(const Product& product) override;

 private:
  // Consecutive columns of a batch, the sum of their weights' sizes, and their bounding box.
  struct Run {
    Index first, last;
    double magnitude;
    const double *low, *high;
  };

  // One thread's working memory.
  struct Descent {
    std::vector<Index> near;  // a stack, with one list of columns for each level
    Buffer<double> exponents;
    Index computed = 0;
  };

  void set_rows(Indices rows);
  // The places among the rows of those in a node.
  Indices rows_in(const KdTree::Node& node) const;
  bool should_divide(const KdTree::Node& node) const;
  void load_batch(Indices columns, const double* weights);
  std::vector<Run> find_runs(Index first, Index last, std::vector<double>& boxes) const;
  void descend_with_runs(Index node, Indices runs, double left_out, int thread);
  void descend_with_columns(Index node, Index first, double left_out, Descent& descent);
  void add_left_out(const KdTree::Node& node, double left_out);
  void add_cell(Index node, Indices near, double left_out);

  const KdTree& tree_;
  const Tuning& tuning_;

  // Of the rows.
  std::vector<Index> rows_;
  std::vector<Index> places_by_leaf_, leaf_starts_;
  std::vector<std::optional<Cell<Real>>> cells_;  // by node, packed when first needed

  // Of the product at hand.
  double *sums_ = nullptr, *errors_ = nullptr;
  double cutoff_ = 0, unit_ = 1;
  std::atomic<Index> computed_now_{0};
  // Of a batch of its columns.
  Buffer<double> features_;
  std::vector<const double*> points_;
  std::vector<double> weights_;
  std::vector<Run> runs_;
  std::vector<std::vector<double>> boxes_;
};

}  // namespace widemargin
