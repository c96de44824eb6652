#include "kernel/tree/pruned_evaluator.h"

#include <utility>

#include "parallel/algorithms.h"

namespace widemargin {
namespace {

// The copy of a batch of columns takes at most this.
constexpr Index kBatchBytes = 8 << 20;
// Longer runs of columns need fewer tests against the top of the tree, but their boxes are looser.
constexpr Index kLongestRun = 32, kColumnsPerTask = 8 * kLongestRun;
// Runs go down to nodes with at most this many rows. Each of those is a task, in which the columns go on one by one.
constexpr Index kRowsPerTask = 1024;
constexpr Index kLeastCellRows = 2 * kPad;
// Every row's bound gets this share of the largest weight for each batch, so that the farthest cells need no visit.
template <class Real>
constexpr double kLeastLeftOut = std::is_same_v<Real, float> ? 0x1p-32 : 0x1p-56;
// In kernel widths. Float32 places a row that lies this far from its cell's centre to within 2^-14 of one.
constexpr double kLargestF32Radius = 1024;

// One outlier can draw the centre so far away that all the other rows of the cell would lose their digits.
bool is_too_wide_for_f32(const KdTree& tree, Index node) {
  const Factor& factor = tree.factor();
  return tree.nodes()[node].radius * (factor.is_quadratic() ? std::sqrt(factor.rate()) : factor.rate()) >
         kLargestF32Radius;
}

// Gives each row of the cell its weighted sum over the chosen points, and a bound on the error.
template <class Real>
void sum_cell(const Cell<Real>& cell, const double* const* points, const double* weights, Indices chosen, double* sums,
              double* errors) {
  const Index width = cell.width();
  alignas(64) Real part[Cell<Real>::kMaxRows], masses[Cell<Real>::kMaxRows];
  double magnitude = kLeastMagnitude<Real>;  // which covers weights that underflow
  std::fill_n(masses, width, Real{0});
  std::fill_n(sums, width, 0.0);
  for (Index start = 0; start < chosen.size(); start += Cell<Real>::kPointsPerSum) {
    const Indices some = chosen.slice(start, Cell<Real>::kPointsPerSum);
    std::fill_n(part, width, Real{0});
    cell.for_each_tile(points, some, [&](Index first, const Measures<Real>& tile, const double* factors) {
      Real scaled[kTileRows];
      for (int r = 0; r < tile.row_count; ++r) {
        scaled[r] = weights[some[first + r]] * factors[r];
        magnitude += std::abs(weights[some[first + r]]);
      }
      loops<Real>().apply_and_spread(tile, width, scaled, part, masses);
    });
    for (Index t = 0; t < width; ++t) sums[t] += part[t];
  }
  for (Index t = 0; t < width; ++t) errors[t] = cell.error(masses[t], magnitude);
}

}  // namespace

template <class Real>
void PrunedEvaluator<Real>::add(const Product& product) {
  const Indices rows = product.rows, columns = product.columns;
  if (rows.empty() || columns.empty()) return;
  ThreadPool& pool = this->pool_;
  pool.monitor().note("pruning");
  if (!std::equal(rows.begin(), rows.end(), rows_.begin(), rows_.end())) set_rows(rows);
  sums_ = product.sums;
  errors_ = product.errors;
  unit_ = unit_of({product.weights, columns.size()});
  // Terms below 2^-cutoff add up to at most |weights|_1 2^-cutoff, which must be within the allowance.
  double total = 0;
  for (Index c = 0; c < columns.size(); ++c) total += std::abs(product.weights[c]);
  const double finest = pruning_cutoff<Real>(tuning_), coarsest = pruning_cutoff<float>(tuning_);
  cutoff_ = product.allowance > 0 ? std::clamp(std::log2(total / product.allowance) + 1, coarsest, finest) : finest;

  const Index batches = ceil_div(columns.size(), kBatchBytes / (8 * tree_.matrix().columns + 64));
  const Index batch = ceil_div(columns.size(), batches);
  for (Index start = 0; start < columns.size(); start += batch) {
    load_batch(columns.slice(start, batch), product.weights + start);
    const std::vector<Index> all_runs = first_indices(length(runs_));
    pool.run(tree_.roots(), tree_.cycles * batch * rows.size(),
             [&](Index root, int thread) { descend_with_runs(root, all_runs, 0, thread); });
  }
  const double least = kLeastLeftOut<Real> * unit_ * batches;
  for_each_index(rows.size(), 1, pool, [errors = errors_, least](Index r) { errors[r] += least; });
  this->computed += computed_now_.exchange(0);
}

// A counting sort by leaf.
template <class Real>
void PrunedEvaluator<Real>::set_rows(Indices rows) {
  rows_.assign(rows.begin(), rows.end());
  const std::vector<std::int32_t> leaves = gather(tree_.leaf_of(), rows, this->pool_);
  leaf_starts_.assign(tree_.leaves() + 2, 0);
  for (const Index leaf : leaves) ++leaf_starts_[leaf + 2];
  std::partial_sum(leaf_starts_.begin(), leaf_starts_.end(), leaf_starts_.begin());
  places_by_leaf_.resize(rows.size());
  for (Index r = 0; r < rows.size(); ++r) {
    Index& next = leaf_starts_[leaves[r] + 1];
    places_by_leaf_[next] = r;
    ++next;
  }
  cells_.clear();
  cells_.resize(tree_.nodes().size());
}

template <class Real>
Indices PrunedEvaluator<Real>::rows_in(const KdTree::Node& node) const {
  const Index first = leaf_starts_[node.first_leaf];
  return {places_by_leaf_.data() + first, leaf_starts_[node.last_leaf] - first};
}

// Each cell converts its own columns, which a few rows repay only if dividing them leaves fewer features.
template <class Real>
bool PrunedEvaluator<Real>::should_divide(const KdTree::Node& node) const {
  if (!node.children) return false;
  const auto features = [&](Index n) { return length(tree_.nodes()[n].varying); };
  const bool leaves_fewer = std::min(features(node.children), features(node.children + 1)) < length(node.varying);
  return rows_in(node).size() > (leaves_fewer ? kLeastCellRows : tuning_.cell_rows);
}

template <class Real>
void PrunedEvaluator<Real>::load_batch(Indices columns, const double* weights) {
  const Index d = tree_.matrix().columns, count = columns.size();
  features_.reserve(count * d);
  points_.resize(count);
  weights_.resize(count);
  std::vector<std::vector<Run>> runs(ceil_div(count, kColumnsPerTask));
  boxes_.resize(std::max(boxes_.size(), runs.size()));
  this->pool_.run_ranges(count, kColumnsPerTask, count * (2 * d + 100.0), [&](Index first, Index last, int) {
    for (Index c = first; c < last; ++c) {
      double* const copy = &features_[c * d];
      const double* const row = this->columns_from_.dense_row(columns[c], copy);
      if (row != copy) std::copy_n(row, d, copy);
      points_[c] = copy;
      weights_[c] = weights[c] / unit_;
    }
    runs[first / kColumnsPerTask] = find_runs(first, last, boxes_[first / kColumnsPerTask]);
  });
  runs_.clear();
  for (const std::vector<Run>& some : runs) append(some, runs_);
}

// A run ends before a column that is out of reach of its first one.
template <class Real>
auto PrunedEvaluator<Real>::find_runs(Index first, Index last, std::vector<double>& boxes) const -> std::vector<Run> {
  const Index d = tree_.matrix().columns;
  std::vector<Run> runs;
  for (Index c = first; c < last; ++c) {
    const double* const point = points_[c];
    const bool joins = c > first && c - runs.back().first < kLongestRun &&
                       tree_.exponent(point, runs.back().low, runs.back().high) < tuning_.pruning_exponent / 2;
    if (!joins) runs.push_back({c, c, 0, point, point});
    runs.back().last = c + 1;
    runs.back().magnitude += std::abs(weights_[c]);
  }
  const auto is_single = [](const Run& run) { return run.last == run.first + 1; };
  boxes.resize(2 * d * (length(runs) - std::count_if(runs.begin(), runs.end(), is_single)));
  double* next = boxes.data();
  for (Run& run : runs) {
    if (is_single(run)) continue;
    double *const low = next, *const high = low + d;
    std::copy_n(points_[run.first], d, low);
    std::copy_n(points_[run.first], d, high);
    for (Index c = run.first + 1; c < run.last; ++c) loops<double>().widen_box(points_[c], d, low, high);
    run.low = low;
    run.high = high;
    next += 2 * d;
  }
  return runs;
}

// `left_out` bounds the sum of the columns that have not reached the node.
template <class Real>
void PrunedEvaluator<Real>::descend_with_runs(Index n, Indices runs, double left_out, int thread) {
  const KdTree::Node& node = tree_.nodes()[n];
  const Index rows = rows_in(node).size();
  if (rows == 0) return;
  ThreadPool& pool = this->pool_;
  std::vector<double> exponents(runs.size());
  pool.run_ranges(runs.size(), 256, runs.size() * (tree_.matrix().columns + 20.0), [&](Index first, Index last, int) {
    for (Index k = first; k < last; ++k) exponents[k] = tree_.exponent(n, runs_[runs[k]].low, runs_[runs[k]].high);
  });
  std::vector<Index> near;
  Index columns = 0;
  for (Index k = 0; k < runs.size(); ++k) {
    const Run& run = runs_[runs[k]];
    if (exponents[k] < cutoff_) {
      near.push_back(runs[k]);
      columns += run.last - run.first;
    } else {
      left_out += run.magnitude * bound_on_value(exponents[k]);
    }
  }
  if (near.empty()) return add_left_out(node, left_out);
  if (rows > kRowsPerTask && node.children) {
    return pool.run(2, 0.5 * rows * columns,
                    [&](Index side, int own) { descend_with_runs(node.children + side, near, left_out, own); });
  }
  Descent& descent = pool.template scratch<Descent>(thread);
  descent.near.clear();
  for (const Index k : near) {
    for (Index c = runs_[k].first; c < runs_[k].last; ++c) descent.near.push_back(c);
  }
  descent.exponents.reserve(length(points_));
  descend_with_columns(n, 0, left_out, descent);
  computed_now_ += std::exchange(descent.computed, 0);
}

// The columns that reach the node are those on the stack from `first` on.
template <class Real>
void PrunedEvaluator<Real>::descend_with_columns(Index n, Index first, double left_out, Descent& descent) {
  const KdTree::Node& node = tree_.nodes()[n];
  if (rows_in(node).empty()) return;
  const Index end = length(descent.near), count = end - first;
  descent.near.resize(end + count);
  const Indices arriving(descent.near.data() + first, count);
  Index* const near = descent.near.data() + end;
  double* const exponents = descent.exponents.data();
  tree_.exponents(n, points_.data(), arriving, false, exponents);
  Index kept = 0;
  for (Index k = 0; k < count; ++k) {
    const bool is_near = exponents[k] < cutoff_;
    left_out += !is_near * std::abs(weights_[arriving[k]]) * bound_on_value(exponents[k]);
    near[kept] = arriving[k];
    kept += is_near;
  }
  descent.near.resize(end + kept);
  if (kept == 0) {
    add_left_out(node, left_out);
  } else if (should_divide(node)) {
    for (const Index child : {node.children, node.children + 1}) descend_with_columns(child, end, left_out, descent);
  } else {
    add_cell(n, {near, kept}, left_out);
    descent.computed += kept * rows_in(node).size();
  }
  descent.near.resize(end);
}

template <class Real>
void PrunedEvaluator<Real>::add_left_out(const KdTree::Node& node, double left_out) {
  if (left_out <= kLeastLeftOut<Real>) return;
  for (const Index r : rows_in(node)) errors_[r] += left_out * unit_;
}

// Inlined, its arrays would take stack at every level of the descent.
template <class Real>
__attribute__((noinline)) void PrunedEvaluator<Real>::add_cell(Index n, Indices near, double left_out) {
  constexpr Index kMaxRows = Cell<Real>::kMaxRows;
  const Indices targets = rows_in(tree_.nodes()[n]);
  const auto rows = [&] { return gather(rows_.data(), targets); };
  const double cutoff = pruning_cutoff<Real>(tuning_);
  double sums[kMaxRows], errors[kMaxRows];
  if (std::is_same_v<Real, float> && is_too_wide_for_f32(tree_, n)) {
    sum_cell(Cell<double>(tree_, n, rows(), cutoff), points_.data(), weights_.data(), near, sums, errors);
  } else {
    if (!cells_[n]) cells_[n].emplace(tree_, n, rows(), cutoff);
    sum_cell(*cells_[n], points_.data(), weights_.data(), near, sums, errors);
  }
  for (Index t = 0; t < targets.size(); ++t) {
    sums_[targets[t]] += sums[t] * unit_;
    errors_[targets[t]] += (errors[t] + left_out) * unit_;
  }
}

template class PrunedEvaluator<float>;
template class PrunedEvaluator<double>;

}  // namespace widemargin
