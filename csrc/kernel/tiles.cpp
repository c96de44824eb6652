#include "kernel/tiles.h"

#include <optional>
#include <stdexcept>

namespace widemargin {
namespace {

// Leaves room to multiply a kernel value by any coefficient that the solver allows.
constexpr double kLargestKernelValue = 1e200;
constexpr double kF32Range = 1e15;

template <class Real>
std::unique_ptr<Tiles<Real>> make_tiles(const Matrix& X, const Formula& formula,
                                        const std::vector<const Geometry*>& geometries) {
  std::vector<std::unique_ptr<Tiles<Real>>> parts;
  for (const Term& term : formula) {
    for (const Factor& factor : term.factors) {
      const Geometry& geometry = *geometries[parts.size()];
      parts.push_back(X.sparse() ? sparse_tiles<Real>(X, factor, geometry) : dense_tiles<Real>(X, factor, geometry));
    }
  }
  return sole_factor(formula) ? std::move(parts[0]) : combined_tiles<Real>(formula, std::move(parts));
}

}  // namespace

TilePair::TilePair(const Matrix& X, const Formula& formula, bool may_centre, ThreadPool& pool) {
  std::optional<Geometry> about[2];  // the origin, and the centre
  std::vector<const Geometry*> geometries;
  bool fits_f32 = true;
  double largest = 0;
  for (const Term& term : formula) {
    double product = term.weight;
    // Factors are multiplied before their weight is, so a tiny one could hide an overflow.
    fits_f32 = fits_f32 && term.weight > 1 / kF32Range;
    for (const Factor& factor : term.factors) {
      const bool centred = factor.is_radial() || (may_centre && sole_factor(formula) && factor.is_linear());
      if (!about[centred]) about[centred].emplace(X, centred, pool);
      geometries.push_back(&*about[centred]);
      product *= about[centred]->largest_value(factor);
      fits_f32 = fits_f32 && about[centred]->fits_f32(factor) && product < kF32Range;
    }
    largest += product;
  }
  if (!(largest < kLargestKernelValue)) {
    throw std::domain_error(
        "The dual coefficients or intercepts are not finite, because kernel values overflow float64 on this data. "
        "Scale the features, or lower gamma or degree.");
  }
  if (fits_f32 && largest > 1 / kF32Range) f32 = make_tiles<float>(X, formula, geometries);
  f64 = make_tiles<double>(X, formula, geometries);
}

}  // namespace widemargin
