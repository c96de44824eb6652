#include "kernel/geometry.h"

#include <cmath>

#include "common/buffer.h"
#include "simd/dispatch.h"

namespace widemargin {

std::vector<double> sample_mean(const Matrix& X) {
  constexpr Index kSample = 64;  // any centre is valid; a larger sample only brings it a little nearer the middle
  const Index count = std::min(X.rows, kSample);
  std::vector<double> mean(X.columns), scratch(X.columns);
  for (Index s = 0; s < count; ++s) {
    const double* row = X.dense_row(s * X.rows / count, scratch.data());
    for (Index k = 0; k < X.columns; ++k) mean[k] += row[k] * (1.0 / count);
  }
  return mean;
}

double variance(const Matrix& X) {
  // The elements are measured from one of them, which keeps the digits of data that lies far from the origin.
  constexpr Index kStretch = 512;
  const Loops<double>& simd = loops<double>();
  std::vector<double> scratch(X.sparse() ? 0 : X.columns);
  const double size = static_cast<double>(X.rows) * X.columns, zeros = size - X.entries();
  const double* const values = static_cast<const double*>(X.values);
  const double centre = !X.sparse() ? *X.dense_row(0, scratch.data()) : zeros > size / 2 ? 0 : *values;
  const std::vector<double> centres(kStretch, centre), ones(kStretch, 1.0);
  double sum = -zeros * centre, squares = zeros * centre * centre, differences[kStretch];
  const auto add = [&](const double* elements, Index count) {
    for (Index first = 0; first < count; first += kStretch) {
      const Index some = std::min(kStretch, count - first);
      squares += simd.centre_row(elements + first, centres.data(), 1, some, differences);
      sum += simd.dot(differences, ones.data(), some);
    }
  };
  if (X.sparse()) add(values, X.entries());
  for (Index i = 0; i < X.rows && !X.sparse(); ++i) add(X.dense_row(i, scratch.data()), X.columns);
  return squares / size - (sum / size) * (sum / size);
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
