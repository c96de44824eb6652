#pragma once

#include <deque>

#include "cluster/row_list.h"
#include "kernel/pruned_values.h"

namespace widemargin::cluster {

struct KernelTraits {
  bool has_f32 = true, is_radial = false, is_pruned = false;
  double cycles = 0;  // of a value
};

// Kernel products between the rows of X and rows from elsewhere. A row's sum depends on its own shard at most, and
// never on which others share its worker: without pruning the columns alone decide the arithmetic, as in a prediction.
class Product {
 public:
  // X is one shard, and is not pruned.
  Product(const Matrix& X, const Formula& formula, ThreadPool& pool) : X_(X), formula_(formula), pool_(pool) {}
  // X has several shards, whose rows end at these places, and will meet many columns.
  // Throws std::domain_error if float64 cannot hold the values.
  Product(const Matrix& X, Indices ends, const Formula& formula, const Tuning& tuning, ThreadPool& pool);

  // sums += K[X's ascending rows, the list's columns] weights, and errors += a bound on the error of that. Float32 is
  // used only if it is allowed and has the range.
  void add(Indices rows, const RowList& list, Indices columns, const double* weights, bool may_use_f32, double* sums,
           double* errors);

  std::vector<KernelTraits> traits;  // of each shard
  double allowance = 0;              // see Values
  Index computed = 0;                // kernel values so far

 private:
  struct Shard {
    Index first, last;
    // Only with pruning.
    std::optional<TilePair> tiles = {};
    std::unique_ptr<KdTree> tree = {};
    std::optional<PrunedValues<float>> f32 = {};
    std::optional<PrunedValues<double>> f64 = {};
  };

  KernelTraits prepare(Shard& shard, const Tuning& tuning);
  void add_tiled(Indices rows, const RowList& list, Indices columns, const double* weights, bool may_use_f32,
                 double* sums, double* errors);
  void add_linear(Indices rows, const RowList& list, Indices columns, const double* weights, double* sums,
                  double* errors);

  const Matrix X_;
  const Formula& formula_;
  ThreadPool& pool_;
  std::deque<Shard> shards_;
  bool is_pruned_ = false;
  RowList batch_;
  Columns<float> f32_panels_;
  Columns<double> f64_panels_;
};

}  // namespace widemargin::cluster
