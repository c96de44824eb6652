// Which shard has which variables. That follows from the problem and its data, and never from the threads.
#pragma once

#include <cstdint>

#include "kernel/kernel.h"
#include "qp/problem.h"

namespace widemargin {

// A shard's variables: some consecutive ones of each group.
struct ShardBounds {
  Index size() const { return last[0] - first[0] + last[1] - first[1]; }

  Index first[2], last[2];
};

// A problem with its variables in the order of their shards. Variables that share a row share a shard.
class ShardLayout {
 public:
  // For one process. With a pruned kernel the variables follow its tree, so that neighbours in space are so in memory.
  ShardLayout(const Problem& problem, const Kernel& kernel, ThreadPool& pool);
  // For rows that already have their shards.
  ShardLayout(const Problem& problem, const std::uint8_t* shard_of_row, Index shards, ThreadPool& pool);
  ShardLayout(const ShardLayout&) = delete;

  const Problem& problem() const { return problem_; }
  const std::vector<ShardBounds>& shards() const { return shards_; }

  // From the given problem's order to this one's, and back.
  std::vector<double> reordered(std::vector<double> items) const;
  void restore_order(Solution& solution) const;

 private:
  using KeyStarts = std::array<std::vector<Index>, 2>;

  KeyStarts sort_by(const std::vector<std::int32_t>& keys, Index key_count);
  void add_shard(const KeyStarts& starts, Index first_key, Index last_key);

  ThreadPool& pool_;
  Problem problem_;
  std::vector<ShardBounds> shards_;
  std::vector<Index> order_;  // each variable's number in the given problem; empty if that is the same
  std::vector<Index> rows_;
  std::vector<double> p_, lower_, upper_, start_, start_gradient_, start_error_;
};

}  // namespace widemargin
