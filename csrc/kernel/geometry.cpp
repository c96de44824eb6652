#include "kernel/geometry.h"

#include <cmath>

#include "common/buffer.h"
#include "simd/dispatch.h"

namespace widemargin {

std::vector<double> sample_mean(const Matrix& X) {
  constexpr Index kSample = 512;  // any centre is valid; a larger sample only brings it a little nearer the middle
  const Index count = std::min(X.rows, kSample);
  std::vector<double> mean(X.columns), scratch(X.columns);
  for (Index s = 0; s < count; ++s) {
    const double* row = X.dense_row(s * X.rows / count, scratch.data());
    for (Index k = 0; k < X.columns; ++k) mean[k] += row[k] * (1.0 / count);
  }
  return mean;
}

Geometry::Geometry(const Matrix& X, bool centred, ThreadPool& pool)
    : row_entries(std::max(1.0, static_cast<double>(X.entries()) / std::max<Index>(X.rows, 1))) {
  if (!X.sparse()) centre = centred ? sample_mean(X) : std::vector<double>(X.columns);
  const Loops<double>& simd = loops<double>();
  constexpr Index kStep = 512;
  std::vector<double> sums(ceil_div(X.rows, kStep)), maxima(sums.size()), minima(sums.size());
  pool.run_ranges(X.rows, kStep, X.entries() + 20.0 * X.rows, [&](Index first, Index last, int) {
    Buffer<double> scratch(length(centre));
    double sum = 0, maximum = 0, minimum = kInfinity;
    for (Index i = first; i < last; ++i) {
      double norm;
      if (X.sparse()) {
        const SparseRow row = X.sparse_row(i);
        norm = simd.dot(row.values, row.values, row.count);
      } else {
        norm = simd.centre_row(X.dense_row(i, scratch.data()), centre.data(), 1, X.columns, scratch.data());
      }
      sum += norm;
      maximum = std::max(maximum, norm);
      if (norm > 0) minimum = std::min(minimum, norm);
    }
    sums[first / kStep] = sum;
    maxima[first / kStep] = maximum;
    minima[first / kStep] = minimum;
  });
  for (Index t = 0; t < length(sums); ++t) {
    mean_squared_norm += sums[t] / X.rows;
    max_squared_norm = std::max(max_squared_norm, maxima[t]);
    min_squared_norm = std::min(min_squared_norm, minima[t]);
  }
}

double Geometry::largest_value(const Factor& factor) const {
  if (factor.is_radial()) return 1;
  if (factor.shape == Shape::identity || std::isinf(max_squared_norm)) return factor.norm(largest_size());
  if (factor.shape != Shape::power) return 1;
  return std::pow(factor.gamma * max_squared_norm + std::abs(factor.coef0), factor.degree);
}

bool Geometry::fits_f32(const Factor& factor) const {
  // Leaves room to square a value and to sum many.
  const auto moderate = [](double x) { return x > 1e-15 && x < 1e15; };
  return moderate(max_squared_norm) && moderate(largest_value(factor)) &&
         (factor.is_linear() || moderate(factor.gamma)) && (!factor.is_normalised() || moderate(min_squared_norm));
}

}  // namespace widemargin
