#include "kernel/gram.h"

#include <utility>

#include "simd/dispatch.h"

namespace widemargin {
namespace {

constexpr double kReadCycles = 0.6;  // one cached value, from memory
// Cached rows are summed in Real this many at a time, which the bound of rounding.h allows for.
constexpr Index kRowsPerSum = 128;
constexpr Index kTargetsPerTask = 1024;

}  // namespace

template <class Real>
Gram<Real>::Gram(Values<Real>& values, Indices row_of, const CachePlan& plan, ThreadPool& pool)
    : values_(values), row_of_(row_of), plan_(plan), pool_(pool) {
  row_span_ = *std::max_element(row_of.begin(), row_of.end()) + 1;
  std::vector<bool> seen(row_span_);
  for (const Index row : row_of) {
    shares_rows_ = shares_rows_ || seen[row];
    seen[row] = true;
  }
  if (plan.bytes > 0) {
    cache_.emplace(row_of.size(), plan.bytes, *plan.arena);
    position_of_row_.assign(row_span_, -1);
    ever_cached_.resize(row_of.size());
  }
}

template <class Real>
typename Gram<Real>::Targets Gram<Real>::targets_of(Indices variables) {
  if (!shares_rows_) return {gather(row_of_.begin(), variables), {}};
  // Ascending rows, so that a subset of the variables gives a subsequence of the rows.
  std::vector<Index> place_of_row(row_span_, -1);
  for (const Index v : variables) place_of_row[row_of_[v]] = 0;
  Targets targets;
  for (Index row = 0; row < row_span_; ++row) {
    if (place_of_row[row] < 0) continue;
    place_of_row[row] = length(targets.rows);
    targets.rows.push_back(row);
  }
  for (const Index v : variables) targets.place.push_back(place_of_row[row_of_[v]]);
  return targets;
}

template <class Real>
template <class Product>
void Gram<Real>::subtract_with(const Targets& targets, const Change& change, double* r, double* errors,
                               Product product) {
  if (change.variables.empty() || targets.rows.empty()) return;
  std::vector<double> weights(change.amounts);
  for (double& weight : weights) weight = -weight;
  if (targets.place.empty()) return product(weights.data(), r, errors);
  std::vector<double> sums(targets.rows.size()), sum_errors(targets.rows.size());
  product(weights.data(), sums.data(), sum_errors.data());
  for (Index t = 0; t < length(targets.place); ++t) {
    r[t] += sums[targets.place[t]];
    errors[t] += sum_errors[targets.place[t]];
  }
}

template <class Real>
void Gram<Real>::subtract(Indices variables, const Change& change, double* r, double* errors, bool literally) {
  const Targets targets = targets_of(variables);
  subtract_with(targets, change, r, errors, [&](const double* weights, double* sums, double* sum_errors) {
    const std::vector<Index> columns = gather(row_of_.begin(), change.variables);
    if (literally) return values_.literal_product(targets.rows, columns, weights, sums, sum_errors);
    values_.product(targets.rows, columns, weights, sums, sum_errors);
  });
}

template <class Real>
void Gram<Real>::update(const Change& change, double* r, double* errors) {
  subtract_with(focus_, change, r, errors, [&](const double* weights, double* sums, double* sum_errors) {
    if (cache_) return cached_product(change, weights, sums, sum_errors);
    values_.product(focus_.rows, gather(row_of_.begin(), change.variables), weights, sums, sum_errors);
  });
}

template <class Real>
void Gram<Real>::block(Indices variables, Real* out, Index stride) {
  const std::vector<Index> rows = gather(row_of_.begin(), variables);
  std::vector<Index> cached, missing;
  for (Index i = 0; i < variables.size(); ++i) (cache_ && cache_->peek(variables[i]) ? cached : missing).push_back(i);

  // The block is symmetric, so cached rows give everything but the corner among the missing ones.
  std::vector<Real*> lines;
  for (const Index i : missing) lines.push_back(out + i * stride);
  const std::vector<Index> missing_rows = gather(rows.data(), missing);
  if (!missing.empty()) values_.square(missing_rows, lines.data(), nullptr);
  if (cached.empty()) return;

  const std::vector<Index> positions = gather(position_of_row_.data(), rows);
  const Gather pick(positions);
  pool_.run_ranges(length(missing), 16, 2.0 * length(missing) * length(missing), [&](Index first, Index last, int) {
    for (Index m = first; m < last; ++m) {
      for (Index k = length(missing) - 1; k >= 0; --k) lines[m][missing[k]] = lines[m][k];
    }
  });
  // A few cached rows at a time, which go into the missing rows' columns while they are near at hand.
  pool_.run_ranges(length(rows), 2 * kPad, 4.0 * length(cached) * length(rows), [&](Index first, Index last, int) {
    const auto begin = std::lower_bound(cached.begin(), cached.end(), first);
    const auto end = std::lower_bound(begin, cached.end(), last);
    for (auto j = begin; j != end; ++j) pick(cache_->peek(variables[*j]), out + *j * stride);
    for (Index m = 0; m < length(missing); ++m) {
      for (auto j = begin; j != end; ++j) lines[m][*j] = out[*j * stride + missing[m]];
    }
  });
  hits_ += length(rows) * length(rows) - length(missing) * length(missing);
}

template <class Real>
const Real* Gram<Real>::whole_block() {
  const Index n = row_of_.size(), side = round_up(n, kPad);
  if constexpr (std::is_same_v<Real, float>) {
    if (stored_classes_.empty() || length(focus_.rows) != n || !cache_->has_room_for(side)) return nullptr;
    if (!is_whole_) {
      cache_->reset(n);
      std::vector<Real*> lines(n);
      for (Index v = 0; v < n; ++v) {
        lines[v] = cache_->admit(v);
        std::fill(lines[v] + n, lines[v] + side, Real{0});
      }
      std::fill(lines[0] + n * side, lines[0] + side * side, Real{0});
      const Index stored = plan_.store->fill_square(stored_classes_, values_, lines.data());
      values_.computed += stored;
      is_whole_ = true;
    }
    return cache_->peek(0);
  }
  return nullptr;
}

template <class Real>
void Gram<Real>::focus(Indices targets) {
  const Targets last = std::exchange(focus_, targets_of(targets));
  if (!cache_ || focus_.rows == last.rows) return;
  const std::vector<Index> positions = gather(position_of_row_.data(), focus_.rows);
  for (const Index row : last.rows) position_of_row_[row] = -1;
  for (Index t = 0; t < length(focus_.rows); ++t) position_of_row_[focus_.rows[t]] = t;
  columns_ = {};
  is_whole_ = false;
  stored_classes_ = plan_.store ? plan_.store->classes_in(focus_.rows) : std::vector<Index>();
  spent_on_length_ = 0;
  if (positions[0] >= 0 && std::is_sorted(positions.begin(), positions.end())) {
    cache_->narrow(positions, [&](Index v) { return position_of_row_[row_of_[v]] >= 0; }, pool_);
    errors_ = gather(errors_.data(), positions);
    return;
  }
  errors_.clear();
  lay_out_cache();
  // Sparse panels can take several times the size of their rows, and the cache pays for that.
  double excess_bytes = 0;
  for (const Panel<Real>& panel : columns_.panels) excess_bytes += panel.excess_bytes;
  cache_->reset(length(focus_.rows), excess_bytes);
}

template <class Real>
bool Gram<Real>::should_narrow(Index kept, double moving) const {
  // Only a row of at most half the length frees a slot.
  const Index size = focus_.place.empty() ? length(focus_.rows) : length(focus_.place);
  return 2 * kept <= size && spent_on_length_ >= plan_.cycles * size * moving;
}

template <class Real>
void Gram<Real>::lay_out_cache() {
  if constexpr (std::is_same_v<Real, float>) {
    if (!stored_classes_.empty()) {
      if (errors_.empty()) errors_ = plan_.store->errors(stored_classes_, values_);
      return;
    }
  }
  if (!columns_.rows.empty()) return;
  values_.pack(focus_.rows, columns_);
  errors_ = columns_.errors;
}

template <class Real>
void Gram<Real>::fill_rows(Indices rows, Real* const* out) {
  if (rows.empty()) return;
  lay_out_cache();
  if constexpr (std::is_same_v<Real, float>) {
    if (!stored_classes_.empty()) {
      const Index stored = plan_.store->fill(rows, stored_classes_, values_, out);
      values_.computed += stored;
      return;
    }
  }
  values_.fill(rows, columns_, out);
}

template <class Real>
void Gram<Real>::cached_product(const Change& change, const double* weights, double* sums, double* errors) {
  const Index size = length(focus_.rows);
  std::vector<Index> held, absent;
  for (Index c = 0; c < length(change.variables); ++c) (cache_->use(change.variables[c]) ? held : absent).push_back(c);
  hits_ += length(held) * size;
  spent_on_length_ += kReadCycles * length(held) * size;

  // No row of this change evicts another. Those that find no room are computed and not kept.
  std::vector<Index> new_rows, passing_rows;
  std::vector<Real*> slots;
  std::vector<double> passing_weights;
  for (const Index c : absent) {
    const Index v = change.variables[c];
    if (ever_cached_[v]) spent_on_length_ += plan_.cycles * size;
    ever_cached_[v] = true;
    if (length(held) < cache_->capacity()) {
      held.push_back(c);
      new_rows.push_back(row_of_[v]);
      slots.push_back(cache_->admit(v));
    } else {
      passing_rows.push_back(row_of_[v]);
      passing_weights.push_back(weights[c]);
    }
  }
  fill_rows(new_rows, slots.data());
  values_.product(focus_.rows, passing_rows, passing_weights.data(), sums, errors);
  if (held.empty()) return;

  std::vector<const Real*> rows;
  scaled_.reset({weights, length(change.variables)}, length(held));
  for (const Index c : held) {
    scaled_.set(length(rows), weights[c], errors_[position_of_row_[row_of_[change.variables[c]]]]);
    rows.push_back(cache_->peek(change.variables[c]));
  }
  const Loops<Real>& simd = loops<Real>();
  const bool relative = values_.has_relative_errors();
  pool_.run_ranges(size, kTargetsPerTask, kReadCycles * size * length(rows), [&](Index first, Index last, int) {
    alignas(64) Real part[kTargetsPerTask], masses[kTargetsPerTask] = {};
    const Index padded = round_up(last - first, kPad);
    for (Index k = 0; k < length(rows); k += kRowsPerSum) {
      std::fill_n(part, padded, Real{0});
      simd.combine_with_mass(&rows[k], &scaled_.weights[k], &scaled_.magnitudes[k],
                             std::min(kRowsPerSum, length(rows) - k), first, padded, part, masses);
      for (Index t = first; t < last; ++t) sums[t] += part[t - first] * scaled_.unit;
    }
    for (Index t = first; t < last; ++t) errors[t] += scaled_.error(errors_[t], masses[t - first], relative);
  });
}

template class Gram<float>;
template class Gram<double>;

}  // namespace widemargin
