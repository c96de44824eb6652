#pragma once

#include <optional>

#include "solver/kernel_matrix.h"
#include "solver/shard.h"

namespace widemargin {

// Shards in this process: all those of a local fit, or those of one worker of a cluster. Each pass over their variables
// is a loop with a task for each shard. Each product is taken for them all, so that its columns are packed once.
class LocalShards final : public Shards {
 public:
  // These are some consecutive ones of `all_shards`. `own_rows` has each of their variables' rows as the matrix's
  // kernel numbers them. b begins at the problem's start if that comes with a gradient, and otherwise at zero.
  LocalShards(const Problem& problem, Span<ShardBounds> shards, Index all_shards, Indices own_rows,
              KernelMatrix& matrix);

  Reply exchange(const Request& request) override;
  void read_gradient(double* r, double* error) override;

  // These list the state for a checkpoint: the part that is the same in every process, and then one shard's. After
  // reading them all, `resume` is due. See remote/archive.h.
  template <class Archive>
  void archive(Archive& items) {
    items(b_);
  }
  template <class Archive>
  void archive(Index s, Archive& items) {
    items(*shards_[s]);
    shards_[s]->for_each_variable([&](Index v) {
      items(f64_.r[v], f64_.error[v], f64_.marks[v]);
      if (matrix_.is_f32()) items(f32_.r[v], f32_.error[v], f32_.marks[v]);
    });
  }
  void resume() { list_active_rows(); }

 private:
  // For each shard, ascending variables.
  using Lists = std::vector<std::vector<Index>>;

  // The rows of a product, shard after shard, and its results.
  struct RowSums {
    std::vector<Targets> targets;
    std::vector<Index> starts;  // of each shard's rows, and where the last ones end
    Buffer<Index> rows;
    Buffer<double> sums, errors;
  };

  template <class Task>
  void for_each_shard(double cycles, Task task);
  LazyGradient& lazy() { return matrix_.is_f32() ? f32_ : f64_; }
  Index active_count() const;

  void shrink(const Request& request);
  void update(const Request& request);
  void enlarge(const Request& request);
  void recompute(const Request& request);
  void catch_up(const Lists& variables, LazyGradient& gradient, const Product& accuracy);
  void subtract(const Lists& variables, const Change& change, LazyGradient& gradient, const Product& accuracy);
  template <class ListOf>
  void list_rows(ListOf list_of, RowSums& out);
  void list_active_rows();
  template <class Multiply>
  void multiply(RowSums& at, const Change& change, Product product, Multiply how);
  Reply reply_to(const Request& request);

  const Problem& problem_;
  KernelMatrix& matrix_;
  ThreadPool& pool_ = matrix_.pool();
  Coefficients b_;
  LazyGradient f64_;  // from float64 values alone
  LazyGradient f32_;  // from any values; empty once float64 has taken over
  std::vector<std::optional<Shard>> shards_;
  Index size_ = 0;  // their variables
  RowSums active_, lagging_;
  Index terms_ = 0;   // of the request at hand
  double drift_ = 0;  // likewise
};

}  // namespace widemargin
