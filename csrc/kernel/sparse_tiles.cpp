// Tiles of CSR rows, at the cost of their entries. A panel is stored by feature: as a dense row of lanes where many of
// its rows have the feature, and as a list otherwise. A row visits only the features that it has.
#include <cmath>

#include "kernel/tiles.h"
#include "simd/dispatch.h"

namespace widemargin {
namespace {

// A feature is stored densely if one in this many rows has it: about where vectors overtake scattered additions.
constexpr double kDenseShare = 32;
// That share is lowered, to no less than 2, to keep a set of panels within this size.
constexpr double kDenseBytes = 16 << 20;
// Mostly dense panels should fit in L1. Lists should be wide, to spread the cost of finding them.
constexpr Index kNarrowPanel = 256, kWidePanel = 2048;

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
  using Entry = typename Panel<Real>::Entry;

 public:
  SparseTiles(const Matrix& X, const Factor& factor, const Geometry& geometry)
      : Tiles<Real>(X),
        factor_(factor),
        l1_(factor.family == Family::laplacian),
        row_entries_(std::max(1.0, static_cast<double>(X.entries()) / std::max<Index>(X.rows, 1))),
        width_(row_entries_ * kDenseShare >= X.columns ? kNarrowPanel : kWidePanel),
        rounding_(factor, false, l1_ ? std::sqrt(row_entries_ * geometry.mean_squared_norm) : geometry.mean_squared_norm,
                  row_entries_, width_ / simd_.lanes),
        link_(factor.is_radial() ? Link<Real>{Shape::expansion, 1, 0, 0} : dot_link<Real>(factor)),
        scale_(factor.is_radial() ? 2 * factor.rate() : 1) {
    traits_ = {width_, kStripRows, row_entries_ * 48, (row_entries_ + 6) / simd_.lanes, factor.is_radial()};
  }

  void load(const Matrix& from, Indices rows, Strip<Real>& strip, Scratch<Real>&) const override {
    strip.count = rows.size();
    for (Index r = 0; r < rows.size(); ++r) {
      strip.entries[r] = from.sparse_row(rows[r]);
      const double norm = norm_of(strip.entries[r]);
      strip.norms[r] = factor_.rate() * norm;
      strip.bounds[r] = rounding_(norm, strip.entries[r].count);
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
      const SparseRow row = X_.sparse_row(rows[lane]);
      const double norm = norm_of(row);
      panel.norms[lane] = factor_.rate() * norm;
      panel.errors[lane] = rounding_(norm, row.count).error;
      panel.max_norm = std::max<double>(panel.max_norm, panel.norms[lane]);
      entry_count += row.count;
    }
    panel.index.reset(X_.columns, std::min(X_.columns, entry_count));
    for (const Index i : rows) {
      const SparseRow row = X_.sparse_row(i);
      for (Index k = 0; k < row.count; ++k) ++panel.index.insert(row.columns[k]).count;
    }
    lay_out(panel, std::clamp(kDenseBytes / (total * row_entries_ * sizeof(Real)), 2.0, kDenseShare));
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

  Measures<Real> measure(const Strip<Real>& strip, int first, int count, const Panel<Real>& panel,
                         Scratch<Real>& scratch) const override {
    Real* tile = scratch.tile.zeros(count * panel.width);
    for (int r = 0; r < count; ++r) add_row(strip.entries[first + r], panel, tile + r * panel.width, scratch);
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
  double norm_of(const SparseRow& row) const {
    if (!l1_) return dot_(row.values, row.values, row.count);
    double sum = 0;
    for (Index k = 0; k < row.count; ++k) sum += std::abs(row.values[k]);
    return sum;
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
    panel.entries.reserve(listed);
  }

  void add_row(const SparseRow& row, const Panel<Real>& panel, Real* out, Scratch<Real>& scratch) const {
    const Real** dense_rows = scratch.pointers.reserve(row.count);
    Real* factors = scratch.factors.reserve(row.count);
    Index dense_count = 0;
    if (width_ == kWidePanel) {
      for (Index k = 0; k < row.count; ++k) panel.index.prefetch(row.columns[k]);
    }
    for (Index k = 0; k < row.count; ++k) {
      const ColumnIndex::Entry& place = panel.index.find(row.columns[k]);
      const Real value = row.values[k];
      if (place.count == ColumnIndex::kDense) {
        dense_rows[dense_count] = panel.values.data() + place.first * panel.width;
        factors[dense_count++] = value;
        continue;
      }
      const Span<Entry> list(panel.entries.data() + place.first, place.count);
      if (l1_) {
        // |x| + |z| - |x - z| is twice the smaller size where the signs agree, and zero where they do not.
        const Real size = std::abs(row.values[k]) * scale_, sign = std::copysign(Real{1}, value);
        for (const Entry& entry : list) out[entry.lane] += std::clamp<Real>(sign * entry.value, 0, size);
      } else {
        for (const Entry& entry : list) out[entry.lane] += value * entry.value;
      }
    }
    if (dense_count > 0) simd_.combine(dense_rows, factors, dense_count, 0, panel.width, out);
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
};

}  // namespace

template <class Real>
std::unique_ptr<Tiles<Real>> sparse_tiles(const Matrix& X, const Factor& factor, const Geometry& geometry) {
  return std::make_unique<SparseTiles<Real>>(X, factor, geometry);
}

template std::unique_ptr<Tiles<float>> sparse_tiles(const Matrix&, const Factor&, const Geometry&);
template std::unique_ptr<Tiles<double>> sparse_tiles(const Matrix&, const Factor&, const Geometry&);

}  // namespace widemargin
