// A radial kernel between rows in one cell of a k-d tree and points near it. docs/error-bound.md has the bounds.
#pragma once

#include <cstring>

#include "kernel/evaluator.h"
#include "kernel/tree/kd_tree.h"
#include "simd/dispatch.h"

namespace widemargin {

// A power of two that is no less than 2^-t, for t >= 0, even after the rounding of t.
inline double bound_on_value(double t) {
  const std::int64_t bits = (1023 - static_cast<std::int64_t>(std::min(t * (1 - 0x1p-40), 1000.0))) << 52;
  double bound;
  std::memcpy(&bound, &bits, sizeof bound);
  return bound;
}

// The exponent past which values are left out: in float64, those under its rounding of the values near 1.
template <class Real>
double pruning_cutoff(const Tuning& tuning) {
  return std::is_same_v<Real, float> ? tuning.pruning_exponent : std::numeric_limits<double>::digits;
}

// Rows and points are measured from the cell's centre, in the features that vary there. The other features give each
// point a factor that all its values in the cell share.
template <class Real>
class Cell {
 public:
  static constexpr Index kMaxRows = 512;
  // The most points whose terms may be summed in Real. A sum over the rows takes no more: see sum_terms_of.
  static constexpr Index kPointsPerSum = 4 * kTileRows;

  // Packs at most kMaxRows of the node's rows. No point that meets them may have an exponent above `cutoff` for its
  // box.
  Cell(const KdTree& tree, Index node, Indices rows, double cutoff)
      : tree_(tree),
        node_(node),
        varying_(tree.nodes()[node].varying),
        depth_(std::max<Index>(varying_.size(), 1)),
        width_(round_up(rows.size(), kPad)),
        centre_(depth_) {
    // Centring would round the very differences that float64 can take exactly.
    for (Index k = 0; k < varying_.size() && std::is_same_v<Real, float>; ++k) {
      centre_[k] = (tree.low(node)[varying_[k]] + tree.high(node)[varying_[k]]) / 2;
    }
    const Factor& factor = tree.factor();
    const Matrix& X = tree.matrix();
    const double distance = cutoff / factor.rate();
    const double reach = tree.nodes()[node].radius + (factor.is_quadratic() ? std::sqrt(distance) : distance);
    const double norm = factor.norm(RowSize::of(reach * reach, depth_));
    const double terms = std::is_same_v<Real, float> ? depth_ : X.columns;
    error_ = std::pow(Rounding<Real>(factor, Distances::subtracted, norm, terms, kPointsPerSum)(norm, terms).error, 2);

    const Index group = simd_.group;
    panel_.zeros(round_up(width_, group) * depth_);
    std::vector<double> scratch(X.columns);
    for (Index c = 0; c < rows.size(); ++c) {
      constexpr Index kAhead = 8;
      if (c + kAhead < rows.size()) __builtin_prefetch(X.address(rows[c + kAhead], varying_.empty() ? 0 : varying_[0]));
      write(X.dense_row(rows[c], scratch.data()), &panel_[c / group * group * depth_ + c % group], group);
    }
  }

  Index width() const { return width_; }
  // The bound on a weighted sum, from its sum of magnitudes times K and its sum of magnitudes.
  double error(double mass, double total_magnitude) const {
    return sum_error<Real>(error_, mass, total_magnitude, kErrorForm);
  }

  // Calls use(first, measures, factors) for each tile of the chosen points against the rows.
  template <class Use>
  void for_each_tile(const double* const* points, Indices chosen, Use use) const {
    const Factor& factor = tree_.factor();
    alignas(64) Real tile[kTileRows * kMaxRows], features[kTileRows * KdTree::kMostFeatures];
    const Real* lines[kTileRows];
    double factors[kTileRows];
    for (Index first = 0; first < chosen.size(); first += kTileRows) {
      const Indices some = chosen.slice(first, kTileRows);
      const int height = some.size();
      for (int r = 0; r < height; ++r) lines[r] = write(points[some[r]], features + r * depth_, 1);
      std::fill_n(factors, height, 0.0);
      if (varying_.size() < tree_.matrix().columns) tree_.exponents(node_, points, some, true, factors);
      for (int r = 0; r < height; ++r) factors[r] = factors[r] == 0 ? 1 : std::exp2(-factors[r]);
      simd_.measure(factor.measure,
                    {lines, height, 1, panel_.data(), width_, depth_, simd_.group, simd_.group * depth_, tile, width_});
      use(first, Measures<Real>{factor.link<Real>(), tile, width_, height}, factors);
    }
  }

 private:
  static constexpr ErrorForm kErrorForm = radial_error_form<Real>(Distances::subtracted);

  Real* write(const double* point, Real* out, Index stride) const {
    out[0] = 0;
    for (Index k = 0; k < varying_.size(); ++k) out[k * stride] = point[varying_[k]] - centre_[k];
    return out;
  }

  const Loops<Real>& simd_ = loops<Real>();
  const KdTree& tree_;
  const Index node_;
  const Span<std::int32_t> varying_;
  const Index depth_, width_;
  std::vector<double> centre_;
  double error_;
  Buffer<Real> panel_;
};

}  // namespace widemargin
