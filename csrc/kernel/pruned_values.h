#pragma once

#include <optional>

#include "kernel/cell.h"
#include "kernel/tiled_values.h"

namespace widemargin {

// Products of a narrow radial kernel. Each column goes down a k-d tree on the rows, and is left out of the cells that
// are far from it. What is left out goes into the error bound. Packed cells are kept while the rows stay the same.
template <class Real>
class PrunedValues final : public TiledValues<Real> {
 public:
  PrunedValues(const Tiles<Real>& tiles, const KdTree& tree, const Tuning& tuning, ThreadPool& pool)
      : TiledValues<Real>(tiles, tiles.matrix(), pool), tree_(tree), tuning_(tuning), work_(pool.size()) {}

  void product(Indices rows, Indices columns, const double* weights, double* sums, double* errors) override;
  // The same for columns that are rows of another dense matrix, and so may lie anywhere.
  void product(Indices rows, const Matrix& from, Indices columns, const double* weights, double* sums, double* errors);

 private:
  // Some of the data's rows, sorted by leaf.
  struct Sorted {
    void assign(const KdTree& tree, Indices rows);
    Index first(const KdTree::Node& node) const { return starts[node.first_leaf]; }
    Index last(const KdTree::Node& node) const { return starts[node.last_leaf]; }
    Indices in(const KdTree::Node& node) const { return {places.data() + first(node), last(node) - first(node)}; }

    std::vector<Index> places;  // among the given rows
    std::vector<Index> starts;  // of each leaf
  };

  // Columns of a batch that lie in one branch.
  struct Run {
    Index branch, first, last;
    double magnitude;
  };

  // The columns of another matrix that reach a branch, and a bound on the sum of the others.
  struct Route {
    std::vector<Index> near;
    double left_out;
  };

  // One thread's working memory.
  struct alignas(64) Work {
    std::vector<Index> near;  // a stack, with one list of columns for each level of the descent
    Buffer<double> exponents;
    Index computed = 0;
  };

  void set_rows(Indices rows);
  void find_branches(Index node, Index most);
  bool narrows(const KdTree::Node& node) const;
  bool should_divide(const KdTree::Node& node) const;
  void load_batch(const Matrix& from, Indices columns, const double* weights, Index start, Index count);
  void find_runs(Index start, Index count);
  void find_routes(Index node, Route route);
  Index sift(Index node, Indices arriving, Index* near, double& left_out, Work& work);
  void sum_branch(Index branch, Work& work);
  void descend(Index node, Index first, double left_out, Work& work);
  void meet(Index node, Indices near, double left_out);

  const KdTree& tree_;
  const Tuning& tuning_;
  std::vector<Work> work_;

  // Of the rows.
  std::vector<Index> rows_;
  Sorted targets_;
  std::vector<Index> branches_;                   // nodes that divide the tree, each a task
  std::vector<double> gaps_;                      // the least exponent between two of them; negative until needed
  std::vector<std::optional<Cell<Real>>> cells_;  // by node, packed when first met

  // Of the product at hand.
  Sorted sources_;
  double *sums_ = nullptr, *errors_ = nullptr;
  double cutoff_ = 0, unit_ = 1;
  // Of a batch of its columns.
  Buffer<double> features_;
  std::vector<const double*> points_;
  std::vector<double> weights_;
  std::vector<Run> runs_;
  std::vector<Route> routes_;  // for each branch, in place of the runs
};

}  // namespace widemargin
