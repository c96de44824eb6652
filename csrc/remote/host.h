// A worker's end of the channel: some consecutive shards, and their part in the problem at hand.
#pragma once

#include <memory>

#include "remote/cluster.h"

namespace widemargin::remote {

// The shards' half of a method. What a shard adds to a reply must not depend on which others share its worker.
class Service {
 public:
  virtual ~Service() = default;
  virtual Messages opening_reply() = 0;
  virtual Messages serve(Reader& request) = 0;
  // The state that all the shards share, and then each one's own.
  virtual Messages save() = 0;
  virtual void restore(Reader& shared, Span<std::string> states) = 0;
};

class Host {
 public:
  // The program keeps the shards' rows alive.
  Host(const std::vector<Matrix>& shards, Index first_shard, const Formula& formula, ThreadPool& pool)
      : shards(shards), first_shard(first_shard), formula(formula), pool(pool) {}

  // After the first message, an opening request may have the saved state of each of this worker's shards.
  Messages handle(const Messages& request);

  // The kernel on the rows of all these shards, one after another, with the imported rows as its columns. The first
  // call makes it, so every call must have the same plan.
  const Kernel& kernel(const KernelPlan& plan, const Tuning& tuning);
  // These change the imported rows. The kernel must have been made.
  void import_rows(const RowList& rows);
  void clear_imported_rows() { imported_.clear(); }
  // Where a shard's rows begin among that kernel's.
  Index first_row_of(Index shard) const { return shard == first_shard ? 0 : shard_ends_[shard - first_shard - 1]; }

  const std::vector<Matrix> shards;
  const Index first_shard;
  const Formula formula;
  ThreadPool& pool;

 private:
  Messages survey(Reader& request) const;
  Messages rows(Reader& request) const;

  ImportedRows imported_;
  RowList all_rows_;
  std::vector<Index> shard_ends_;
  std::unique_ptr<Kernel> kernel_;
  std::unique_ptr<Service> service_;
};

}  // namespace widemargin::remote
