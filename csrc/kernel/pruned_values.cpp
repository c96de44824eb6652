#include "kernel/pruned_values.h"

#include <utility>

namespace widemargin {
namespace {

// A batch of columns should stay in L2. They are sorted, so most cells reject a whole batch.
constexpr Index kBatchBytes = 1 << 20;
// A branch has at most 1 / kBranches of the rows, and is divided further, down to 1 / kMostBranches, while that leaves
// fewer features. Their number must not follow the threads, since it affects the bound.
constexpr Index kBranches = 64, kMostBranches = 256;
constexpr Index kLeastCellRows = 2 * kPad;
// Every row's bound gets this share of the largest weight for each batch, so that the farthest cells need no visit.
template <class Real>
constexpr double kLeastLeftOut = std::is_same_v<Real, float> ? 0x1p-32 : 0x1p-56;
// Columns that are summed in Real, which the bound of rounding.h allows for.
constexpr Index kColumnsPerSum = 5 * kTileRows;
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
  for (Index start = 0; start < chosen.size(); start += kColumnsPerSum) {
    const Indices some = chosen.slice(start, kColumnsPerSum);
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
void PrunedValues<Real>::Sorted::assign(const KdTree& tree, Indices rows) {
  starts.assign(tree.nodes()[0].last_leaf + 2, 0);
  for (const Index row : rows) ++starts[tree.leaf_of(row) + 2];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  places.resize(rows.size());
  for (Index r = 0; r < rows.size(); ++r) places[starts[tree.leaf_of(rows[r]) + 1]++] = r;
}

template <class Real>
void PrunedValues<Real>::product(Indices rows, Indices columns, const double* weights, double* sums, double* errors) {
  product(rows, tree_.matrix(), columns, weights, sums, errors);
}

template <class Real>
void PrunedValues<Real>::product(Indices rows, const Matrix& from, Indices columns, const double* weights, double* sums,
                                 double* errors) {
  if (rows.empty() || columns.empty()) return;
  const bool is_own = &from == &tree_.matrix();
  if (!std::equal(rows.begin(), rows.end(), rows_.begin(), rows_.end())) set_rows(rows);
  sums_ = sums, errors_ = errors;
  if (is_own) {
    sources_.assign(tree_, columns);
  } else {
    sources_.places = first_indices(columns.size());
  }
  unit_ = unit_of({weights, columns.size()});
  double total = 0;
  for (Index c = 0; c < columns.size(); ++c) total += std::abs(weights[c]);
  const double finest = pruning_cutoff<Real>(tuning_), coarsest = pruning_cutoff<float>(tuning_);
  cutoff_ = this->allowance > 0 ? std::clamp(std::log2(total / this->allowance) + 1, coarsest, finest) : finest;

  const Index most = kBatchBytes / (8 * tree_.matrix().columns + 64);
  const Index batch = ceil_div(columns.size(), ceil_div(columns.size(), most));
  for (Index start = 0; start < columns.size(); start += batch) {
    const Index count = std::min(batch, columns.size() - start);
    load_batch(from, columns, weights, start, count);
    runs_.clear(), routes_.clear();
    is_own ? find_runs(start, count) : find_routes(0, {first_indices(count), 0});
    this->pool_.run(length(branches_), (tree_.cycles() * length(points_) + 1) * rows.size(),
                    [&](Index branch, int thread) { sum_branch(branch, work_[thread]); });
  }
  const double least = kLeastLeftOut<Real> * unit_ * ceil_div(columns.size(), batch);
  this->pool_.run_ranges(rows.size(), 1 << 14, rows.size(), [=](Index first, Index last, int) {
    for (Index r = first; r < last; ++r) errors[r] += least;
  });
  for (Work& work : work_) this->computed += std::exchange(work.computed, 0);
  // Float64 seldom meets the same rows again, and its cells are the larger.
  if (std::is_same_v<Real, double>) rows_.clear(), cells_.clear();
}

template <class Real>
void PrunedValues<Real>::set_rows(Indices rows) {
  rows_.assign(rows.begin(), rows.end());
  targets_.assign(tree_, rows);
  branches_.clear();
  find_branches(0, rows.size());
  gaps_.assign(branches_.size() * branches_.size(), -1);
  cells_.clear();
  cells_.resize(tree_.nodes().size());
}

template <class Real>
void PrunedValues<Real>::find_branches(Index n, Index all) {
  const KdTree::Node& node = tree_.nodes()[n];
  if (!should_divide(node) || targets_.in(node).size() * (narrows(node) ? kMostBranches : kBranches) <= all) {
    return branches_.push_back(n);
  }
  for (const Index child : {node.children, node.children + 1}) find_branches(child, all);
}

template <class Real>
bool PrunedValues<Real>::narrows(const KdTree::Node& node) const {
  const auto depth = [&](Index n) { return length(tree_.nodes()[n].varying); };
  return std::min(depth(node.children), depth(node.children + 1)) < length(node.varying);
}

// Each cell takes in its own columns, which a few rows repay only if dividing them leaves fewer features.
template <class Real>
bool PrunedValues<Real>::should_divide(const KdTree::Node& node) const {
  return node.children && targets_.in(node).size() > (narrows(node) ? kLeastCellRows : tuning_.cell_rows);
}

template <class Real>
void PrunedValues<Real>::load_batch(const Matrix& from, Indices columns, const double* weights, Index start,
                                    Index count) {
  const Index d = tree_.matrix().columns;
  features_.reserve(count * d);
  points_.resize(count), weights_.resize(count);
  this->pool_.run_ranges(count, 128, count * (d + 100.0), [&](Index first, Index last, int) {
    for (Index c = first; c < last; ++c) {
      const Index place = sources_.places[start + c];
      double* const copy = &features_[c * d];
      const double* const row = from.dense_row(columns[place], copy);
      if (row != copy) std::copy_n(row, d, copy);
      points_[c] = copy;
      weights_[c] = weights[place] / unit_;
    }
  });
}

template <class Real>
void PrunedValues<Real>::find_runs(Index start, Index count) {
  for (Index b = 0; b < length(branches_); ++b) {
    const KdTree::Node& node = tree_.nodes()[branches_[b]];
    Run run = {b, std::max<Index>(sources_.first(node) - start, 0), std::min(sources_.last(node) - start, count), 0};
    for (Index c = run.first; c < run.last; ++c) run.magnitude += std::abs(weights_[c]);
    if (run.first < run.last) runs_.push_back(run);
  }
}

// It meets the branches in the order in which `find_branches` did.
template <class Real>
void PrunedValues<Real>::find_routes(Index n, Route route) {
  if (n == branches_[routes_.size()]) return routes_.push_back(std::move(route));
  route.near.resize(sift(n, route.near, route.near.data(), route.left_out, work_[0]));
  find_routes(tree_.nodes()[n].children, route);
  find_routes(tree_.nodes()[n].children + 1, std::move(route));
}

// Lists those of the arriving columns that are near the node, and returns their number. The others are left out.
template <class Real>
Index PrunedValues<Real>::sift(Index n, Indices arriving, Index* near, double& left_out, Work& work) {
  double* const exponents = work.exponents.reserve(length(points_));
  tree_.exponents(n, points_.data(), arriving, false, exponents);
  Index kept = 0;
  double bound = left_out;
  for (Index k = 0; k < arriving.size(); ++k) {
    const bool is_near = exponents[k] < cutoff_;
    bound += !is_near * std::abs(weights_[arriving[k]]) * bound_on_value(exponents[k]);
    near[kept] = arriving[k];
    kept += is_near;
  }
  left_out = bound;
  return kept;
}

template <class Real>
void PrunedValues<Real>::sum_branch(Index branch, Work& work) {
  double left_out = 0;
  work.near.clear();
  if (!routes_.empty()) work.near = routes_[branch].near, left_out = routes_[branch].left_out;
  for (const Run& run : runs_) {
    double& gap = gaps_[branch * length(branches_) + run.branch];
    if (gap < 0) gap = tree_.exponent_between(branches_[branch], branches_[run.branch]);
    if (gap >= cutoff_) left_out += run.magnitude * bound_on_value(gap);
    for (Index c = run.first; c < run.last && gap < cutoff_; ++c) work.near.push_back(c);
  }
  descend(branches_[branch], 0, left_out, work);
}

// The columns that reach the node are those on the stack from `first` on. `left_out` bounds the others' sum.
template <class Real>
void PrunedValues<Real>::descend(Index n, Index first, double left_out, Work& work) {
  const KdTree::Node& node = tree_.nodes()[n];
  if (targets_.in(node).empty()) return;
  const Index end = length(work.near), count = end - first;
  work.near.resize(end + count);
  Index* const near = work.near.data() + end;
  const Index kept = sift(n, {work.near.data() + first, count}, near, left_out, work);
  work.near.resize(end + kept);
  if (kept == 0) {
    for (const Index t : left_out > kLeastLeftOut<Real> ? targets_.in(node) : Indices()) errors_[t] += left_out * unit_;
  } else if (should_divide(node)) {
    for (const Index child : {node.children, node.children + 1}) descend(child, end, left_out, work);
  } else {
    meet(n, {near, kept}, left_out);
    work.computed += kept * targets_.in(node).size();
  }
  work.near.resize(end);
}

// Inlined, its arrays would take stack at every level of the descent.
template <class Real>
__attribute__((noinline)) void PrunedValues<Real>::meet(Index n, Indices near, double left_out) {
  constexpr Index kMaxRows = Cell<Real>::kMaxRows;
  const Indices targets = targets_.in(tree_.nodes()[n]);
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

template class PrunedValues<float>;
template class PrunedValues<double>;

}  // namespace widemargin
