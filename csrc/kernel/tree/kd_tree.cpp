#include "kernel/tree/kd_tree.h"

#include <utility>

#include "parallel/algorithms.h"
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

bool KdTree::may_prune(const Matrix& X, const Formula& formula, const Tuning& tuning) {
  const Factor* const factor = sole_factor(formula);
  return factor && factor->is_stationary() && !X.sparse() && X.rows >= kLeastRows && X.columns <= kMostFeatures &&
         has_many_negligible_values(X, *factor, tuning.pruning_exponent);
}

std::unique_ptr<KdTree> KdTree::if_worthwhile(const Matrix& X, const Formula& formula, double dense_cycles,
                                              const Tuning& tuning, ThreadPool& pool) {
  if (!may_prune(X, formula, tuning)) return nullptr;
  auto tree = std::make_unique<KdTree>(X, Indices(&X.rows, 1), *sole_factor(formula), pool);
  tree->cycles = tree->estimate_cycles(tuning.pruning_exponent);
  if (2 * tree->cycles >= dense_cycles) return nullptr;
  return tree;
}

KdTree::KdTree(const Matrix& X, Indices shard_ends, const Factor& factor, ThreadPool& pool)
    : X_(X), factor_(factor), order_(first_indices(X.rows)), leaf_of_(X.rows), roots_(shard_ends.size()) {
  for (Index s = 0; s < roots_; ++s) nodes_.push_back({s > 0 ? shard_ends[s - 1] : 0, shard_ends[s]});
  // The nodes at one depth are those from `begin` to `end`.
  for (Index depth = 0, begin = 0; begin < length(nodes_); ++depth) {
    const Index end = length(nodes_);
    std::vector<Index> middles(end - begin);
    pool.run(end - begin, 20.0 * X.rows, [&](Index k, int) {
      Node& node = nodes_[begin + k];
      if (node.last - node.first <= kLeafRows) {
        middles[k] = node.last;
      } else {
        if (depth <= kDeepestCut) choose_cut(node);
        middles[k] = split(node, pool);
      }
    });
    for (Index n = begin; n < end; ++n) {
      const Index first = nodes_[n].first, middle = middles[n - begin], last = nodes_[n].last;
      if (middle == last) continue;
      nodes_[n].children = length(nodes_);
      nodes_.insert(nodes_.end(), {{first, middle}, {middle, last}});
    }
    begin = end;
  }
  for (Index root = 0; root < roots_; ++root) leaves_ = number_leaves(root, leaves_);
  boxes_.reserve(2 * length(nodes_) * X.columns);
  pool.run(length(nodes_), 2.0 * X.entries(), [&](Index n, int) {
    const Node& node = nodes_[n];
    if (node.children) return;
    find_box(n);
    for (Index place = node.first; place < node.last; ++place) leaf_of_[order_[place]] = node.first_leaf;
  });
  for (Index n = length(nodes_) - 1; n >= 0; --n) {
    if (nodes_[n].children) find_box(n);
  }
}

// Cuts a side of a sample's box in the middle: the widest, counting twice any gap that the cut opens. Of sides that are
// about as good, it takes the one that divides the rows most evenly. Equal rows get no cut.
void KdTree::choose_cut(Node& node) const {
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
  for (Index k = 1; k < d; ++k) {
    if (merit(k) > merit(best)) best = k;
  }
  if (!(high[best] > low[best])) return;
  node.feature = best;
  node.cut = std::clamp(low[best] / 2 + high[best] / 2, low[best], std::nextafter(high[best], low[best]));
}

// Puts the rows on the first side of the node's cut before the others, and returns where those begin. With no cut, the
// rows are halved as they stand.
Index KdTree::split(Node& node, ThreadPool& pool) {
  const Index size = node.last - node.first;
  if (node.cut == kInfinity) return node.first + size / 2;
  Index* const rows = &order_[node.first];
  std::vector<char> is_above(size);
  for_each_index(size, 20, pool, [&](Index k) { is_above[k] = X_.at(rows[k], node.feature) > node.cut; });
  const Buffer<Index> above(size);
  Index below = 0;
  for (Index k = 0; k < size; ++k) {
    const Index row = rows[k];
    above[k - below] = row;
    rows[below] = row;
    below += !is_above[k];
  }
  std::copy_n(above.data(), size - below, rows + below);
  return node.first + below;
}

// Returns the number that follows the node's last leaf.
Index KdTree::number_leaves(Index n, Index first) {
  Node& node = nodes_[n];
  node.first_leaf = first;
  node.last_leaf = node.children ? number_leaves(node.children + 1, number_leaves(node.children, first)) : first + 1;
  return node.last_leaf;
}

const KdTree::Node& KdTree::leaf_for(const Matrix& from, Index row) const {
  const Node* node = &nodes_[0];
  while (node->children) node = &nodes_[node->children + (from.at(row, node->feature) > node->cut)];
  return *node;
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

double KdTree::exponent(Index node, const double* box_low, const double* box_high) const {
  double nearest[kMostFeatures];  // the point of the box that is nearest to the node's
  const double* const node_low = low(node);
  for (Index k = 0; k < X_.columns; ++k) nearest[k] = std::min(std::max(node_low[k], box_low[k]), box_high[k]);
  return exponent(nearest, node_low, high(node));
}

double KdTree::exponent(const double* point, const double* box_low, const double* box_high) const {
  const Index first = 0;
  double distance;
  loops<double>().box_distances(factor_.measure, &point, &first, 1, box_low, box_high, X_.columns, false, &distance);
  return factor_.rate() * distance;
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
