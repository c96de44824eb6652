#include "kernel/tiles/symmetric_evaluator.h"

#include <utility>

#include "simd/dispatch.h"

namespace widemargin {
namespace {

// Fewer shared rows than this do not repay the second set of sums.
constexpr Index kLeastShared = 96;
// Each task has its own sums for the columns. Their number must not follow the threads, since it affects rounding.
constexpr Index kMaxTasks = 64;

}  // namespace

void SymmetricEvaluator::add(const Product& product) {
  const Indices rows = product.rows, columns = product.columns;
  // The share of the values that can be used both ways is at most this ratio.
  const Index fewer = std::min(rows.size(), columns.size()), more = std::max(rows.size(), columns.size());
  if (fewer < kLeastShared || fewer < least_share_ * more) {
    TiledEvaluator::add(product);
    return;
  }
  place_of_row_.resize(tiles_.matrix().rows, -1);
  for (Index r = 0; r < rows.size(); ++r) place_of_row_[rows[r]] = r;
  std::vector<Index> places, other_columns;  // places among `rows`, the shared ones first
  std::vector<double> shared_weights, other_weights;
  for (Index c = 0; c < columns.size(); ++c) {
    const Index place = std::exchange(place_of_row_[columns[c]], -1);
    if (place >= 0) {
      places.push_back(place);
      shared_weights.push_back(product.weights[c]);
    } else {
      other_columns.push_back(columns[c]);
      other_weights.push_back(product.weights[c]);
    }
  }
  const Index shared = length(places);
  for (const Index row : rows) {
    if (const Index place = std::exchange(place_of_row_[row], -1); place >= 0) places.push_back(place);
  }
  if (shared < kLeastShared || 1.0 * shared * shared < least_share_ * rows.size() * columns.size()) {
    TiledEvaluator::add(product);
    return;
  }
  pool_.monitor().note("symmetric_product");

  members_ = gather(rows.begin(), places);
  members_.insert(members_.end(), other_columns.begin(), other_columns.end());
  weights_ = std::move(shared_weights);
  weights_.resize(rows.size());
  weights_.insert(weights_.end(), other_weights.begin(), other_weights.end());
  for (std::vector<double>* items : {&factors_, &magnitudes_, &sums_, &masses_}) items->assign(members_.size(), 0.0);
  const Index batch = batch_size(tiles_.traits().panel_width);
  for (Index start = 0; start < shared; start += batch) add_batch(start, std::min(batch, shared - start));

  double total_magnitude = 0, shared_magnitude = 0;
  for (Index m = 0; m < length(members_); ++m) {
    total_magnitude += magnitudes_[m];
    if (m < shared) shared_magnitude = total_magnitude;
  }
  std::vector<double> bounds(rows.size());
  for (Index m = 0; m < rows.size(); ++m) {
    const double magnitude = m < shared ? total_magnitude : shared_magnitude;
    bounds[m] = sum_error<double>(factors_[m], masses_[m], magnitude, error_form());
  }
  TiledEvaluator::add({Indices(members_).slice(shared, rows.size() - shared), other_columns, other_weights.data(),
                       sums_.data() + shared, bounds.data() + shared});
  for (Index m = 0; m < rows.size(); ++m) {
    product.sums[places[m]] += sums_[m];
    product.errors[places[m]] += bounds[m];
  }
}

// Packs `count` members from `start` on as columns. Each is evaluated against itself and all later members.
void SymmetricEvaluator::add_batch(Index start, Index count) {
  const TileTraits& traits = tiles_.traits();
  const Index width = traits.panel_width, padded = round_up(count, kPad);
  batch_.panels.resize(std::max(length(batch_.panels), ceil_div(count, width)));
  // The first loop does each panel's own triangle, so the second starts after one panel. Tasks keep separate sums.
  const Index top = start + std::min(width, count), height = length(members_) - top;
  const Index step = round_up(ceil_div(height, kMaxTasks) + 1, traits.strip_rows), tasks = ceil_div(height, step);
  double* const lines = lines_.reserve((2 * tasks + 4) * padded);
  std::fill_n(lines, 4 * padded, 0.0);
  const auto sums_of = [=](Index line, Index left) {
    double* const sums = lines + (2 * line + 2) * padded + left;
    return WeightedSums<double>{lines + left, lines + padded + left, sums, sums + padded};
  };

  const double own_cycles = count * (traits.row_bytes + traits.cycles * std::min(width, count));
  pool_.run_ranges(count, width, own_cycles, [&](Index left, Index right, int thread) {
    Panel<double>& panel = batch_.panels[left / width];
    Scratch<double>& scratch = scratch_of(thread);
    tiles_.begin_packing(columns_from_, Indices(members_).slice(start + left, right - left), count, panel, scratch);
    const WeightedSums<double> columns = sums_of(0, left);
    for (Index at = left; at < right; at += kTileRows) {
      // Lanes past this tile still have zero weight. The tile's own members get their sums as rows, so the sums that
      // they get as columns would count twice, and are cleared.
      const Index begin = at - left, end = std::min(begin + kTileRows, right - left);
      load(start + at, end - begin, scratch);
      tiles_.extend(panel, end);
      for (Index c = left + begin; c < left + end; ++c) {
        lines[c] = weights_[start + c];
        lines[padded + c] = magnitudes_[start + c];
      }
      add_strip(start + at, panel, round_up(end, kPad), columns, scratch);
      std::fill(columns.sums + begin, columns.sums + round_up(end, kPad), 0.0);
      std::fill(columns.masses + begin, columns.masses + round_up(end, kPad), 0.0);
    }
  });
  pool_.run_ranges(height, step, 2 * traits.cycles * height * count, [&](Index begin, Index end, int thread) {
    const Index line = 1 + begin / step;
    std::fill_n(sums_of(line, 0).sums, 2 * padded, 0.0);
    for (Index at = top + begin, size; at < top + end; at += size) {
      // No strip straddles two panels, since a member is evaluated only against the panels before its own.
      const Index reach = at < start + count ? (at - start) / width * width : count;
      const Index edge = at < start + count ? start + std::min(reach + width, count) : length(members_);
      size = std::min({traits.strip_rows, top + end - at, edge - at});
      load(at, size, scratch_of(thread));
      for (Index left = 0; left < reach; left += width) {
        const Panel<double>& panel = batch_.panels[left / width];
        add_strip(at, panel, panel.width, sums_of(line, left), scratch_of(thread));
      }
    }
  });
  for (Index line = 0; line <= tasks; ++line) {
    const WeightedSums<double> columns = sums_of(line, 0);
    for (Index c = 0; c < count; ++c) {
      sums_[start + c] += columns.sums[c];
      masses_[start + c] += columns.masses[c];
    }
  }
  computed += count * (count + 1) / 2 + count * (length(members_) - start - count);
}

// Puts `count` members from `at` on into the scratch's strip.
void SymmetricEvaluator::load(Index at, Index count, Scratch<double>& scratch) {
  tiles_.load(columns_from_, Indices(members_).slice(at, count), scratch.strip, scratch);
  for (Index r = 0; r < count; ++r) {
    factors_[at + r] = scratch.strip.bounds[r].error;
    magnitudes_[at + r] = std::abs(weights_[at + r]) * factors_[at + r];
  }
}

// The strip that was loaded from `at`, against the panel's first `width` lanes.
void SymmetricEvaluator::add_strip(Index at, const Panel<double>& panel, Index width,
                                   const WeightedSums<double>& columns, Scratch<double>& scratch) {
  tiles_.for_each_tile(scratch.strip, panel, width, scratch, [&](int first, const Measures<double>& tile) {
    const Index m = at + first;
    loops<double>().apply_both_ways(tile, width, {&weights_[m], &magnitudes_[m], &sums_[m], &masses_[m]}, columns);
  });
}

}  // namespace widemargin
