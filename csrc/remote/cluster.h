#pragma once

#include <memory>

#include "kernel/kernel.h"
#include "qp/problem.h"
#include "remote/channel.h"

namespace widemargin::remote {

// A problem that owns its arrays, with the place of each variable's row among the shards.
struct ShardedProblem {
  Problem view() const;
  std::vector<Index> variables_of(Index shard) const {
    return indices_where(length(rows), [&](Index v) { return shard_of[v] == shard; });
  }

  template <class Archive>
  void archive(Archive& items) {
    items(rows, shard_of, row_in_shard, p, lower, upper, start, start_gradient, start_error);
    items(epsilon, split, may_share_rows);
  }

  std::vector<Index> rows;
  std::vector<std::uint8_t> shard_of;
  std::vector<std::int32_t> row_in_shard;
  std::vector<double> p, lower, upper;
  std::vector<double> start, start_gradient, start_error;  // all empty unless the start has a gradient
  double epsilon = 0;
  Index split = 0;
  bool may_share_rows = false;
};

// The driver's hold on data whose rows are in shards on workers. It serves one thread.
class Cluster {
 public:
  // Row i is in shard shard_of[i], where rows keep their order. If the driver has all the rows too, `X` may give them,
  // which spares asking the workers. The caller keeps both alive.
  Cluster(const Channel& channel, Index shards, Span<std::uint8_t> shard_of, Index features, const Formula& formula,
          const Matrix* X);

  // The kernel among the rows that have been fetched. The first call asks the workers for a sample, to make its plan.
  const Kernel& kernel(const Tuning& tuning, ThreadPool& pool);
  const KernelPlan& plan() const { return plan_; }
  // Makes these rows available to that kernel. They stay until the next call, or until the next problem if `send` has
  // had them.
  void fetch(Indices rows);

  // Begins a problem, for which the workers have no rows but their own.
  ShardedProblem begin(const Problem& problem);
  // Those of the rows that the workers lack, which are now taken to have been sent. And all that have been.
  RowList send(Indices rows);
  RowList all_sent() const { return imported_.copy_of(sent_); }

  const Channel channel;
  const Index shards;
  const Span<std::uint8_t> shard_of;
  const Index features;
  const Formula formula;

 private:
  const Matrix* const X_;
  std::vector<std::int32_t> row_in_shard_;
  KernelPlan plan_;
  ImportedRows imported_;
  std::unique_ptr<Kernel> kernel_;
  std::vector<Index> sent_;
  std::vector<bool> is_sent_;
};

// If the kernel is narrow on the sample, writes a shard for each row of the dense matrix X, and returns true. Each
// shard is then a few cells of a tree on the sample, so that it is pruned as well as the whole data would be. `shards`
// must be a power of two, and some may stay empty.
bool shards_by_position(const Matrix& sample, const Formula& formula, Index shards, const Matrix& X,
                        std::uint8_t* shard_of, ThreadPool& pool);

}  // namespace widemargin::remote
