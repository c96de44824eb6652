#include "kernel/kd_tree.h"

#include <utility>

#include "simd/dispatch.h"

namespace widemargin {
namespace {

constexpr Index kLeafRows = 192;
// With fewer rows the cells are too few to tell apart.
constexpr Index kLeastRows = 8 * kLeafRows;
constexpr Index kSample = 64;
// Cuts may take off only a few rows each, as on values that are spaced exponentially. Nodes below this depth are halved
// as their rows stand, so that time and recursion stay bounded. One-hot columns need a level each.
constexpr Index kDeepestCut = 160;
// Testing a point against a box and bringing it into the cell's frame cost about this much for each feature.
constexpr double kCyclesPerFeature = 0.5, kCyclesPerTest = 8;

std::vector<Index> evenly_spaced(Indices rows, Index count) {
  count = std::min(count, rows.size());
  std::vector<Index> sample(count);
  for (Index s = 0; s < count; ++s) sample[s] = rows[s * rows.size() / count];
  return sample;
}

// Whether a third of the values between distant places in the data lie below 2^-cutoff.
bool has_many_negligible_values(const Matrix& X, const Factor& factor, double cutoff) {
  std::vector<double> scratch(2 * X.columns);
  const Index first = 0;
  Index negligible = 0;
  for (Index s = 0; s < kSample; ++s) {
    const double* const x = X.dense_row(scramble(2 * s + 1) % X.rows, scratch.data());
    const double* const z = X.dense_row(scramble(2 * s + 2) % X.rows, scratch.data() + X.columns);
    double distance;
    loops<double>().box_distances(factor.measure, &x, &first, 1, z, z, X.columns, false, &distance);
    negligible += factor.rate() * distance > cutoff;
  }
  return 3 * negligible >= kSample;
}

}  // namespace

std::unique_ptr<KdTree> KdTree::if_worthwhile(const Matrix& X, const Formula& formula, double dense_cycles,
                                              const Tuning& tuning, ThreadPool& pool) {
  const Factor* const factor = sole_factor(formula);
  if (!factor || !factor->is_stationary() || X.sparse() || X.rows < kLeastRows || X.columns > kMostFeatures ||
      !has_many_negligible_values(X, *factor, tuning.pruning_exponent)) {
    return nullptr;
  }
  auto tree = std::make_unique<KdTree>(X, *factor, pool);
  tree->cycles_ = tree->estimate_cycles(tuning.pruning_exponent);
  return 2 * tree->cycles_ < dense_cycles ? std::move(tree) : nullptr;
}

KdTree::KdTree(const Matrix& X, const Factor& factor, ThreadPool& pool)
    : X_(X), factor_(factor), order_(first_indices(X.rows)), nodes_{{0, X.rows}}, leaf_of_(X.rows) {
  // The nodes at one depth are those from `begin` to `end`.
  for (Index depth = 0, begin = 0, end = 1; begin < end; ++depth, begin = std::exchange(end, length(nodes_))) {
    std::vector<Index> middles(end - begin);
    pool.run(end - begin, 20.0 * X.rows, [&](Index k, int) {
      const Node& node = nodes_[begin + k];
      const Index size = node.last - node.first;
      middles[k] = size <= kLeafRows ? node.last : depth > kDeepestCut ? node.first + size / 2 : split(node);
    });
    for (Index n = begin; n < end; ++n) {
      const Index first = nodes_[n].first, middle = middles[n - begin], last = nodes_[n].last;
      if (middle == last) continue;
      nodes_[n].children = length(nodes_);
      nodes_.insert(nodes_.end(), {{first, middle}, {middle, last}});
    }
  }
  number_leaves(0, 0);
  boxes_.reserve(2 * length(nodes_) * X.columns);
  pool.run(length(nodes_), 2.0 * X.entries(), [&](Index n, int) {
    if (!nodes_[n].children) find_box(n);
  });
  for (Index n = length(nodes_) - 1; n >= 0; --n) {
    if (nodes_[n].children) find_box(n);
  }
}

// Cuts a side of a sample's box in the middle: the widest, counting twice any gap that the cut opens. Of sides that are
// about as good, it takes the one that divides the rows most evenly. Returns the cut's place.
Index KdTree::split(const Node& node) {
  const Index d = X_.columns, size = node.last - node.first;
  RowPointers pointers;
  const std::vector<Index> sample = evenly_spaced(order().slice(node.first, size), kSample);
  const double* const* const rows = pointers.assign(X_, sample);
  std::vector<double> low(d, kInfinity), high(d, -kInfinity), above(d);
  for (Index s = 0; s < length(sample); ++s) loops<double>().widen_box(rows[s], d, low.data(), high.data());
  std::vector<double> top_of_lower = low, foot_of_upper = high;
  for (Index s = 0; s < length(sample); ++s) {
    for (Index k = 0; k < d; ++k) {
      const double x = rows[s][k];
      const bool is_above = x - low[k] > high[k] - x;
      above[k] += is_above ? 1.0 : 0.0;
      top_of_lower[k] = std::max(top_of_lower[k], is_above ? low[k] : x);
      foot_of_upper[k] = std::min(foot_of_upper[k], is_above ? x : high[k]);
    }
  }
  const auto merit = [&](Index k) {
    const double width = high[k] - low[k] + foot_of_upper[k] - top_of_lower[k];
    return width * (length(sample) + std::min(above[k], length(sample) - above[k]));
  };
  Index best = 0;
  for (Index k = 1; k < d; ++k) best = merit(k) > merit(best) ? k : best;
  if (!(high[best] > low[best])) return node.first + size / 2;
  const auto is_below = [&](Index row) {
    const double x = X_.at(row, best);
    return !(x - low[best] > high[best] - x);
  };
  return std::stable_partition(&order_[node.first], &order_[node.first] + size, is_below) - order_.data();
}

// Returns the number that follows the node's last leaf.
Index KdTree::number_leaves(Index n, Index first) {
  Node& node = nodes_[n];
  node.first_leaf = first;
  if (node.children) return node.last_leaf = number_leaves(node.children + 1, number_leaves(node.children, first));
  for (Index place = node.first; place < node.last; ++place) leaf_of_[order_[place]] = first;
  return node.last_leaf = first + 1;
}

// A parent's box is found from its children's.
void KdTree::find_box(Index n) {
  Node& node = nodes_[n];
  const Index d = X_.columns;
  double *const low = boxes_.data() + 2 * n * d, *const high = low + d;
  std::fill_n(low, d, kInfinity);
  std::fill_n(high, d, -kInfinity);
  std::vector<double> scratch(d);
  for (Index k = 0; k < (node.children ? 4 : node.last - node.first); ++k) {
    const double* const point =
        node.children ? this->low(node.children) + k * d : X_.dense_row(order_[node.first + k], scratch.data());
    loops<double>().widen_box(point, d, low, high);
  }
  for (Index k = 0; k < d; ++k) {
    if (high[k] > low[k]) node.varying.push_back(k);
    node.radius += (high[k] - low[k]) * (high[k] - low[k]);
  }
  node.radius = std::sqrt(node.radius) / 2;
}

void KdTree::exponents(Index node, const double* const* points, Indices chosen, bool fixed_only, double* out) const {
  loops<double>().box_distances(factor_.measure, points, chosen.begin(), chosen.size(), low(node), high(node),
                                X_.columns, fixed_only, out);
  const double rate = factor_.rate();
  for (Index k = 0; k < chosen.size(); ++k) out[k] *= rate;
}

double KdTree::exponent_between(Index node, Index other) const {
  double nearest[kMostFeatures], exponent;
  for (Index k = 0; k < X_.columns; ++k) nearest[k] = std::clamp(low(node)[k], low(other)[k], high(other)[k]);
  const double* const point = nearest;
  const Index first = 0;
  exponents(node, &point, {&first, 1}, false, &exponent);
  return exponent;
}

double KdTree::estimate_cycles(double cutoff) const {
  RowPointers pointers;
  const double* const* const points = pointers.assign(X_, evenly_spaced(order_, kSample));
  std::vector<std::vector<Index>> arriving(nodes_.size());
  arriving[0] = first_indices(kSample);
  double cycles = 0, found[kSample];
  for (Index n = 0; n < length(nodes_); ++n) {
    const Node& node = nodes_[n];
    exponents(n, points, arriving[n], false, found);
    const std::vector<Index> near = indices_where(length(arriving[n]), [&](Index k) { return found[k] < cutoff; });
    cycles += length(arriving[n]) * (kCyclesPerTest + kCyclesPerFeature * X_.columns / 2);
    if (node.children) {
      arriving[node.children] = arriving[node.children + 1] = gather(arriving[n].data(), near);
    } else {
      const double value_cycles = (kCyclesPerFeature * length(node.varying) + 6) / loops<float>().lanes;
      cycles += length(near) * ((node.last - node.first) * value_cycles + 2 * length(node.varying));
    }
  }
  return cycles / kSample / X_.rows;
}

}  // namespace widemargin
