// Tiles of dense rows.
#include <cmath>

#include "kernel/tiles/combination.h"
#include "simd/dispatch.h"

namespace widemargin {
namespace {

// A panel should stay in L2 while the rows of a strip pass over it, and a tile in L1.
constexpr Index kPanelBytes = 256 << 10;
constexpr Index kMaxPanelWidth = 512;
// Strips of very long rows are shortened to this.
constexpr Index kStripBytes = 1 << 20;

// What one feature adds to a vector of measures.
double term_cycles(Measure measure) {
  if (measure == Measure::chi2_distance) return 5;  // a division
  return measure == Measure::dot || measure == Measure::expansion ? 0.5 : 0.75;
}

template <class Real>
class DenseTiles final : public Tiles<Real> {
  using Tiles<Real>::X_;
  using Tiles<Real>::traits_;
  using SizeAndBound = typename Tiles<Real>::SizeAndBound;

 public:
  DenseTiles(const Matrix& X, const Formula& formula, const Geometry& geometry)
      : Tiles<Real>(X),
        d_(X.columns),
        centre_(geometry.centre),
        terms_(std::min(d_, kRunDepth) + d_ / kRunDepth),
        factors_(formula) {
    const bool expands = every_factor(formula, [&](const Factor& factor) {
      return !factor.is_radial() ||
             (factor.is_quadratic() && factor.link_norm(geometry.largest_size()) <= kExpansionLimit);
    });
    const Factor* sole = sole_factor(formula);
    const Distances distances = !expands ? Distances::subtracted : sole ? Distances::prescaled : Distances::expanded;
    // Centring would round the very differences that float64 can take exactly.
    if (!expands && std::is_same_v<Real, double>) centre_.assign(d_, 0.0);
    for (const Term& term : formula) {
      for (const Factor& factor : term.factors) {
        const Rounding<Real> rounding(factor, distances, factor.norm(geometry.typical_size()), terms_,
                                      sum_terms_of(kMaxPanelWidth / simd_.lanes));
        if (!factor.is_radial() || !expands) {
          factors_.add(factor, factor.measure, factor.link<Real>(), rounding);
        } else if (sole) {
          factors_.add(factor, Measure::expansion, {Shape::exponent, 1, 0, 0}, rounding);
          scale_ = std::sqrt(2 * factor.rate());
        } else {
          factors_.add(factor, Measure::dot, factor.expansion_link<Real>(), rounding);
        }
      }
    }
    const Index row_bytes = (d_ + factors_.size() - 1) * sizeof(Real), unit = round_up(simd_.group, kPad);
    traits_.panel_width = std::clamp(kPanelBytes / row_bytes / unit * unit, unit, kMaxPanelWidth);
    traits_.strip_rows = std::clamp<Index>(kStripBytes / row_bytes / kTileRows * kTileRows, kTileRows, kStripRows);
    traits_.row_bytes = row_bytes;
    traits_.cycles = factors_.link_cycles() / simd_.lanes;
    for (const Measure measure : factors_.measures()) traits_.cycles += d_ * term_cycles(measure) / simd_.lanes;
    traits_.error_form = error_form<Real>(formula, distances);
  }

  void keep_rows_ready(ThreadPool& pool) override {
    Buffer<Real> features(X_.rows * d_);
    ready_.reserve(X_.rows);
    pool.run_ranges(X_.rows, 512, X_.rows * (d_ + 50.0), [&](Index first, Index last, int) {
      Buffer<double> scratch(d_);
      for (Index i = first; i < last; ++i) ready_[i] = convert(X_, i, scratch.data(), features.data() + i * d_);
    });
    ready_features_ = std::move(features);
  }

  void keep_imported_ready(const Matrix& imported, Index first) override {
    imported_ = &imported;
    imported_features_.resize(imported.rows * d_);
    imported_bounds_.resize(imported.rows);
    Buffer<double> scratch(d_);
    for (Index i = first; i < imported.rows; ++i) {
      imported_bounds_[i] = convert(imported, i, scratch.data(), &imported_features_[i * d_]);
    }
  }

  void load(const Matrix& from, Indices rows, Strip<Real>& strip, Scratch<Real>& scratch) const override {
    strip.count = rows.size();
    Real* const norms = strip.norms.reserve(factors_.size() * kStripRows);
    const bool is_imported = &from == imported_;
    const bool ready = is_imported || (&from == &X_ && ready_features_.data());
    const Real* const ready_features = is_imported ? imported_features_.data() : ready_features_.data();
    const SizeAndBound* const ready_bounds = is_imported ? imported_bounds_.data() : ready_.data();
    if (!ready) {
      strip.storage.reserve(rows.size() * d_);
      scratch.row.reserve(d_);
    }
    for (Index r = 0; r < rows.size(); ++r) {
      const Real* features = ready ? ready_features + rows[r] * d_ : strip.storage.data() + r * d_;
      const SizeAndBound measured =
          ready ? ready_bounds[rows[r]] : convert(from, rows[r], scratch.row.data(), strip.storage.data() + r * d_);
      if (ready) __builtin_prefetch(features);
      strip.features[r] = features;
      factors_.write_norms(measured.size, norms + r, kStripRows);
      strip.bounds[r] = measured.bound;
    }
  }

  void pack(const Matrix& from, Indices rows, Index, Panel<Real>& panel, Scratch<Real>& scratch) const override {
    const Index group = simd_.group, count = rows.size();
    panel.rows = rows;
    panel.width = round_up(count, kPad);
    Real* values = panel.values.reserve(round_up(panel.width, group) * d_);
    std::fill(values + count / group * group * d_, values + round_up(panel.width, group) * d_, Real{0});
    panel.norms.zeros(factors_.size() * panel.width);
    panel.excess_bytes = (factors_.size() - 1) * panel.width * sizeof(Real);
    panel.errors.resize(count);
    Strip<Real>& strip = scratch.strip;
    const Index step = traits_.strip_rows >= kPad ? std::min(kPad, group) : 4;  // divides the group
    for (Index first = 0; first < count; first += step) {
      load(from, rows.slice(first, step), strip, scratch);
      write_lanes(strip.features, strip.count, d_, first, values);
      for (Index f = 0; f < factors_.size(); ++f) {
        std::copy_n(&strip.norms[f * kStripRows], strip.count, &panel.norms[f * panel.width + first]);
      }
      for (int r = 0; r < strip.count; ++r) panel.errors[first + r] = strip.bounds[r].error;
    }
  }

  Measures<Real> measure(const Strip<Real>& strip, int first, int count, const Panel<Real>& panel, Index width,
                         Scratch<Real>& scratch) const override {
    const auto write = [&](Measure measure, Real* out) {
      simd_.measure(measure, {strip.features + first, count, 1, panel.values.data(), width, d_, simd_.group,
                              simd_.group * d_, out, width, &strip.norms[first], panel.norms.data()});
    };
    return factors_.measure(strip, first, count, panel, width, width, scratch, write,
                            [](const Factor&, Measures<Real>&) {});
  }

 private:
  SizeAndBound convert(const Matrix& from, Index i, double* scratch, Real* out) const {
    const RowSize size = RowSize::of(simd_.centre_row(from.dense_row(i, scratch), centre_.data(), scale_, d_, out), d_);
    return {size, factors_.bound(size, terms_)};
  }

  const Loops<Real>& simd_ = loops<Real>();
  const Index d_;
  std::vector<double> centre_;
  const double terms_;
  Combination<Real> factors_;
  double scale_ = 1;
  Buffer<Real> ready_features_;
  Buffer<SizeAndBound> ready_;
  const Matrix* imported_ = nullptr;
  std::vector<Real> imported_features_;
  std::vector<SizeAndBound> imported_bounds_;
};

}  // namespace

template <class Real>
std::unique_ptr<Tiles<Real>> dense_tiles(const Matrix& X, const Formula& formula, const Geometry& geometry) {
  return std::make_unique<DenseTiles<Real>>(X, formula, geometry);
}

template std::unique_ptr<Tiles<float>> dense_tiles(const Matrix&, const Formula&, const Geometry&);
template std::unique_ptr<Tiles<double>> dense_tiles(const Matrix&, const Formula&, const Geometry&);

}  // namespace widemargin
