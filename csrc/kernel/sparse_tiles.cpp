// Tiles of CSR rows, at the cost of their entries. A panel is stored by feature: as a dense row of lanes where many of
// its rows have the feature, and as a list otherwise. A row visits only the features that it has.
#include <cmath>
#include <cstring>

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
// Lists are copied this many entries at a time, so that most take one step.
constexpr Index kChunk = 8;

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
  using Entry = typename Panel<Real>::Entry;

 public:
  SparseTiles(const Matrix& X, const Factor& factor, const Geometry& geometry)
      : Tiles<Real>(X),
        factor_(factor),
        l1_(factor.family == Family::laplacian),
        row_entries_(std::max(1.0, static_cast<double>(X.entries()) / std::max<Index>(X.rows, 1))),
        width_(row_entries_ * kTableShare >= X.columns && !l1_ ? kNarrowPanel : kWidePanel),
        rounding_(factor, false,
                  l1_ ? std::sqrt(row_entries_ * geometry.mean_squared_norm) : geometry.mean_squared_norm, row_entries_,
                  width_ / simd_.lanes),
        link_(factor.is_radial() ? Link<Real>{Shape::expansion, 1, 0, 0} : dot_link<Real>(factor)),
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

  void pack(Indices rows, Index total, Panel<Real>& panel, Scratch<Real>&) const override {
    panel.rows = rows;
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
    panel.is_table ? pack_table(panel) : pack_indexed(panel, entry_count, std::min(dense_share, kDenseShare));
  }

  void keep_rows_ready(Team& team) override {
    Buffer<RowFacts> ready(X_.rows);
    team.run_ranges(X_.rows, 1024, X_.rows * (row_entries_ + 50), [&](Index first, Index last, int) {
      for (Index i = first; i < last; ++i) ready[i] = facts_of(X_, i);
    });
    ready_ = std::move(ready);
  }

  Measures<Real> measure(const Strip<Real>& strip, int first, int count, const Panel<Real>& panel,
                         Scratch<Real>& scratch) const override {
    Real* tile = panel.is_table ? scratch.tile.reserve(count * panel.width) : scratch.tile.zeros(count * panel.width);
    for (int r = 0; r < count; ++r) {
      const SparseRow& row = strip.entries[first + r];
      Real* out = tile + r * panel.width;
      panel.is_table ? simd_.combine_lines(panel.values.data(), row.columns, row.values, row.count, panel.width, out)
                     : add_row(row, panel, out, scratch);
    }
    Measures<Real> measures = {link_, tile, panel.width, count, strip.norms + first, panel.norms.data()};
    const double max_norm = panel.max_norm + *std::max_element(strip.norms + first, strip.norms + first + count);
    if (factor_.is_radial() && !(max_norm <= kExpansionLimit)) {
      for (int r = 0; r < count; ++r) {
        to_exponents(strip.entries[first + r], strip.norms[first + r], panel, tile + r * panel.width);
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

  void pack_table(Panel<Real>& panel) const {
    Real* table = panel.values.zeros(X_.columns * panel.width);
    panel.excess_bytes += X_.columns * panel.width * sizeof(Real);
    for (Index lane = 0; lane < panel.rows.size(); ++lane) {
      const SparseRow row = X_.sparse_row(panel.rows[lane]);
      for (Index k = 0; k < row.count; ++k) table[row.columns[k] * panel.width + lane] = row.values[k] * scale_;
    }
  }

  void pack_indexed(Panel<Real>& panel, Index entry_count, double dense_share) const {
    const Indices rows = panel.rows;
    panel.index.reset(X_.columns, std::min(X_.columns, entry_count));
    for (const Index i : rows) {
      const SparseRow row = X_.sparse_row(i);
      for (Index k = 0; k < row.count; ++k) ++panel.index.insert(row.columns[k]).count;
    }
    lay_out(panel, dense_share);
    for (Index lane = rows.size() - 1; lane >= 0; --lane) {
      const SparseRow row = X_.sparse_row(rows[lane]);
      for (Index k = 0; k < row.count; ++k) {
        ColumnIndex::Entry& place = panel.index.insert(row.columns[k]);
        const Real value = row.values[k] * scale_;
        if (place.count == ColumnIndex::kDense) {
          panel.values[place.first * panel.width + lane] = value;
        } else {
          panel.entries[--place.first] = {static_cast<std::int32_t>(lane), value};
        }
      }
    }
  }

  // Gives each counted feature its dense row, or the end of its list, from which the list is filled backwards.
  void lay_out(Panel<Real>& panel, double dense_share) const {
    Index dense_rows = 0, listed = 0;
    for (ColumnIndex::Entry& place : panel.index.entries()) {
      if (!l1_ && place.count * dense_share >= panel.width) {
        place.count = ColumnIndex::kDense;
        place.first = dense_rows++;
      } else {
        place.first = listed += place.count;
      }
    }
    panel.values.zeros(dense_rows * panel.width);
    panel.entries.reserve(listed + kChunk);
    panel.excess_bytes += dense_rows * panel.width * sizeof(Real) + listed * sizeof(Entry) +
                          panel.index.entries().size() * sizeof(ColumnIndex::Entry);
  }

  // Lists are short and of all lengths, so a loop over each would mostly wait on branches. They are first looked up,
  // then copied end to end in whole chunks, and only then added.
  void add_row(const SparseRow& row, const Panel<Real>& panel, Real* out, Scratch<Real>& scratch) const {
    const Real** dense_rows = scratch.pointers.reserve(row.count + 1);
    Real* factors = scratch.factors.reserve(row.count + 1);
    typename Panel<Real>::List* lists = scratch.lists.reserve(row.count + 1);
    Index dense_count = 0, list_count = 0;
    for (Index k = 0; k < row.count; ++k) panel.index.prefetch(row.columns[k]);
    for (Index k = 0; k < row.count; ++k) {
      const ColumnIndex::Entry& place = panel.index.find(row.columns[k]);
      const bool is_dense = place.count == ColumnIndex::kDense;
      dense_rows[dense_count] = panel.values.data() + (is_dense ? place.first * panel.width : 0);
      factors[dense_count] = row.values[k];
      dense_count += is_dense;
      lists[list_count] = {panel.entries.data() + place.first * !is_dense, place.count,
                           static_cast<Real>(row.values[k])};
      __builtin_prefetch(lists[list_count].entries);
      list_count += place.count > 0;
    }
    simd_.combine(dense_rows, factors, dense_count, 0, panel.width, out);

    constexpr Index kFlat = 512;
    Entry flat[kFlat + kChunk];
    Real weights[kFlat + kChunk];
    Index size = 0;
    const auto flush = [&] {
      for (Index e = 0; e < size && !l1_; ++e) out[flat[e].lane] += weights[e] * flat[e].value;
      // |x| + |z| - |x - z| is twice the smaller size where the signs agree, and zero where they do not.
      for (Index e = 0; e < size && l1_; ++e) {
        const Real agreeing = std::copysign(Real{1}, weights[e]) * flat[e].value;
        out[flat[e].lane] += std::clamp<Real>(agreeing, 0, std::abs(weights[e]) * scale_);
      }
      size = 0;
    };
    for (Index l = 0; l < list_count; ++l) {
      const auto [entries, count, weight] = lists[l];
      for (Index at = 0; at < count; at += kChunk) {
        std::memcpy(flat + size, entries + at, kChunk * sizeof(Entry));
        std::fill_n(weights + size, kChunk, weight);
        size += std::min(kChunk, count - at);
        if (size >= kFlat) flush();
      }
    }
    flush();
  }

  // Finishes the expansion, and replaces it by the distance itself where it has cancelled and the value matters.
  void to_exponents(const SparseRow& row, Real row_norm, const Panel<Real>& panel, Real* out) const {
    const double doubt = (row.count + 8) * kRoundoff<Real>;
    for (Index lane = 0; lane < panel.width; ++lane) {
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
