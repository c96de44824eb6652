#include "remote/host.h"

#include "remote/newton_shards.h"
#include "remote/remote_shards.h"

namespace widemargin::remote {

Messages Host::handle(const Messages& request) {
  Reader reader(request.at(0));
  const Topic topic = read<Topic>(reader);
  if (topic == Topic::survey) return survey(reader);
  if (topic == Topic::rows) return rows(reader);
  if (topic == Topic::open_gradient || topic == Topic::open_newton) {
    service_.reset();
    service_ = topic == Topic::open_gradient ? gradient_service(*this, reader) : newton_service(*this, reader);
    if (request.size() > 1) service_->restore(reader, Span<std::string>(request).slice(1, length(request)));
    return service_->opening_reply();
  }
  if (!service_) throw std::runtime_error("A worker was asked about a problem before it had been given one.");
  if (topic == Topic::serve) return service_->serve(reader);
  Messages states = service_->save();
  if (first_shard > 0) states.erase(states.begin());
  return states;
}

const Kernel& Host::kernel(const KernelPlan& plan, const Tuning& tuning) {
  if (kernel_) return *kernel_;
  for (const Matrix& X : shards) {
    for (Index i = 0; i < X.rows; ++i) all_rows_.add(i, X, i);
    shard_ends_.push_back(all_rows_.size());
  }
  const Matrix X = all_rows_.size() > 0 ? all_rows_.matrix() : Matrix::dense(0, shards[0].columns, nullptr);
  kernel_ = planned_kernel(X, shard_ends_, imported_, formula, plan, tuning, pool);
  return *kernel_;
}

void Host::import_rows(const RowList& rows) {
  const Index first = imported_.size();
  imported_.add(rows);
  kernel_->keep_imported_ready(first);
}

// The request has a share of the rows, and the number of all the shards. Each shard gives that share, within its part
// of a limit on the bytes, and its extreme rows.
Messages Host::survey(Reader& request) const {
  constexpr double kSampleBytes = 8 << 20;
  const auto share = read<double>(request);
  const auto all_shards = read<Index>(request);
  RowList sample;
  for (const Matrix& X : shards) {
    if (X.rows == 0) continue;
    const double affordable = kSampleBytes / all_shards / (8.0 * X.entries() + 1);
    const Index count = std::ceil(std::min({share, affordable, 1.0}) * X.rows);
    for (Index s = 0; s < count; ++s) sample.add(0, X, s * X.rows / count);
    for (const bool centred : {false, true}) {
      if (centred && (X.sparse() || !is_centred(formula, false))) continue;
      const Geometry geometry(X, centred, pool);
      sample.add(0, X, geometry.farthest);
      sample.add(0, X, geometry.nearest);
    }
  }
  return {message_of(sample)};
}

// The request has some rows' numbers, shards and places there. The reply has those that are here.
Messages Host::rows(Reader& request) const {
  const auto ids = read<std::vector<Index>>(request);
  const auto shard_of = read<std::vector<std::uint8_t>>(request);
  const auto places = read<std::vector<std::int32_t>>(request);
  RowList found;
  for (Index k = 0; k < length(ids); ++k) {
    const Index s = shard_of[k] - first_shard;
    if (s >= 0 && s < length(shards)) found.add(ids[k], shards[s], places[k]);
  }
  return {message_of(found)};
}

}  // namespace widemargin::remote
