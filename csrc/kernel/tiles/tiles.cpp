#include "kernel/tiles/tiles.h"

#include <stdexcept>

namespace widemargin {
namespace {

// Leaves room to multiply a kernel value by any coefficient that the solver allows.
constexpr double kLargestKernelValue = 1e200;
constexpr double kF32Range = 1e15;

// A dense matrix is copied to sparse rows if it is this wide, and at most this share of it is not zero. Near that share
// the two forms take about the same time, and narrower rows spend theirs on the link.
constexpr Index kLeastSparseColumns = 128;
constexpr double kSparseShare = 1.0 / 8;
// The chi-squared distance of dense rows costs a division for every feature, so its copy pays up to this share.
constexpr double kSparseShareForChi2 = 1.0 / 3;

// With this share of entries, a dense copy is no larger than the sparse rows.
constexpr double kFullShare = 2.0 / 3;
// The distances of sparse rows come from their norms. Past this exponent that cancels, and each pair of rows is merged
// instead, some thirty times slower. A dense copy then pays from the first of these shares of entries, and is no burden
// from the second, or if it is small.
constexpr double kFarExponent = 128, kLeastFarShare = 1.0 / 32, kFarShare = 1.0 / 6, kSmallCopy = 1 << 22;

// X, or its sparse copy if that is quicker.
std::shared_ptr<const Matrix> quickest_form(const Matrix& X, const Formula& formula, ThreadPool& pool) {
  const Factor* sole = sole_factor(formula);
  if (!X.sparse() && X.columns >= kLeastSparseColumns && !(sole && sole->is_linear())) {
    const bool divides = !every_factor(formula, [](const Factor& f) { return f.measure != Measure::chi2_distance; });
    const auto copy = std::make_shared<SparseCopy>();
    if (copy->assign(X, first_indices(X.rows), (divides ? kSparseShareForChi2 : kSparseShare) * X.entries())) {
      // Sparse rows far from the origin have their distances taken one at a time.
      const RowSize largest = Geometry(*copy, false, pool).largest_size();
      const auto is_near = [&](const Factor& f) {
        return !f.is_radial() || 2 * f.link_norm(largest) <= kExpansionLimit;
      };
      if (every_factor(formula, is_near)) return copy;
    }
  }
  return std::make_shared<Matrix>(X);
}

template <class Real>
std::unique_ptr<Tiles<Real>> tiles_of(std::shared_ptr<const Matrix> X, const Formula& formula,
                                      const Geometry& geometry) {
  return X->sparse() ? sparse_tiles<Real>(X, formula, geometry) : dense_tiles<Real>(*X, formula, geometry);
}

}  // namespace

bool is_quicker_dense(const Matrix& X, const Formula& formula) {
  if (!X.sparse() || every_factor(formula, [](const Factor& factor) { return !factor.is_stationary(); })) return false;
  const double items = 1.0 * X.rows * X.columns;
  if (X.entries() >= kFullShare * items) return true;
  if (X.entries() < (items > kSmallCopy ? kFarShare : kLeastFarShare) * items) return false;
  const double largest = largest_entry(X);
  return !every_factor(formula, [&](const Factor& factor) {
    return !factor.is_stationary() || factor.gamma * factor.norm({largest * largest, largest}) <= kFarExponent;
  });
}

bool is_centred(const Formula& formula, bool may_centre_linear) {
  return (may_centre_linear && is_linear(formula)) ||
         every_factor(formula, [](const Factor& factor) { return factor.is_stationary(); });
}

TilePair::TilePair(const Matrix& given, const Formula& formula, bool may_centre, ThreadPool& pool) {
  const std::shared_ptr<const Matrix> X = quickest_form(given, formula, pool);
  plan = {X->sparse(), Geometry(*X, is_centred(formula, may_centre), pool)};
  make_tiles(X, formula);
}

TilePair::TilePair(const Matrix& X, const Formula& formula, const TilePlan& plan) : plan(plan) {
  if (plan.is_sparse && !X.sparse()) {
    const auto copy = std::make_shared<SparseCopy>();
    copy->assign(X, first_indices(X.rows));
    make_tiles(copy, formula);
  } else {
    make_tiles(std::make_shared<Matrix>(X), formula);
  }
}

void TilePair::make_tiles(std::shared_ptr<const Matrix> X, const Formula& formula) {
  const Geometry& geometry = plan.geometry;
  bool fits_f32 = true;
  double largest = 0;
  for (const Term& term : formula) {
    double product = term.weight;
    // Factors are multiplied before their weight is, so a tiny one could hide an overflow.
    fits_f32 = fits_f32 && term.weight > 1 / kF32Range;
    for (const Factor& factor : term.factors) {
      product *= geometry.largest_value(factor);
      fits_f32 = fits_f32 && geometry.fits_f32(factor) && product < kF32Range;
    }
    largest += product;
  }
  if (!(largest < kLargestKernelValue)) {
    throw std::domain_error(
        "The dual coefficients or intercepts are not finite, because kernel values overflow float64 on this data. "
        "Scale the features, or lower gamma or degree.");
  }
  if (fits_f32 && largest > 1 / kF32Range) f32 = tiles_of<float>(X, formula, geometry);
  f64 = tiles_of<double>(X, formula, geometry);
}

}  // namespace widemargin
