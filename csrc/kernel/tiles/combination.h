// From measures to the values of a formula. All its factors read the same strips and panels, so they take the memory of
// one. A measure that several need is taken once, and the values are combined while the tile is still in L1.
#pragma once

#include <cmath>

#include "kernel/tiles/tiles.h"
#include "simd/dispatch.h"

namespace widemargin {

template <class Real>
class Combination {
 public:
  explicit Combination(const Formula& formula) : formula_(formula), is_sole_(sole_factor(formula)) {}

  // Says how the formula's next factor is computed.
  void add(const Factor& factor, Measure measure, const Link<Real>& link, const Rounding<Real>& rounding) {
    const Index tile = std::find(measures_.begin(), measures_.end(), measure) - measures_.begin();
    if (tile == length(measures_)) measures_.push_back(measure);
    parts_.push_back({factor, tile, link, rounding});
  }

  Index size() const { return length(parts_); }
  const std::vector<Measure>& measures() const { return measures_; }
  // The rough cost of a vector of values, once its measures are known.
  double link_cycles() const { return is_sole_ ? 6 : 8 * size(); }

  void write_norms(const RowSize& row, Real* out, Index stride) const {
    for (Index f = 0; f < size(); ++f) out[f * stride] = parts_[f].factor.link_norm(row);
  }

  // Squared bounds add over a sum, and follow the product rule over a product.
  RowBound bound(const RowSize& row, double terms) const {
    const auto of_factor = [&](Index f) { return parts_[f].rounding(parts_[f].factor.norm(row), terms); };
    if (is_sole_) return of_factor(0);
    constexpr double kLeast = kLeastMagnitude<Real> * kLeastMagnitude<Real>;
    double magnitude = kLeast, error = 0;
    Index f = 0;
    for (const Term& term : formula_) {
      double term_magnitude = 1, term_error = 0;
      for (const Index end = f + length(term.factors); f < end; ++f) {
        const RowBound part = of_factor(f);
        const double part_magnitude = part.magnitude * part.magnitude, part_error = part.error * part.error;
        term_error = term_error * (part_magnitude + part_error) + term_magnitude * part_error;
        term_magnitude = std::max(term_magnitude * part_magnitude, kLeast);
      }
      magnitude += term.weight * term_magnitude;
      error += term.weight * term_error;
    }
    return {std::sqrt(magnitude), std::sqrt(error + relative_error<Real>(size() + 1) * (magnitude + error))};
  }

  // Tiles::measure. write(measure, out) fills a tile whose rows are `stride` apart, and correct(factor, its measures)
  // may replace those before they are linked.
  template <class Write, class Correct>
  Measures<Real> measure(const Strip<Real>& strip, int first, int count, const Panel<Real>& panel, Index width,
                         Index stride, Scratch<Real>& scratch, Write write, Correct correct) const {
    const Index room = kTileRows * panel.width;
    Real* const tiles = scratch.tile.reserve(length(measures_) * room);
    for (Index t = 0; t < length(measures_); ++t) write(measures_[t], tiles + t * room);
    const auto of_factor = [&](Index f) {
      const Part& part = parts_[f];
      Measures<Real> measures = {part.link,
                                 tiles + part.tile * room,
                                 stride,
                                 count,
                                 &strip.norms[f * kStripRows + first],
                                 &panel.norms[f * panel.width]};
      correct(part.factor, measures);
      return measures;
    };
    if (is_sole_) return of_factor(0);

    const Loops<Real>& simd = loops<Real>();
    const Index size = count * width;
    Real* const total = scratch.combined.reserve(3 * room);
    Real* const product = total + size;
    Real* const next = product + size;
    std::fill_n(total, size, Real{0});
    Index f = 0;
    for (const Term& term : formula_) {
      for (Index k = 0; k < length(term.factors); ++k) {
        Real* rows[kTileRows];
        for (int r = 0; r < count; ++r) rows[r] = (k == 0 ? product : next) + r * width;
        simd.apply(of_factor(f), width, rows);
        ++f;
        if (k == 0) continue;
        for (Index c = 0; c < size; ++c) product[c] *= next[c];
      }
      const Real weight = term.weight;
      simd.combine(&product, &weight, 1, 0, size, total);
    }
    return {{Shape::identity, 1, 0, 0}, total, width, count, nullptr, nullptr};
  }

 private:
  struct Part {
    Factor factor;
    Index tile;  // the place of its measure among `measures_`
    Link<Real> link;
    Rounding<Real> rounding;
  };

  const Formula formula_;
  const bool is_sole_;
  std::vector<Measure> measures_;
  std::vector<Part> parts_;
};

}  // namespace widemargin
