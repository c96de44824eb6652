#include "remote/cluster.h"

namespace widemargin::remote {
namespace {

// The plan's sample has about this many rows. A tree on fewer would show too little of what pruning gains.
constexpr double kSampleRows = 16384;

}  // namespace

Problem ShardedProblem::view() const {
  Problem problem{rows, p.data(), lower.data(), upper.data(), epsilon, split};
  problem.may_share_rows = may_share_rows;
  if (!start.empty()) {
    problem.start = start.data();
    problem.start_gradient = start_gradient.data();
    problem.start_error = start_error.data();
  }
  return problem;
}

Cluster::Cluster(const Channel& channel, Index shards, Span<std::uint8_t> shard_of, Index features,
                 const Formula& formula, const Matrix* X)
    : channel(channel),
      shards(shards),
      shard_of(shard_of),
      features(features),
      formula(formula),
      X_(X),
      row_in_shard_(shard_of.size()) {
  std::vector<std::int32_t> sizes(shards);
  for (Index i = 0; i < shard_of.size(); ++i) {
    row_in_shard_[i] = sizes[shard_of[i]];
    ++sizes[shard_of[i]];
  }
}

const Kernel& Cluster::kernel(const Tuning& tuning, ThreadPool& pool) {
  if (kernel_) return *kernel_;
  RowList sample;
  for (const std::string& reply : channel.query(message_of(Topic::survey, kSampleRows / shard_of.size(), shards))) {
    const auto part = read<RowList>(reply);
    for (Index i = 0; i < part.size(); ++i) sample.add(i, part.matrix(), i);
  }
  plan_ = KernelPlan(sample.matrix(), formula, tuning, pool);
  Matrix no_rows = Matrix::dense(0, features, nullptr);
  kernel_ = planned_kernel(no_rows, {}, imported_, formula, plan_, tuning, pool);
  kernel_->keep_imported_ready(0);
  return *kernel_;
}

void Cluster::fetch(Indices rows) {
  const auto missing_rows = [&] {
    return gather(rows.begin(), indices_where(rows.size(), [&](Index k) { return !imported_.has(rows[k]); }));
  };
  std::vector<Index> missing = missing_rows();
  if (missing.empty()) return;
  // Rows that were candidates but never moved are dropped once they are the greater part.
  constexpr Index kLeastDropped = 4096;
  Index unchanged = imported_.size();
  if (imported_.size() > 2 * (length(sent_) + rows.size()) + kLeastDropped) {
    const RowList kept = all_sent();
    imported_.clear();
    imported_.add(kept);
    unchanged = 0;
    missing = missing_rows();
  }
  if (X_) {
    RowList list;
    for (const Index row : missing) list.add(row, *X_, row);
    imported_.add(list);
  } else {
    const std::string request =
        message_of(Topic::rows, missing, gather(shard_of.begin(), missing), gather(row_in_shard_.data(), missing));
    for (const std::string& reply : channel.query(request)) imported_.add(read<RowList>(reply));
  }
  if (kernel_) kernel_->keep_imported_ready(unchanged);
}

ShardedProblem Cluster::begin(const Problem& problem) {
  sent_.clear();
  is_sent_.assign(shard_of.size(), false);
  const auto copy_of = [&](const double* items) { return std::vector<double>(items, items + problem.size()); };
  ShardedProblem sharded;
  sharded.rows.assign(problem.rows.begin(), problem.rows.end());
  sharded.shard_of = gather(shard_of.begin(), problem.rows);
  sharded.row_in_shard = gather(row_in_shard_.data(), problem.rows);
  sharded.p = copy_of(problem.p);
  sharded.lower = copy_of(problem.lower);
  sharded.upper = copy_of(problem.upper);
  if (problem.start_gradient) {
    sharded.start = copy_of(problem.start);
    sharded.start_gradient = copy_of(problem.start_gradient);
    sharded.start_error = copy_of(problem.start_error);
  }
  sharded.epsilon = problem.epsilon;
  sharded.split = problem.split;
  sharded.may_share_rows = problem.may_share_rows;
  return sharded;
}

RowList Cluster::send(Indices rows) {
  std::vector<Index> unsent;
  for (const Index row : rows) {
    if (!is_sent_[row]) unsent.push_back(row);
    is_sent_[row] = true;
  }
  fetch(unsent);
  sent_.insert(sent_.end(), unsent.begin(), unsent.end());
  return imported_.copy_of(unsent);
}

bool shards_by_position(const Matrix& sample, const Formula& formula, Index shards, const Matrix& X,
                        std::uint8_t* shard_of, ThreadPool& pool) {
  if (!KdTree::may_prune(sample, formula, Tuning())) return false;
  const KdTree tree(sample, {&sample.rows, 1}, *sole_factor(formula), pool);
  // A worker has consecutive shards. With the bits of their numbers reversed, those lie all over the data, and so each
  // worker has a like share of any region where the work is.
  const auto reversed = [&](Index number) {
    Index result = 0;
    for (Index bit = 1; bit < shards; bit *= 2) result = 2 * result + ((number & bit) != 0);
    return result;
  };
  for (Index i = 0; i < X.rows; ++i) {
    const KdTree::Node& leaf = tree.leaf_for(X, i);
    shard_of[i] = reversed((leaf.first + leaf.last) / 2 * shards / sample.rows);
  }
  return true;
}

}  // namespace widemargin::remote
