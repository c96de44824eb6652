#include "cluster/cluster_kernel.h"

#include <stdexcept>

#include "cluster/host.h"
#include "kernel/tiled_values.h"

namespace widemargin::cluster {
namespace {

template <class Real>
class RemoteValues final : public Values<Real> {
 public:
  RemoteValues(const ClusterKernel& kernel, ThreadPool& pool) : kernel_(kernel), pool_(pool) {}

  void square(Indices rows, Real* const* out, double* errors) override {
    kernel_.gather_rows(rows, rows_);
    const TilePair tiles(rows_.matrix(), kernel_.formula, false, pool_);
    if constexpr (std::is_same_v<Real, double>) {
      write(*tiles.f64, out, errors);
    } else if (tiles.f32) {
      write(*tiles.f32, out, errors);
    } else {  // the data as a whole is within float32's range, but these rows may all be equal, or zero
      const Index n = rows.size();
      std::vector<double> block(n * n);
      std::vector<double*> lines(n);
      for (Index i = 0; i < n; ++i) lines[i] = &block[i * n];
      write(*tiles.f64, lines.data(), errors);
      for (Index i = 0; i < n; ++i) std::copy_n(lines[i], n, out[i]);
    }
  }

  // This sends O(n), so it is for a start and not for a round.
  void product(Indices rows, Indices columns, const double* weights, double* sums, double* errors) override {
    Channel& channel = kernel_.channel;
    kernel_.gather_rows(columns, rows_);
    channel.query(message_of(Request::product, bool{std::is_same_v<Real, float>}, rows_,
                             std::vector<double>(weights, weights + columns.size())));
    std::vector<std::vector<double>> all_sums, all_errors;
    for (const std::string& reply : channel.receive()) {
      Reader reader(reply);
      reader(all_sums.emplace_back(), all_errors.emplace_back());
      this->computed += read<Index>(reader);
    }
    for (Index r = 0; r < rows.size(); ++r) {
      const Index shard = channel.shard_of[rows[r]], i = rows[r] / channel.shards;
      sums[r] += all_sums[shard][i], errors[r] += all_errors[shard][i];
    }
  }

  bool has_relative_errors() const override { return is_relative_; }

  void pack(Indices, Columns<Real>&) override { refuse(); }
  void fill(Indices, const Columns<Real>&, Real* const*) override { refuse(); }

 private:
  static void refuse() { throw std::logic_error("The driver of a cluster computes no block but a square one."); }

  template <class Item>
  void write(const Tiles<Item>& tiles, Item* const* out, double* errors) {
    TiledValues<Item> values(tiles, tiles.matrix(), pool_);
    values.square(first_indices(rows_.size()), out, errors);
    is_relative_ = values.has_relative_errors();
    this->computed += values.computed;
  }

  const ClusterKernel& kernel_;
  ThreadPool& pool_;
  RowList rows_;
  bool is_relative_ = false;
};

}  // namespace

std::unique_ptr<Values<float>> ClusterKernel::f32_values(ThreadPool& pool) const {
  return std::make_unique<RemoteValues<float>>(*this, pool);
}

std::unique_ptr<Values<double>> ClusterKernel::f64_values(ThreadPool& pool) const {
  return std::make_unique<RemoteValues<double>>(*this, pool);
}

void ClusterKernel::gather_rows(Indices rows, RowList& list) const {
  const auto is_missing = [&](Index k) { return !working.has(rows[k]) && !moved.has(rows[k]); };
  const std::vector<Index> missing = gather(rows.begin(), indices_where(rows.size(), is_missing));
  const RowList fetched = missing.empty() ? RowList() : channel.fetch(missing);
  list.clear();
  for (Index k = 0, next = 0; k < rows.size(); ++k) {
    const RowIndex& known = working.has(rows[k]) ? working : moved;
    is_missing(k) ? list.add(fetched, next++) : list.add(known.list(), known.place_of(rows[k]));
  }
}

}  // namespace widemargin::cluster
