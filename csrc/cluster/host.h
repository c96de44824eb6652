// A worker's end of the channel: some consecutive shards, and their part in the problem at hand.
#pragma once

#include <memory>

#include "cluster/archive.h"
#include "cluster/channel.h"
#include "kernel/formula.h"
#include "parallel/thread_pool.h"
#include "qp/problem.h"

namespace widemargin::cluster {

// Every request begins with one of these. After `serve` comes whatever the open method defines. After `product` come
// whether it may use float32, a RowList and their weights, and each shard replies with all its rows' sums and errors.
enum class Request : char { open_gradient, open_newton, serve, product };

// A problem that owns its arrays, with the shard of each variable.
struct ShardedProblem {
  ShardedProblem() = default;
  ShardedProblem(const Problem& problem, const Channel& channel);

  Problem view() const { return {rows, p.data(), lower.data(), upper.data(), epsilon, split}; }
  std::vector<Index> variables_of(Index shard) const {
    return indices_where(length(rows), [&](Index v) { return shard_of[v] == shard; });
  }

  template <class Archive>
  void archive(Archive& items) {
    items(rows, p, lower, upper, shard_of, epsilon, split, shards);
  }

  std::vector<Index> rows;
  std::vector<double> p, lower, upper;
  std::vector<std::uint8_t> shard_of;
  double epsilon = 0;
  Index split = 0, shards = 0;
};

// The rows that one worker has. The program keeps them alive.
struct Share {
  std::vector<Matrix> shards;
  Index first;  // the number of the first shard
  Formula formula;
  ThreadPool& pool;
};

// The shards' half of a method. A shard's replies must not depend on which others share its worker.
class Service {
 public:
  virtual ~Service() = default;
  virtual Messages opening_reply() = 0;
  virtual Messages serve(Reader& request) = 0;
};

class Host {
 public:
  Host(const std::vector<Matrix>& shards, Index first, const Formula& formula, ThreadPool& pool)
      : share_{shards, first, formula, pool} {}

  // The request has only the messages of this worker's shards.
  Messages handle(const Messages& request);

 private:
  Messages product(Reader& request) const;

  const Share share_;
  std::unique_ptr<Service> service_;
};

}  // namespace widemargin::cluster
