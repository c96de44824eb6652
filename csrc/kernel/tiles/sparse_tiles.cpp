// Tiles of CSR rows, at the cost of their entries. A panel is stored by feature: as a dense row of lanes where many of
// its rows have the feature, and as a list otherwise. A row visits only the features that it has.
#include <cmath>

#include "kernel/tiles/combination.h"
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

// A distance is the two norms, less twice this measure of the features that both rows have.
Measure shared_part(Measure measure) {
  if (measure == Measure::squared_distance) return Measure::dot;
  return measure == Measure::l1_distance ? Measure::overlap : measure;
}

// A distance from the differences themselves.
double distance(const SparseRow& a, const SparseRow& b, Measure measure) {
  double sum = 0;
  for (Index i = 0, j = 0; i < a.count || j < b.count;) {
    const bool in_a = j == b.count || (i < a.count && a.columns[i] <= b.columns[j]);
    const bool in_b = i == a.count || (j < b.count && b.columns[j] <= a.columns[i]);
    const double x = in_a ? a.values[i] : 0, z = in_b ? b.values[j] : 0, gap = std::abs(x - z);
    if (measure == Measure::chi2_distance) {
      sum += gap > 0 ? gap * (gap / (x + z)) : 0;
    } else {
      sum += measure == Measure::squared_distance ? gap * gap : gap;
    }
    i += in_a;
    j += in_b;
  }
  return sum;
}

template <class Real>
class SparseTiles final : public Tiles<Real> {
  using Tiles<Real>::X_;
  using Tiles<Real>::traits_;
  using SizeAndBound = typename Tiles<Real>::SizeAndBound;

 public:
  SparseTiles(std::shared_ptr<const Matrix> X, const Formula& formula, const Geometry& geometry)
      : Tiles<Real>(*X),
        owner_(X),
        dots_only_(every_factor(formula, [](const Factor& factor) { return factor.is_quadratic(); })),
        row_entries_(geometry.row_entries),
        factors_(formula) {
    const Index width = row_entries_ * kTableShare >= X_.columns && dots_only_ ? kNarrowPanel : kWidePanel;
    for (const Term& term : formula) {
      for (const Factor& factor : term.factors) {
        factors_.add(factor, shared_part(factor.measure),
                     factor.is_radial() ? factor.expansion_link<Real>() : factor.link<Real>(),
                     {factor, Distances::expanded_if_near, factor.norm(geometry.typical_size()), row_entries_,
                      sum_terms_of(width / simd_.lanes)});
      }
    }
    const double cycles = (row_entries_ * length(factors_.measures()) + factors_.link_cycles()) / simd_.lanes;
    const double row_bytes = row_entries_ * 48 + (factors_.size() - 1) * sizeof(Real);
    traits_ = {width, kStripRows, row_bytes, cycles, error_form<Real>(formula, Distances::expanded_if_near)};
  }

  void load(const Matrix& from, Indices rows, Strip<Real>& strip, Scratch<Real>&) const override {
    strip.count = rows.size();
    Real* const norms = strip.norms.reserve(factors_.size() * kStripRows);
    if (!from.sparse()) strip.copy.assign(from, rows);
    const Matrix& source = from.sparse() ? from : strip.copy;
    for (Index r = 0; r < rows.size(); ++r) {
      const Index i = from.sparse() ? rows[r] : r;
      strip.entries[r] = source.sparse_row(i);
      const SizeAndBound measured = size_and_bound_of(source, i);
      factors_.write_norms(measured.size, norms + r, kStripRows);
      strip.bounds[r] = measured.bound;
    }
  }

  void pack(const Matrix& from, Indices rows, Index total, Panel<Real>& panel, Scratch<Real>& scratch) const override {
    begin_packing(from, rows, total, panel, scratch);
    extend(panel, rows.size());
  }

  void begin_packing(const Matrix& from, Indices rows, Index total, Panel<Real>& panel,
                     Scratch<Real>& scratch) const override {
    panel.rows = rows;
    panel.entered = 0;
    panel.width = round_up(rows.size(), kPad);
    panel.norms.zeros(factors_.size() * panel.width);
    panel.errors.resize(rows.size());
    panel.largest = {};
    panel.entries.resize(rows.size());
    if (!from.sparse()) panel.copy.assign(from, rows);
    const Matrix& source = from.sparse() ? from : panel.copy;
    Index entry_count = 0;
    for (Index lane = 0; lane < rows.size(); ++lane) {
      const Index i = from.sparse() ? rows[lane] : lane;
      panel.entries[lane] = source.sparse_row(i);
      const SizeAndBound measured = size_and_bound_of(source, i);
      factors_.write_norms(measured.size, &panel.norms[lane], panel.width);
      panel.errors[lane] = measured.bound.error;
      panel.largest = {std::max(panel.largest.squared_norm, measured.size.squared_norm),
                       std::max(panel.largest.l1_norm, measured.size.l1_norm)};
      entry_count += panel.entries[lane].count;
    }
    const double dense_share = std::clamp(kDenseBytes / (total * row_entries_ * sizeof(Real)), 2.0, kTableShare);
    panel.excess_bytes = (factors_.size() - 1) * panel.width * sizeof(Real) - 8.0 * entry_count;
    panel.is_table = dots_only_ && row_entries_ * dense_share >= X_.columns;
    const Index dense_rows =
        panel.is_table ? X_.columns : lay_out(panel, entry_count, std::min(dense_share, kDenseShare), scratch);
    panel.values.zeros(dense_rows * panel.width);
    panel.excess_bytes += dense_rows * panel.width * sizeof(Real);
  }

  void extend(Panel<Real>& panel, Index end) const override {
    for (; panel.entered < end; ++panel.entered) {
      const Index lane = panel.entered;
      const SparseRow row = panel.entries[lane];
      for (Index k = 0; k < row.count; ++k) {
        const Real value = row.values[k];
        if (panel.is_table) {
          panel.values[row.columns[k] * panel.width + lane] = value;
          continue;
        }
        ColumnIndex::Place& place = panel.index.insert(row.columns[k]);
        if (place.count == ColumnIndex::kDense) {
          panel.values[place.first * panel.width + lane] = value;
        } else {
          const Index at = place.first + place.count;
          ++place.count;
          panel.lanes[at] = lane;
          panel.listed[at] = value;
        }
      }
    }
  }

  void keep_rows_ready(ThreadPool& pool) override {
    Buffer<SizeAndBound> ready(X_.rows);
    pool.run_ranges(X_.rows, 1024, X_.rows * (row_entries_ + 50), [&](Index first, Index last, int) {
      for (Index i = first; i < last; ++i) ready[i] = size_and_bound_of(X_, i);
    });
    ready_ = std::move(ready);
  }

  Measures<Real> measure(const Strip<Real>& strip, int first, int count, const Panel<Real>& panel, Index width,
                         Scratch<Real>& scratch) const override {
    // Lists are added whole, so a row of the tile has room for every lane that is in.
    const Index stride = std::max(width, round_up(panel.entered, kPad));
    const SparseRow* const rows = strip.entries + first;
    const auto write = [&](Measure measure, Real* out) {
      for (int r = 0; r < count; ++r, out += stride) {
        const SparseRow& row = rows[r];
        if (panel.is_table) {
          simd_.combine_lines(panel.values.data(), panel.width, row.columns, row.values, row.count, width, out);
        } else {
          std::fill_n(out, stride, Real{0});
          add_row(measure, row, panel, width, out, scratch);
        }
      }
    };
    return factors_.measure(
        strip, first, count, panel, width, stride, scratch, write, [&](const Factor& factor, Measures<Real>& m) {
          if (!factor.is_radial()) return;
          const Real norms =
              static_cast<Real>(factor.link_norm(panel.largest)) + *std::max_element(m.row_norms, m.row_norms + count);
          if (!(norms <= kExpansionLimit)) m = to_exponents(factor, m, rows, panel, width, scratch);
        });
  }

 private:
  SizeAndBound size_and_bound_of(const Matrix& from, Index i) const {
    if (&from == &X_ && ready_.data()) return ready_[i];
    const SparseRow row = from.sparse_row(i);
    RowSize size = {dot_(row.values, row.values, row.count), 0};
    if (!dots_only_) {
      for (Index k = 0; k < row.count; ++k) size.l1_norm += std::abs(row.values[k]);
    }
    return {size, factors_.bound(size, row.count)};
  }

  // Gives each feature of the panel's rows a dense row or an empty list. Returns the number of dense rows.
  Index lay_out(Panel<Real>& panel, Index entry_count, double dense_share, Scratch<Real>& scratch) const {
    const Index most = std::min(X_.columns, entry_count);
    panel.index.reset(X_.columns, most);
    ColumnIndex::Place** places = scratch.places.reserve(most + 1);
    Index distinct = 0, dense_rows = 0, listed = 0;
    for (const SparseRow& row : panel.entries) {
      for (Index k = 0; k < row.count; ++k) {
        ColumnIndex::Place& place = panel.index.insert(row.columns[k]);
        places[distinct] = &place;
        distinct += place.count == 0;
        ++place.count;
      }
    }
    for (Index f = 0; f < distinct; ++f) {
      const Index count = places[f]->count;
      const bool is_dense = dots_only_ && count * dense_share >= panel.width;
      *places[f] = {is_dense ? ColumnIndex::kDense : 0, is_dense ? dense_rows : listed};
      dense_rows += is_dense;
      listed += is_dense ? 0 : count;
    }
    panel.lanes.zeros(listed + kPad);
    panel.listed.zeros(listed + kPad);
    panel.excess_bytes += listed * (sizeof(Lane) + sizeof(Real)) + panel.index.bytes();
    return dense_rows;
  }

  // Every feature is looked up before any is added, so that the cache misses overlap.
  void add_row(Measure measure, const SparseRow& row, const Panel<Real>& panel, Index width, Real* out,
               Scratch<Real>& scratch) const {
    const Real** dense_rows = scratch.pointers.reserve(row.count + 1);
    Real* factors = scratch.factors.reserve(row.count + 1);
    List<Real>* lists = scratch.lists.reserve(row.count + 1);
    const Real* const values = panel.values.data();
    const Real* const listed = panel.listed.data();
    const Lane* const lanes = panel.lanes.data();
    Index dense_count = 0, list_count = 0;
    for (Index k = 0; k < row.count; ++k) panel.index.prefetch(row.columns[k]);
    for (Index k = 0; k < row.count; ++k) {
      const ColumnIndex::Place place = panel.index.find(row.columns[k]);
      // A branch here could not be predicted. So the feature is written to both arrays, and only one count advances.
      const Index is_dense = place.count == ColumnIndex::kDense;
      const Index first = place.first & (is_dense - 1);  // 0 if dense, and place.first if not
      const Real value = row.values[k];
      dense_rows[dense_count] = values + (place.first - first) * panel.width;
      factors[dense_count] = value;
      dense_count += is_dense;
      lists[list_count] = {first, static_cast<std::int32_t>(place.count), value};
      __builtin_prefetch(listed + first);
      __builtin_prefetch(lanes + first);
      list_count += place.count > 0;
    }
    simd_.combine(dense_rows, factors, dense_count, 0, width, out);
    simd_.scatter(measure, lists, list_count, lanes, listed, out);
  }

  // Finishes the expansion, and replaces it by the distance itself where it has cancelled and the value matters.
  Measures<Real> to_exponents(const Factor& factor, const Measures<Real>& m, const SparseRow* rows,
                              const Panel<Real>& panel, Index width, Scratch<Real>& scratch) const {
    Real* const exponents = scratch.exponents.reserve(kTileRows * panel.width);
    for (int r = 0; r < m.row_count; ++r) {
      const double doubt = relative_error<Real>(rows[r].count + 11);
      Real* const out = exponents + r * width;
      for (Index lane = 0; lane < width; ++lane) {
        const Real norms = m.column_norms[lane] + m.row_norms[r];
        out[lane] = m.values[r * m.stride + lane] * m.link.scale - norms;
        if (lane < panel.rows.size() && !(norms <= kExpansionLimit) && !(out[lane] + doubt * norms < kFloatExpFloor)) {
          out[lane] = -factor.rate() * distance(rows[r], panel.entries[lane], factor.measure);
        }
      }
    }
    return {{Shape::exponent, 1, 0, 0}, exponents, width, m.row_count, nullptr, nullptr};
  }

  const Loops<Real>& simd_ = loops<Real>();
  const decltype(Loops<double>::dot) dot_ = loops<double>().dot;
  const std::shared_ptr<const Matrix> owner_;  // of the entries, if they are a copy
  const bool dots_only_;                       // other measures are taken from lists alone
  const double row_entries_;
  Combination<Real> factors_;
  Buffer<SizeAndBound> ready_;
};

}  // namespace

template <class Real>
std::unique_ptr<Tiles<Real>> sparse_tiles(std::shared_ptr<const Matrix> X, const Formula& formula,
                                          const Geometry& geometry) {
  return std::make_unique<SparseTiles<Real>>(X, formula, geometry);
}

template std::unique_ptr<Tiles<float>> sparse_tiles(std::shared_ptr<const Matrix>, const Formula&, const Geometry&);
template std::unique_ptr<Tiles<double>> sparse_tiles(std::shared_ptr<const Matrix>, const Formula&, const Geometry&);

}  // namespace widemargin
