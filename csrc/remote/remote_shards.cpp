#include "remote/remote_shards.h"

#include "solver/local_shards.h"

namespace widemargin::remote {
namespace {

// The opening request has this, and then the rows that have been sent so far.
struct Opening {
  template <class Archive>
  void archive(Archive& items) {
    Geometry& geometry = plan.tiles.geometry;
    items(problem, shards, settings, is_f32, plan.tiles.is_sparse, plan.pruned_cycles, plan.uses_weights);
    items(geometry.row_entries, geometry.centre);
    items(geometry.mean_squared_norm, geometry.max_squared_norm, geometry.min_squared_norm);
  }

  ShardedProblem problem;
  std::vector<ShardBounds> shards;
  Settings settings;
  bool is_f32;
  KernelPlan plan;
};

// After Topic::serve. An exchange has the rows that the workers lack, and the Request.
enum class Call : char { exchange, read_gradient };

class RemoteShards final : public Shards {
 public:
  RemoteShards(Cluster& cluster, const ShardLayout& layout, KernelMatrix& matrix)
      : cluster_(cluster),
        problem_(layout.problem()),
        matrix_(matrix),
        opening_{cluster.begin(problem_), layout.shards(), matrix.settings(), matrix.is_f32(), cluster.plan()} {
    const std::vector<double>& start = opening_.problem.start;
    cluster.send(gather(problem_.rows.begin(), indices_where(length(start), [&](Index v) { return start[v] != 0; })));
    cluster.channel.open(opening_request());
  }

  Reply exchange(const Request& request) override {
    const PhaseTimer timer(matrix_.pool().monitor(), "workers");
    cluster_.channel.offer_checkpoint([&] { return opening_request(); });
    const RowList rows = cluster_.send(gather(problem_.rows.begin(), request.variables));
    Reply reply;
    for (const std::string& message : cluster_.channel.send(message_of(Topic::serve, Call::exchange, rows, request))) {
      reply.add(read<Reply>(message));
    }
    reply.trim(request.worst);
    if (request.action == Action::use_f64) opening_.is_f32 = false;
    matrix_.workspace().f64->computed += reply.kernel_values;
    return reply;
  }

  void read_gradient(double* r, double* error) override {
    for (const std::string& message : cluster_.channel.query(message_of(Topic::serve, Call::read_gradient))) {
      Reader reader(message);
      const auto bounds = read<ShardBounds>(reader);
      for (const int g : {0, 1}) {
        for (double* const items : {r, error}) {
          const auto some = read<std::vector<double>>(reader);
          std::copy(some.begin(), some.end(), items + bounds.first[g]);
        }
      }
    }
  }

  void fetch(Indices rows) override { cluster_.fetch(rows); }

 private:
  std::string opening_request() const { return message_of(Topic::open_gradient, opening_, cluster_.all_sent()); }

  Cluster& cluster_;
  const Problem& problem_;
  KernelMatrix& matrix_;
  Opening opening_;
};

class GradientService final : public Service {
 public:
  GradientService(Host& host, Reader& opening)
      : host_(host),
        opening_(read<Opening>(opening)),
        own_(Span<ShardBounds>(opening_.shards).slice(host.first_shard, length(host.shards))),
        workspaces_(host.kernel(opening_.plan, opening_.settings.tuning), opening_.settings, 1, problem_.size(), {},
                    host.pool) {
    host.clear_imported_rows();
    host.import_rows(read<RowList>(opening));
    if (!opening_.is_f32) matrix_.use_f64();
    const ShardBounds all = all_bounds();
    for (const int g : {0, 1}) {
      for (Index v = all.first[g]; v < all.last[g]; ++v) {
        own_rows_[v] = host.first_row_of(opening_.problem.shard_of[v]) + opening_.problem.row_in_shard[v];
      }
    }
    shards_.emplace(problem_, own_, length(opening_.shards), own_rows_, matrix_);
  }

  Messages opening_reply() override { return {}; }

  Messages serve(Reader& request) override {
    if (read<Call>(request) == Call::read_gradient) return {gradient()};
    host_.import_rows(read<RowList>(request));
    return {message_of(shards_->exchange(read<Request>(request)))};
  }

  Messages save() override {
    Messages states = {message_of(*shards_)};
    for (Index s = 0; s < own_.size(); ++s) {
      Writer writer;
      shards_->archive(s, writer);
      states.push_back(std::move(writer.message));
    }
    return states;
  }

  void restore(Reader& shared, Span<std::string> states) override {
    shared(*shards_);
    for (Index s = 0; s < own_.size(); ++s) {
      Reader reader(states[s]);
      shards_->archive(s, reader);
    }
    shards_->resume();
  }

 private:
  // Consecutive shards have consecutive variables.
  ShardBounds all_bounds() const {
    const ShardBounds &first = own_[0], &last = own_[own_.size() - 1];
    return {{first.first[0], first.first[1]}, {last.last[0], last.last[1]}};
  }

  std::string gradient() {
    std::vector<double> r(problem_.size()), error(problem_.size());
    shards_->read_gradient(r.data(), error.data());
    const ShardBounds all = all_bounds();
    Writer writer;
    writer(all);
    for (const int g : {0, 1}) {
      for (const double* const items : {r.data(), error.data()}) {
        writer(std::vector<double>(items + all.first[g], items + all.last[g]));
      }
    }
    return std::move(writer.message);
  }

  Host& host_;
  const Opening opening_;
  const Problem problem_ = opening_.problem.view();
  const Span<ShardBounds> own_;
  std::vector<Index> own_rows_ = std::vector<Index>(problem_.size());
  Workspaces workspaces_;
  const Recycler<Workspace>::Loan workspace_ = workspaces_.borrow();
  KernelMatrix matrix_{problem_.rows, *workspace_};
  std::optional<LocalShards> shards_;
};

}  // namespace

std::unique_ptr<Shards> remote_shards(Cluster& cluster, const ShardLayout& layout, KernelMatrix& matrix) {
  return std::make_unique<RemoteShards>(cluster, layout, matrix);
}

std::unique_ptr<Service> gradient_service(Host& host, Reader& opening) {
  return std::make_unique<GradientService>(host, opening);
}

}  // namespace widemargin::remote
