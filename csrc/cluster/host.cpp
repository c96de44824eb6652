#include "cluster/host.h"

#include "cluster/gradient_shards.h"
#include "cluster/newton_shards.h"
#include "cluster/product.h"

namespace widemargin::cluster {

ShardedProblem::ShardedProblem(const Problem& problem, const Channel& channel)
    : rows(problem.rows.begin(), problem.rows.end()),
      p(problem.p, problem.p + problem.size()),
      lower(problem.lower, problem.lower + problem.size()),
      upper(problem.upper, problem.upper + problem.size()),
      shard_of(gather(channel.shard_of, rows)),
      epsilon(problem.epsilon),
      split(problem.split),
      shards(channel.shards) {}

Messages Host::handle(const Messages& request) {
  Reader reader(request[0]);
  const Request kind = read<Request>(reader);
  if (kind == Request::serve) return service_->serve(reader);
  if (kind == Request::product) return product(reader);
  service_.reset();
  service_ = kind == Request::open_newton
                 ? newton_shards(share_, reader)
                 : gradient_shards(share_, reader, Span<std::string>(request).slice(1, length(request)));
  return service_->opening_reply();
}

Messages Host::product(Reader& request) const {
  const auto may_use_f32 = read<bool>(request);
  const auto columns = read<RowList>(request);
  const auto weights = read<std::vector<double>>(request);
  Messages reply;
  for (const Matrix& X : share_.shards) {
    std::vector<double> sums(X.rows), errors(X.rows);
    Product product(X, share_.formula, share_.pool);
    product.add(first_indices(X.rows), columns, first_indices(columns.size()), weights.data(), may_use_f32, sums.data(),
                errors.data());
    reply.push_back(message_of(sums, errors, product.computed));
  }
  return reply;
}

}  // namespace widemargin::cluster
