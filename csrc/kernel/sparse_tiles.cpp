// Tiles of CSR rows, at the cost of their entries. A panel is stored by feature: as a dense row of lanes where many of
// its rows have the feature, and as a list otherwise. A row visits only the features that it has.
#include <cmath>

#include "kernel/tiles.h"
#include "simd/dispatch.h"

namespace widemargin {
namespace {

// A panel is a table of all the features if rows have at least one in this many of them.
constexpr double kTableShare = 32;
// Otherwise a feature is stored densely if one in this many rows has it: about where vectors overtake scattered sums.
constexpr double kDenseShare = 16;
// Both are lowered, to no less than 2, to keep a set of panels within this size.
constexpr double kDenseBytes = 16 << 20;
// A table should fit in L1. Lists should be wide, to spread the cost of finding them.
constexpr Index kNarrowPanel = 128, kWidePanel = 2048;

// The squared or L1 distance, from the differences themselves.
double distance(const SparseRow& a, const SparseRow& b, bool squared) {
  double sum = 0;
  for (Index i = 0, j = 0; i < a.count || j < b.count;) {
    const bool in_a = j == b.count || (i < a.count && a.columns[i] <= b.columns[j]);
    const bool in_b = i == a.count || (j < b.count && b.columns[j] <= a.columns[i]);
    const double difference = (in_a ? a.values[i] : 0) - (in_b ? b.values[j] : 0);
    sum += squared ? difference * difference : std::abs(difference);
    i += in_a;
    j += in_b;
  }
  return sum;
}

template <class Real>
class SparseTiles final : public Tiles<Real> {
  using Tiles<Real>::X_;
  using Tiles<Real>::traits_;
  using RowFacts = typename Tiles<Real>::RowFacts;

 public:
  SparseTiles(const Matrix& X, const Factor& factor, const Geometry& geometry)
      : Tiles<Real>(X),
        factor_(factor),
        l1_(factor.measure == Measure::l1_distance),
        row_entries_(std::max(1.0, static_cast<double>(X.entries()) / std::max<Index>(X.rows, 1))),
        width_(row_entries_ * kTableShare >= X.columns && !l1_ ? kNarrowPanel : kWidePanel),
        rounding_(factor, Distances::expanded_if_near,
                  l1_ ? std::sqrt(row_entries_ * geometry.mean_squared_norm) : geometry.mean_squared_norm, row_entries_,
                  width_ / simd_.lanes),
        link_(factor.is_radial() ? Link<Real>{Shape::expansion, 1, 0, 0} : factor.link<Real>()),
        scale_(factor.is_radial() ? 2 * factor.rate() : 1) {
    traits_ = {width_, kStripRows, row_entries_ * 48, (row_entries_ + 6) / simd_.lanes, factor.is_radial()};
  }

  void load(const Matrix& from, Indices rows, Strip<Real>& strip, Scratch<Real>&) const override {
    strip.count = rows.size();
    for (Index r = 0; r < rows.size(); ++r) {
      strip.entries[r] = from.sparse_row(rows[r]);
      const RowFacts facts = facts_of(from, rows[r]);
      strip.norms[r] = facts.norm;
      strip.bounds[r] = facts.bound;
    }
  }

  void pack(Indices rows, Index total, Panel<Real>& panel, Scratch<Real>& scratch) const override {
    begin_packing(rows, total, panel, scratch);
    extend(panel, rows.size());
  }

  void begin_packing(Indices rows, Index total, Panel<Real>& panel, Scratch<Real>& scratch) const override {
    panel.rows = rows;
    panel.entered = 0;
    panel.width = round_up(rows.size(), kPad);
    panel.norms.zeros(panel.width);
    panel.errors.resize(rows.size());
    panel.max_norm = 0;
    Index entry_count = 0;
    for (Index lane = 0; lane < rows.size(); ++lane) {
      const RowFacts facts = facts_of(X_, rows[lane]);
      panel.norms[lane] = facts.norm;
      panel.errors[lane] = facts.bound.error;
      panel.max_norm = std::max<double>(panel.max_norm, facts.norm);
      entry_count += X_.sparse_row(rows[lane]).count;
    }
    const double dense_share = std::clamp(kDenseBytes / (total * row_entries_ * sizeof(Real)), 2.0, kTableShare);
    panel.excess_bytes = -8.0 * entry_count;
    panel.is_table = !l1_ && row_entries_ * dense_share >= X_.columns;
    const Index dense_rows =
        panel.is_table ? X_.columns : lay_out(panel, entry_count, std::min(dense_share, kDenseShare), scratch);
    panel.values.zeros(dense_rows * panel.width);
    panel.excess_bytes += dense_rows * panel.width * sizeof(Real);
  }

  void extend(Panel<Real>& panel, Index end) const override {
    for (; panel.entered < end; ++panel.entered) {
      const Index lane = panel.entered;
      const SparseRow row = X_.sparse_row(panel.rows[lane]);
      for (Index k = 0; k < row.count; ++k) {
        const Real value = row.values[k] * scale_;
        if (panel.is_table) {
          panel.values[row.columns[k] * panel.width + lane] = value;
        } else if (ColumnIndex::Place& place = panel.index.insert(row.columns[k]); place.count == ColumnIndex::kDense) {
          panel.values[place.first * panel.width + lane] = value;
        } else {
          const Index at = place.first + place.count++;
          panel.lanes[at] = lane;
          panel.listed[at] = value;
        }
      }
    }
  }

  void keep_rows_ready(ThreadPool& pool) override {
    Buffer<RowFacts> ready(X_.rows);
    pool.run_ranges(X_.rows, 1024, X_.rows * (row_entries_ + 50), [&](Index first, Index last, int) {
      for (Index i = first; i < last; ++i) ready[i] = facts_of(X_, i);
    });
    ready_ = std::move(ready);
  }

  Measures<Real> measure(const Strip<Real>& strip, int first, int count, const Panel<Real>& panel, Index width,
                         Scratch<Real>& scratch) const override {
    // Lists are added whole, so a row of the tile has room for every lane that is in.
    const Index stride = std::max(width, round_up(panel.entered, kPad));
    Real* tile = scratch.tile.reserve(kTileRows * panel.width);
    for (int r = 0; r < count; ++r) {
      const SparseRow& row = strip.entries[first + r];
      Real* out = tile + r * stride;
      if (panel.is_table) {
        simd_.combine_lines(panel.values.data(), panel.width, row.columns, row.values, row.count, width, out);
      } else {
        std::fill_n(out, stride, Real{0});
        add_row(row, panel, width, out, scratch);
      }
    }
    Measures<Real> measures = {link_, tile, stride, count, strip.norms + first, panel.norms.data()};
    const double max_norm = panel.max_norm + *std::max_element(strip.norms + first, strip.norms + first + count);
    if (factor_.is_radial() && !(max_norm <= kExpansionLimit)) {
      for (int r = 0; r < count; ++r) {
        to_exponents(strip.entries[first + r], strip.norms[first + r], panel, width, tile + r * stride);
      }
      measures.link.shape = Shape::decay;
    }
    return measures;
  }

 private:
  RowFacts facts_of(const Matrix& from, Index i) const {
    if (&from == &X_ && ready_.data()) return ready_[i];
    const SparseRow row = from.sparse_row(i);
    const double norm = norm_of(row);
    return {static_cast<Real>(factor_.rate() * norm), rounding_(norm, row.count)};
  }

  double norm_of(const SparseRow& row) const {
    if (!l1_) return dot_(row.values, row.values, row.count);
    double sum = 0;
    for (Index k = 0; k < row.count; ++k) sum += std::abs(row.values[k]);
    return sum;
  }

  // Gives each feature of the panel's rows a dense row or an empty list. Returns the number of dense rows.
  Index lay_out(Panel<Real>& panel, Index entry_count, double dense_share, Scratch<Real>& scratch) const {
    const Index most = std::min(X_.columns, entry_count);
    panel.index.reset(X_.columns, most);
    ColumnIndex::Place** places = scratch.places.reserve(most + 1);
    Index distinct = 0, dense_rows = 0, listed = 0;
    for (const Index i : panel.rows) {
      const SparseRow row = X_.sparse_row(i);
      for (Index k = 0; k < row.count; ++k) {
        ColumnIndex::Place& place = panel.index.insert(row.columns[k]);
        places[distinct] = &place;
        distinct += place.count++ == 0;
      }
    }
    for (Index f = 0; f < distinct; ++f) {
      const Index count = places[f]->count;
      const bool is_dense = !l1_ && count * dense_share >= panel.width;
      *places[f] = {is_dense ? ColumnIndex::kDense : 0, is_dense ? dense_rows : listed};
      is_dense ? ++dense_rows : listed += count;
    }
    panel.lanes.zeros(listed + kPad);
    panel.listed.zeros(listed + kPad);
    panel.excess_bytes += listed * (sizeof(Lane) + sizeof(Real)) + panel.index.bytes();
    return dense_rows;
  }

  // Every feature is looked up before any is added, so that the cache misses overlap.
  void add_row(const SparseRow& row, const Panel<Real>& panel, Index width, Real* out, Scratch<Real>& scratch) const {
    const Real** dense_rows = scratch.pointers.reserve(row.count + 1);
    Real* factors = scratch.factors.reserve(row.count + 1);
    List<Real>* lists = scratch.lists.reserve(row.count + 1);
    const Real* const values = panel.values.data();
    const Real* const listed = panel.listed.data();
    const Lane* const lanes = panel.lanes.data();
    // |x| + |z| - |x - z| is twice the smaller size where the signs agree, and zero where they do not.
    const Real list_scale = l1_ ? scale_ : 1;
    Index dense_count = 0, list_count = 0;
    for (Index k = 0; k < row.count; ++k) panel.index.prefetch(row.columns[k]);
    for (Index k = 0; k < row.count; ++k) {
      const ColumnIndex::Place place = panel.index.find(row.columns[k]);
      const Index is_dense = place.count == ColumnIndex::kDense, first = place.first & (is_dense - 1);
      const Real value = row.values[k];
      dense_rows[dense_count] = values + (place.first - first) * panel.width;
      factors[dense_count] = value;
      dense_count += is_dense;
      lists[list_count] = {first, static_cast<std::int32_t>(place.count), value * list_scale};
      __builtin_prefetch(listed + first);
      __builtin_prefetch(lanes + first);
      list_count += place.count > 0;
    }
    simd_.combine(dense_rows, factors, dense_count, 0, width, out);
    simd_.scatter(l1_, lists, list_count, lanes, listed, out);
  }

  // Finishes the expansion, and replaces it by the distance itself where it has cancelled and the value matters.
  void to_exponents(const SparseRow& row, Real row_norm, const Panel<Real>& panel, Index width, Real* out) const {
    const double doubt = relative_error<Real>(row.count + 8);
    for (Index lane = 0; lane < width; ++lane) {
      const Real norms = panel.norms[lane] + row_norm;
      out[lane] -= norms;
      if (lane < panel.rows.size() && !(norms <= kExpansionLimit) && !(out[lane] + doubt * norms < kFloatExpFloor)) {
        out[lane] = -factor_.rate() * distance(row, X_.sparse_row(panel.rows[lane]), !l1_);
      }
    }
  }

  const Loops<Real>& simd_ = loops<Real>();
  const decltype(Loops<double>::dot) dot_ = loops<double>().dot;
  const Factor factor_;
  const bool l1_;
  const double row_entries_;
  const Index width_;
  const Rounding<Real> rounding_;
  const Link<Real> link_;
  const double scale_;
  Buffer<RowFacts> ready_;
};

}  // namespace

template <class Real>
std::unique_ptr<Tiles<Real>> sparse_tiles(const Matrix& X, const Factor& factor, const Geometry& geometry) {
  return std::make_unique<SparseTiles<Real>>(X, factor, geometry);
}

template std::unique_ptr<Tiles<float>> sparse_tiles(const Matrix&, const Factor&, const Geometry&);
template std::unique_ptr<Tiles<double>> sparse_tiles(const Matrix&, const Factor&, const Geometry&);

}  // namespace widemargin
