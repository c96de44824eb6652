// Tiles of a weighted sum of products of kernels, combined while each factor's tile is still in L1.
#include <cmath>

#include "kernel/tiles.h"
#include "simd/dispatch.h"

namespace widemargin {
namespace {

template <class Real>
class CombinedTiles final : public Tiles<Real> {
  using Tiles<Real>::X_;
  using Tiles<Real>::traits_;

 public:
  CombinedTiles(Formula formula, std::vector<std::unique_ptr<Tiles<Real>>> parts)
      : Tiles<Real>(parts[0]->matrix()), formula_(std::move(formula)), parts_(std::move(parts)) {
    traits_ = {parts_[0]->traits().panel_width, parts_[0]->traits().strip_rows, 0, 0, false};
    Index narrowest = traits_.panel_width;
    for (const auto& part : parts_) {
      narrowest = std::min(narrowest, part->traits().panel_width);
      traits_.row_bytes += part->traits().row_bytes;
      traits_.cycles += part->traits().cycles;
    }
    // A sparse factor allows only for sums as long as its own panels.
    const Index unforeseen = X_.sparse() ? (traits_.panel_width - narrowest) / simd_.lanes : 0;
    own_error_ = relative_error<Real>(length(parts_) + 1 + Rounding<Real>::growth(unforeseen));
  }

  void load(const Matrix& from, Indices rows, Strip<Real>& strip, Scratch<Real>& scratch) const override {
    strip.count = rows.size();
    strip.parts.resize(parts_.size());
    for (Index p = 0; p < length(parts_); ++p) parts_[p]->load(from, rows, strip.parts[p], scratch);
    for (int r = 0; r < strip.count; ++r) strip.bounds[r] = bound(strip, r);
  }

  void pack(Indices rows, Index total, Panel<Real>& panel, Scratch<Real>& scratch) const override {
    panel.rows = rows;
    panel.width = round_up(rows.size(), kPad);
    panel.parts.resize(parts_.size());
    for (Index p = 0; p < length(parts_); ++p) parts_[p]->pack(rows, total, panel.parts[p], scratch);
    panel.errors.resize(rows.size());
    for (Index first = 0; first < rows.size(); first += traits_.strip_rows) {
      load(X_, rows.slice(first, traits_.strip_rows), scratch.strip, scratch);
      for (int r = 0; r < scratch.strip.count; ++r) panel.errors[first + r] = scratch.strip.bounds[r].error;
    }
  }

  Measures<Real> measure(const Strip<Real>& strip, int first, int count, const Panel<Real>& panel, Index width,
                         Scratch<Real>& scratch) const override {
    const Index size = count * width;
    Real* total = scratch.total.zeros(size);
    Real* product = scratch.term.reserve(size);
    Index p = 0;
    for (const Term& term : formula_) {
      for (Index f = 0; f < length(term.factors); ++f, ++p) {
        const Measures<Real> measures =
            parts_[p]->measure(strip.parts[p], first, count, panel.parts[p], width, scratch);
        // Later factors are linked in place.
        Real* rows[kTileRows];
        for (int r = 0; r < count; ++r) rows[r] = f == 0 ? product + r * width : &scratch.tile[r * measures.stride];
        simd_.apply(measures, width, rows);
        for (int r = 0; r < count && f > 0; ++r) {
          for (Index c = 0; c < width; ++c) product[r * width + c] *= rows[r][c];
        }
      }
      const Real weight = term.weight;
      simd_.combine(&product, &weight, 1, 0, size, total);
    }
    return {{Shape::identity, 1, 0, 0}, total, width, count, nullptr, nullptr};
  }

 private:
  // Squared bounds add over a sum, and follow the product rule over a product.
  RowBound bound(const Strip<Real>& strip, int r) const {
    constexpr double kLeast = kLeastMagnitude<Real> * kLeastMagnitude<Real>;
    double magnitude = kLeast, error = 0;
    Index p = 0;
    for (const Term& term : formula_) {
      double term_magnitude = 1, term_error = 0;
      for (Index f = 0; f < length(term.factors); ++f, ++p) {
        const RowBound& part = strip.parts[p].bounds[r];
        const double part_magnitude = part.magnitude * part.magnitude, part_error = part.error * part.error;
        term_error = term_error * (part_magnitude + part_error) + term_magnitude * part_error;
        term_magnitude = std::max(term_magnitude * part_magnitude, kLeast);
      }
      magnitude += term.weight * term_magnitude;
      error += term.weight * term_error;
    }
    return {std::sqrt(magnitude), std::sqrt(error + own_error_ * (magnitude + error))};
  }

  const Loops<Real>& simd_ = loops<Real>();
  const Formula formula_;
  const std::vector<std::unique_ptr<Tiles<Real>>> parts_;
  double own_error_;  // relative, of combining the factors
};

}  // namespace

template <class Real>
std::unique_ptr<Tiles<Real>> combined_tiles(const Formula& formula, std::vector<std::unique_ptr<Tiles<Real>>> parts) {
  return std::make_unique<CombinedTiles<Real>>(formula, std::move(parts));
}

template std::unique_ptr<Tiles<float>> combined_tiles(const Formula&, std::vector<std::unique_ptr<Tiles<float>>>);
template std::unique_ptr<Tiles<double>> combined_tiles(const Formula&, std::vector<std::unique_ptr<Tiles<double>>>);

}  // namespace widemargin
