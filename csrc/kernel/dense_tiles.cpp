// Tiles of dense rows.
#include <cmath>

#include "kernel/tiles.h"
#include "simd/dispatch.h"

namespace widemargin {
namespace {

// A panel should stay in L2 while the rows of a strip pass over it, and a tile in L1.
constexpr Index kPanelBytes = 256 << 10;
constexpr Index kMaxPanelWidth = 512;
// Strips of very long rows are shortened to this.
constexpr Index kStripBytes = 1 << 20;

template <class Real>
class DenseTiles final : public Tiles<Real> {
  using Tiles<Real>::X_;
  using Tiles<Real>::traits_;
  using RowFacts = typename Tiles<Real>::RowFacts;

 public:
  DenseTiles(const Matrix& X, const Factor& factor, const Geometry& geometry)
      : Tiles<Real>(X),
        factor_(factor),
        d_(X.columns),
        differences_(factor.measure == Measure::l1_distance ||
                     (factor.is_radial() && !(factor.rate() * geometry.max_squared_norm <= kExpansionLimit))),
        centre_(geometry.centre),
        terms_(std::min(d_, kRunDepth) + d_ / kRunDepth),
        rounding_(factor, differences_ ? Distances::subtracted : Distances::expanded,
                  norm_for_bound(geometry.mean_squared_norm), terms_, kMaxPanelWidth / simd_.lanes) {
    if (differences_) {
      // Centring would round the very differences that float64 can take exactly.
      if (std::is_same_v<Real, double>) centre_.assign(d_, 0.0);
    } else if (factor.is_radial()) {
      measure_ = Measure::expansion;
      link_ = {Shape::exponent, 1, 0, 0};
      scale_ = std::sqrt(2 * factor.rate());
    }
    const Index row_bytes = d_ * sizeof(Real), unit = round_up(simd_.group, kPad);
    traits_.panel_width = std::clamp(kPanelBytes / row_bytes / unit * unit, unit, kMaxPanelWidth);
    traits_.strip_rows = std::clamp<Index>(kStripBytes / row_bytes / kTileRows * kTileRows, kTileRows, kStripRows);
    traits_.row_bytes = row_bytes;
    traits_.cycles = (d_ * (differences_ ? 0.75 : 0.5) + 6) / simd_.lanes;
    traits_.relative = factor.is_radial();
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

  void load(const Matrix& from, Indices rows, Strip<Real>& strip, Scratch<Real>& scratch) const override {
    strip.count = rows.size();
    const bool ready = &from == &X_ && ready_features_.data();
    if (!ready) {
      strip.storage.reserve(rows.size() * d_);
      scratch.row.reserve(d_);
    }
    for (Index r = 0; r < rows.size(); ++r) {
      Real* features = ready ? ready_features_.data() + rows[r] * d_ : strip.storage.data() + r * d_;
      const RowFacts facts = ready ? ready_[rows[r]] : convert(from, rows[r], scratch.row.data(), features);
      if (ready) __builtin_prefetch(features);
      strip.features[r] = features;
      strip.norms[r] = facts.norm;
      strip.bounds[r] = facts.bound;
    }
  }

  void pack(Indices rows, Index, Panel<Real>& panel, Scratch<Real>& scratch) const override {
    const Index group = simd_.group, count = rows.size();
    panel.rows = rows;
    panel.width = round_up(count, kPad);
    Real* values = panel.values.reserve(round_up(panel.width, group) * d_);
    std::fill(values + count / group * group * d_, values + round_up(panel.width, group) * d_, Real{0});
    panel.norms.zeros(panel.width);
    panel.errors.resize(count);
    Strip<Real>& strip = scratch.strip;
    const Index step = traits_.strip_rows >= kPad ? std::min(kPad, group) : 4;  // divides the group
    for (Index first = 0; first < count; first += step) {
      load(X_, rows.slice(first, step), strip, scratch);
      Real* lanes = values + first / group * group * d_ + first % group;
      for (Index k = 0; k < d_; k += kPad) {
        Real* lines[kPad];
        for (Index l = 0; l < std::min(kPad, d_ - k); ++l) lines[l] = lanes + (k + l) * group;
        simd_.transpose(strip.features, k, strip.count, std::min(kPad, d_ - k), lines, 0);
      }
      for (int r = 0; r < strip.count; ++r) {
        panel.norms[first + r] = strip.norms[r];
        panel.errors[first + r] = strip.bounds[r].error;
      }
    }
  }

  Measures<Real> measure(const Strip<Real>& strip, int first, int count, const Panel<Real>& panel, Index width,
                         Scratch<Real>& scratch) const override {
    Real* out = scratch.tile.reserve(kTileRows * panel.width);
    simd_.measure(measure_, {strip.features + first, count, 1, panel.values.data(), width, d_, simd_.group,
                             simd_.group * d_, out, width, strip.norms + first, panel.norms.data()});
    return {link_, out, width, count, nullptr, nullptr};
  }

 private:
  double norm_for_bound(double squared_norm) const {
    return factor_.measure == Measure::l1_distance ? std::sqrt(d_ * squared_norm) : squared_norm;
  }

  RowFacts convert(const Matrix& from, Index i, double* scratch, Real* out) const {
    const double squared_norm = simd_.centre_row(from.dense_row(i, scratch), centre_.data(), scale_, d_, out);
    return {static_cast<Real>(factor_.rate() * squared_norm), rounding_(norm_for_bound(squared_norm), terms_)};
  }

  const Loops<Real>& simd_ = loops<Real>();
  const Factor factor_;
  const Index d_;
  const bool differences_;
  std::vector<double> centre_;
  const double terms_;
  const Rounding<Real> rounding_;
  Measure measure_ = factor_.measure;
  Link<Real> link_ = factor_.link<Real>();
  double scale_ = 1;
  Buffer<Real> ready_features_;
  Buffer<RowFacts> ready_;
};

}  // namespace

template <class Real>
std::unique_ptr<Tiles<Real>> dense_tiles(const Matrix& X, const Factor& factor, const Geometry& geometry) {
  return std::make_unique<DenseTiles<Real>>(X, factor, geometry);
}

template std::unique_ptr<Tiles<float>> dense_tiles(const Matrix&, const Factor&, const Geometry&);
template std::unique_ptr<Tiles<double>> dense_tiles(const Matrix&, const Factor&, const Geometry&);

}  // namespace widemargin
