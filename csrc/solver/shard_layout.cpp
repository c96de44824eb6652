#include "solver/shard_layout.h"

#include "parallel/algorithms.h"

namespace widemargin {
namespace {

// A pass over a shard of this many variables hides its hand-over to a thread. More shards would serve more threads, but
// each costs the driver a little in every round.
constexpr Index kLeastShardSize = 4096, kMostShards = 64;

}  // namespace

ShardLayout::ShardLayout(const Problem& problem, const Kernel& kernel, ThreadPool& pool)
    : pool_(pool), problem_(problem) {
  const Index n = problem.size(), count = std::clamp<Index>(n / kLeastShardSize, 1, kMostShards);
  if (const KdTree* const tree = kernel.tree()) {
    const KeyStarts starts = sort_by(gather(tree->leaf_of(), problem.rows, pool), tree->leaves());
    const auto variables_before = [&](Index leaf) { return starts[0][leaf] + starts[1][leaf] - problem.split; };
    for (Index s = 1, first = 0, last = 0; s <= count; ++s) {
      while (last < tree->leaves() && variables_before(last) < s * n / count) ++last;
      add_shard(starts, first, last);
      first = last;
    }
  } else if (problem.may_share_rows) {
    const Index span = *std::max_element(problem.rows.begin(), problem.rows.end()) + 1;
    std::vector<std::int32_t> keys(n);
    for (Index v = 0; v < n; ++v) keys[v] = problem.rows[v] * count / span;
    const KeyStarts starts = sort_by(keys, count);
    for (Index s = 0; s < count; ++s) add_shard(starts, s, s + 1);
  } else {
    const auto cut = [&](int group, Index s) {
      return problem.first_of(group) + s * (problem.end_of(group) - problem.first_of(group)) / count;
    };
    for (Index s = 0; s < count; ++s) shards_.push_back({{cut(0, s), cut(1, s)}, {cut(0, s + 1), cut(1, s + 1)}});
  }
}

ShardLayout::ShardLayout(const Problem& problem, const std::uint8_t* shard_of_row, Index shards, ThreadPool& pool)
    : pool_(pool), problem_(problem) {
  const std::vector<std::uint8_t> keys = gather(shard_of_row, problem.rows);
  const KeyStarts starts = sort_by({keys.begin(), keys.end()}, shards);
  for (Index s = 0; s < shards; ++s) add_shard(starts, s, s + 1);
}

void ShardLayout::add_shard(const KeyStarts& starts, Index first_key, Index last_key) {
  shards_.push_back({{starts[0][first_key], starts[1][first_key]}, {starts[0][last_key], starts[1][last_key]}});
}

// A stable counting sort of each group. Returns where each key begins in each group, and where the last one ends.
ShardLayout::KeyStarts ShardLayout::sort_by(const std::vector<std::int32_t>& keys, Index key_count) {
  KeyStarts starts;
  order_.resize(problem_.size());
  for (const int g : {0, 1}) {
    starts[g].resize(key_count + 1);
    starts[g][0] = problem_.first_of(g);
    for (Index v = problem_.first_of(g); v < problem_.end_of(g); ++v) ++starts[g][keys[v] + 1];
    std::partial_sum(starts[g].begin(), starts[g].end(), starts[g].begin());
    std::vector<Index> next = starts[g];
    for (Index v = problem_.first_of(g); v < problem_.end_of(g); ++v) {
      order_[next[keys[v]]] = v;
      ++next[keys[v]];
    }
  }
  if (std::is_sorted(order_.begin(), order_.end())) {
    order_ = {};
    return starts;
  }
  rows_ = gather(problem_.rows.begin(), order_, pool_);
  problem_.rows = rows_;
  const auto reorder = [&](const double*& items, std::vector<double>& copy) {
    if (!items) return;
    copy = gather(items, order_, pool_);
    items = copy.data();
  };
  reorder(problem_.p, p_);
  reorder(problem_.lower, lower_);
  reorder(problem_.upper, upper_);
  reorder(problem_.start, start_);
  reorder(problem_.start_gradient, start_gradient_);
  reorder(problem_.start_error, start_error_);
  return starts;
}

std::vector<double> ShardLayout::reordered(std::vector<double> items) const {
  if (order_.empty()) return items;
  return gather(items.data(), order_, pool_);
}

void ShardLayout::restore_order(Solution& solution) const {
  if (order_.empty()) return;
  std::vector<double>* const arrays[] = {&solution.b, &solution.gradient, &solution.error};
  pool_.run(3, 12.0 * length(order_), [&](Index a, int) {
    std::vector<double> restored(order_.size());
    for (Index v = 0; v < length(order_); ++v) restored[order_[v]] = (*arrays[a])[v];
    *arrays[a] = std::move(restored);
  });
}

}  // namespace widemargin
