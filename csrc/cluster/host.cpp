#include "cluster/host.h"

#include "cluster/gradient_shards.h"
#include "cluster/newton_shards.h"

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
  service_.reset();
  service_ = kind == Request::open_newton
                 ? newton_shards(share_, reader)
                 : gradient_shards(share_, reader, Span<std::string>(request).slice(1, length(request)));
  return service_->opening_reply();
}

}  // namespace widemargin::cluster
