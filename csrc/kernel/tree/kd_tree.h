// A k-d tree on dense rows, whose boxes bound a radial kernel's values between a point and a whole cell.
// Rows in several shards get a tree each, whose roots are the first nodes.
#pragma once

#include <memory>
#include <vector>

#include "common/buffer.h"
#include "common/tuning.h"
#include "kernel/formulas/formula.h"
#include "kernel/matrix.h"
#include "parallel/thread_pool.h"

namespace widemargin {

class KdTree {
 public:
  // With more features, boxes bound too little.
  static constexpr Index kMostFeatures = 256;

  struct Node {
    Index first, last;                    // its rows' places in `order()`
    Index children = 0;                   // the first of two, or 0 for a leaf
    Index first_leaf = 0, last_leaf = 0;  // its leaves, as counted in that order
    // The features that differ among its rows. One-hot columns soon drop out.
    std::vector<std::int32_t> varying = {};
    double radius = 0;  // of its box
    // A point belongs to the second child if it has more than `cut` of this feature.
    Index feature = 0;
    double cut = kInfinity;
  };

  // Whether the formula is one RBF or Laplacian, of which many values are negligible on these dense rows.
  static bool may_prune(const Matrix& X, const Formula& formula, const Tuning& tuning);
  // Null unless that is so, and pruning at least halves the `dense_cycles` of a value.
  static std::unique_ptr<KdTree> if_worthwhile(const Matrix& X, const Formula& formula, double dense_cycles,
                                               const Tuning& tuning, ThreadPool& pool);
  KdTree(const Matrix& X, Indices shard_ends, const Factor& factor, ThreadPool& pool);

  const Matrix& matrix() const { return X_; }
  const Factor& factor() const { return factor_; }
  Index roots() const { return roots_; }
  Index leaves() const { return leaves_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  Indices order() const { return order_; }
  // For each row.
  const std::int32_t* leaf_of() const { return leaf_of_.data(); }
  // The leaf of the first tree to which the cuts send a row of another dense matrix.
  const Node& leaf_for(const Matrix& from, Index row) const;
  const double* low(Index node) const { return boxes_.data() + 2 * node * X_.columns; }
  const double* high(Index node) const { return low(node) + X_.columns; }

  // out[k] = t, such that every value between points[chosen[k]] and the node's rows is at most 2^-t.
  // With `fixed_only`, t is the exact part of their exponents that comes from the features that do not vary.
  void exponents(Index node, const double* const* points, Indices chosen, bool fixed_only, double* out) const;
  // The same between a box and the node's rows, and between a box and a point.
  double exponent(Index node, const double* box_low, const double* box_high) const;
  double exponent(const double* point, const double* box_low, const double* box_high) const;

  // The rough cost of a pruned sum, for each of its terms.
  double cycles = 0;

 private:
  void choose_cut(Node& node) const;
  Index split(Node& node, ThreadPool& pool);
  Index number_leaves(Index node, Index first);
  void find_box(Index node);
  double estimate_cycles(double cutoff) const;

  const Matrix X_;
  const Factor factor_;
  std::vector<Index> order_;
  std::vector<Node> nodes_;
  std::vector<std::int32_t> leaf_of_;
  Buffer<double> boxes_;
  const Index roots_;
  Index leaves_ = 0;
};

// Rows as contiguous float64: in place if they are stored so.
class RowPointers {
 public:
  const double* const* assign(const Matrix& X, Indices rows) {
    double* const copies = X.has_float64_rows() ? nullptr : copies_.reserve(rows.size() * X.columns);
    pointers_.resize(rows.size());
    for (Index r = 0; r < rows.size(); ++r) {
      pointers_[r] = X.dense_row(rows[r], copies ? copies + r * X.columns : nullptr);
    }
    return pointers_.data();
  }

 private:
  std::vector<const double*> pointers_;
  Buffer<double> copies_;
};

}  // namespace widemargin
