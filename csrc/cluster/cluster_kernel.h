#pragma once

#include "cluster/channel.h"
#include "kernel/kernel.h"

namespace widemargin::cluster {

// The driver's kernel on rows that are elsewhere. It gives the square blocks of working sets, and the shards take every
// product.
class ClusterKernel final : public Kernel {
 public:
  ClusterKernel(const Channel& channel, Index features, const Formula& formula)
      : channel(channel), features(features), formula(formula) {}

  bool has_f32_values() const override { return true; }
  std::unique_ptr<Values<float>> f32_values(ThreadPool& pool) const override;
  std::unique_ptr<Values<double>> f64_values(ThreadPool& pool) const override;
  double cycles() const override { return 0; }  // so that no row is cached
  bool is_thread_safe() const override { return false; }

  // Replaces the list by these rows. Those that are not at hand are fetched.
  void gather_rows(Indices rows, RowList& list) const;

  mutable Channel channel;
  const Index features;
  const Formula formula;
  // The rows at hand: those whose coefficients have moved, which every worker has too, and the working set's.
  mutable RowIndex moved, working;
};

}  // namespace widemargin::cluster
