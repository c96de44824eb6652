#include "kernel/caches/kernel_cache.h"

#include "simd/dispatch.h"

namespace widemargin {
namespace {

// Cached rows are summed in Real this many at a time, which the bound of rounding.h allows for.
constexpr Index kRowsPerSum = 64;
constexpr Index kTargetsPerTask = 512;

}  // namespace

template <class Real>
KernelCache<Real>::KernelCache(Evaluator<Real>& evaluator, Indices rows, double bytes, Buffer<char>& arena,
                               ClassStore* store, ThreadPool& pool)
    : evaluator_(evaluator),
      store_(store),
      pool_(pool),
      cache_(rows.size(), bytes, arena),
      key_of_row_(*std::max_element(rows.begin(), rows.end()) + 1),
      position_of_row_(key_of_row_.size(), -1),
      row_of_key_(rows.begin(), rows.end()),
      was_cached_(rows.size()) {
  for (Index key = 0; key < rows.size(); ++key) key_of_row_[rows[key]] = key;
}

template <class Real>
void KernelCache<Real>::set_active(Indices rows) {
  if (std::equal(rows.begin(), rows.end(), active_.begin(), active_.end())) return;
  std::vector<Index> positions(rows.size());
  for (Index t = 0; t < rows.size(); ++t) positions[t] = position_of_row_[rows[t]];
  for (const Index row : active_) position_of_row_[row] = -1;
  active_.assign(rows.begin(), rows.end());
  for (Index t = 0; t < rows.size(); ++t) position_of_row_[rows[t]] = t;
  packed_ = {};
  stored_classes_ = store_ ? store_->classes_in(rows) : std::vector<Index>();
  values_read_ = values_recomputed_ = 0;
  const bool is_subsequence = !rows.empty() && positions[0] >= 0 && std::is_sorted(positions.begin(), positions.end());
  if (is_subsequence && !errors_.empty()) {
    cache_.narrow(positions, [&](Index key) { return position_of_row_[row_of_key_[key]] >= 0; }, pool_);
    errors_ = gather(errors_.data(), positions);
  } else {
    cache_.clear();
    errors_.clear();
  }
}

// The block is symmetric, so cached rows give everything but the corner among the missing ones.
template <class Real>
void KernelCache<Real>::block(Indices rows, Evaluator<Real>& evaluator, Real* const* out) const {
  const Index q = rows.size();
  std::vector<const Real*> cached_rows(q);
  for (Index i = 0; i < q; ++i) cached_rows[i] = cache_.peek(key_of_row_[rows[i]]);
  const std::vector<Index> cached = indices_where(q, [&](Index i) { return cached_rows[i] != nullptr; });
  const std::vector<Index> missing = indices_where(q, [&](Index i) { return cached_rows[i] == nullptr; });
  const Index corner = length(missing);
  const std::vector<Real*> lines = gather(out, missing);
  if (corner > 0) evaluator.square(gather(rows.begin(), missing), lines.data(), nullptr);
  if (cached.empty()) return;

  // The corner lies at the start of the missing rows' lines. Value k moves to place missing[k] >= k, so going backwards
  // overwrites nothing that has yet to move.
  pool_.run_ranges(corner, kPad, 2.0 * corner * corner, [&](Index first, Index last, int) {
    for (Index m = first; m < last; ++m) {
      for (Index k = corner - 1; k >= 0; --k) lines[m][missing[k]] = lines[m][k];
    }
  });
  std::vector<Index> positions(q);
  for (Index i = 0; i < q; ++i) positions[i] = position_of_row_[rows[i]];
  const Gather pick(positions);
  // A few cached rows at a time, which go into the missing rows' columns while they are in the nearest cache.
  pool_.run_ranges(length(cached), 2 * kPad, 4.0 * length(cached) * q, [&](Index first, Index last, int) {
    const Indices some = Indices(cached).slice(first, last - first);
    for (const Index j : some) pick(cached_rows[j], out[j]);
    for (const Index i : missing) {
      Real* const line = out[i];
      for (const Index j : some) line[j] = out[j][i];
    }
  });
  hits_ += q * q - corner * corner;
}

template <class Real>
void KernelCache<Real>::pack_active() {
  if constexpr (std::is_same_v<Real, float>) {
    if (!stored_classes_.empty()) {
      if (errors_.empty()) errors_ = store_->errors(stored_classes_, evaluator_);
      return;
    }
  }
  if (!packed_.rows.empty()) return;
  evaluator_.pack(active_, packed_);
  errors_ = packed_.errors;
}

template <class Real>
void KernelCache<Real>::fill_rows(Indices rows, Real* const* out) {
  if (rows.empty()) return;
  pack_active();
  if constexpr (std::is_same_v<Real, float>) {
    if (!stored_classes_.empty()) {
      const Index stored = store_->fill(rows, stored_classes_, evaluator_, out, pool_);
      evaluator_.computed += stored;
      return;
    }
  }
  evaluator_.fill(rows, packed_, out);
}

template <class Real>
void KernelCache<Real>::lay_out() {
  if (!errors_.empty()) return;
  pack_active();
  // Sparse panels can take several times the size of their rows, and the cache pays for that.
  double excess_bytes = 0;
  for (const Panel<Real>& panel : packed_.panels) excess_bytes += panel.excess_bytes;
  cache_.reset(length(active_), excess_bytes);
}

template <class Real>
bool KernelCache<Real>::has_room_for_all() {
  lay_out();
  return cache_.capacity() >= length(active_);
}

template <class Real>
bool KernelCache<Real>::has_all() const {
  return std::all_of(active_.begin(), active_.end(), [&](Index row) { return cache_.peek(key_of_row_[row]); });
}

// Room for a row, with its padding cleared.
template <class Real>
Real* KernelCache<Real>::admit(Index row) {
  Real* const slot = cache_.admit(key_of_row_[row]);
  std::fill(slot + length(active_), slot + round_up(length(active_), kPad), Real{0});
  return slot;
}

template <class Real>
const Real* KernelCache<Real>::row_at(Index position) {
  const Index row = active_[position];
  if (const Real* const cached = cache_.peek(key_of_row_[row])) return cached;
  Real* const slot = admit(row);
  fill_rows({&row, 1}, &slot);
  return slot;
}

// Each value is computed once for both its rows, which is worth writing the few cached rows again.
template <class Real>
void KernelCache<Real>::fill_all() {
  std::vector<Real*> lines;
  for (const Index row : active_) {
    Real* const cached = cache_.peek(key_of_row_[row]);
    lines.push_back(cached ? cached : admit(row));
  }
  if constexpr (std::is_same_v<Real, float>) {
    if (!stored_classes_.empty()) {
      const Index stored = store_->fill_square(stored_classes_, evaluator_, lines.data(), pool_);
      evaluator_.computed += stored;
      return;
    }
  }
  evaluator_.square(active_, lines.data(), nullptr);
}

template <class Real>
void KernelCache<Real>::diagonal(Real* out) const {
  evaluator_.diagonal(active_, out);
}

template <class Real>
void KernelCache<Real>::add(const Product& product) {
  if (product.columns.empty()) return;
  const Index size = length(active_);
  lay_out();
  std::vector<Index> cached, absent;  // places among the columns
  for (Index c = 0; c < product.columns.size(); ++c) {
    std::vector<Index>& list = cache_.use(key_of_row_[product.columns[c]]) ? cached : absent;
    list.push_back(c);
  }
  pool_.monitor().note("row_cache", length(cached));
  hits_ += length(cached) * size;
  values_read_ += length(cached) * size;

  // No row of this product evicts another. Those that find no room are computed and not kept.
  std::vector<Index> new_rows, unkept_rows;
  std::vector<Real*> slots;
  std::vector<double> unkept_weights;
  for (const Index c : absent) {
    const Index row = product.columns[c], key = key_of_row_[row];
    if (cache_.peek(key)) {  // the row has two variables
      cached.push_back(c);
      continue;
    }
    if (was_cached_[key]) values_recomputed_ += size;
    was_cached_[key] = true;
    if (length(cached) < cache_.capacity()) {
      cached.push_back(c);
      new_rows.push_back(row);
      slots.push_back(admit(row));
    } else {
      unkept_rows.push_back(row);
      unkept_weights.push_back(product.weights[c]);
    }
  }
  fill_rows(new_rows, slots.data());
  evaluator_.add({active_, unkept_rows, unkept_weights.data(), product.sums, product.errors});
  if (!cached.empty()) add_cached(product, cached);
}

// Adds the terms of the product's columns at these places.
template <class Real>
void KernelCache<Real>::add_cached(const Product& product, Indices cached) {
  std::vector<const Real*> rows;
  scaled_.reset({product.weights, product.columns.size()}, cached.size());
  for (const Index c : cached) {
    const Index row = product.columns[c];
    scaled_.total_magnitude += scaled_.set(length(rows), {product.weights + c, 1}, &errors_[position_of_row_[row]]);
    rows.push_back(cache_.peek(key_of_row_[row]));
  }
  const Loops<Real>& simd = loops<Real>();
  const ErrorForm form = evaluator_.error_form();
  const Index size = length(active_);
  pool_.run_ranges(size, kTargetsPerTask, kCachedValueCycles * size * length(rows), [&](Index first, Index last, int) {
    alignas(64) Real part[kTargetsPerTask], masses[kTargetsPerTask] = {};
    const Index padded = round_up(last - first, kPad);
    for (Index k = 0; k < length(rows); k += kRowsPerSum) {
      std::fill_n(part, padded, Real{0});
      simd.combine_with_mass(&rows[k], &scaled_.weights[k], &scaled_.magnitudes[k],
                             std::min(kRowsPerSum, length(rows) - k), first, padded, part, masses);
      for (Index t = first; t < last; ++t) product.sums[t] += part[t - first] * scaled_.unit;
    }
    for (Index t = first; t < last; ++t) product.errors[t] += scaled_.error(errors_[t], masses[t - first], form);
  });
}

template class KernelCache<float>;
template class KernelCache<double>;

}  // namespace widemargin
