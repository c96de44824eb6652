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

double largest_entry(const Matrix& given) {
  if (given.sparse()) return largest_size({static_cast<const double*>(given.values), given.entries()});
  const Matrix X = given.row_stride == 1 && given.column_stride != 1 ? given.transposed() : given;
  // Each column has a maximum of its own, so that the loop is vectorised.
  std::vector<double> scratch(X.columns), largest(X.columns);
  for (Index i = 0; i < X.rows; ++i) {
    const double* const row = X.dense_row(i, scratch.data());
    for (Index k = 0; k < X.columns; ++k) largest[k] = std::max(largest[k], std::abs(row[k]));
  }
  return largest_size(largest);
}

double variance(const Matrix& X, ThreadPool& pool) {
  // The elements are measured from one of them, which keeps the digits of data that lies far from the origin.
  constexpr Index kStretch = 512, kElementsPerTask = 1 << 16;
  const Loops<double>& simd = loops<double>();
  const double size = static_cast<double>(X.rows) * X.columns, zeros = size - X.entries();
  const double* const values = static_cast<const double*>(X.values);
  const double centre = !X.sparse() ? X.at(0, 0) : zeros > size / 2 ? 0 : *values;
  const std::vector<double> centres(kStretch, centre), ones(kStretch, 1.0);
  struct Moments {
    double sum = 0, squares = 0;
  };
  const auto add = [&](const double* elements, Index count, Moments& moments) {
    double differences[kStretch];
    for (Index first = 0; first < count; first += kStretch) {
      const Index some = std::min(kStretch, count - first);
      moments.squares += simd.centre_row(elements + first, centres.data(), 1, some, differences);
      moments.sum += simd.dot(differences, ones.data(), some);
    }
  };
  // The items are the entries of a sparse matrix, or the rows of a dense one.
  const Index items = X.sparse() ? X.entries() : X.rows, step = ceil_div(kElementsPerTask, X.sparse() ? 1 : X.columns);
  std::vector<Moments> parts(ceil_div(items, step));
  pool.run_ranges(items, step, X.entries(), [&](Index first, Index last, int) {
    Moments moments;
    if (X.sparse()) {
      add(values + first, last - first, moments);
    } else {
      const Buffer<double> scratch(X.columns);
      for (Index i = first; i < last; ++i) add(X.dense_row(i, scratch.data()), X.columns, moments);
    }
    parts[first / step] = moments;
  });
  double sum = -zeros * centre, squares = zeros * centre * centre;
  for (const Moments& part : parts) {
    sum += part.sum;
    squares += part.squares;
  }
  return squares / size - (sum / size) * (sum / size);
}

Geometry::Geometry(const Matrix& X, bool centred, ThreadPool& pool)
    : row_entries(std::max(1.0, static_cast<double>(X.entries()) / std::max<Index>(X.rows, 1))) {
  if (!X.sparse()) centre = centred ? sample_mean(X) : std::vector<double>(X.columns);
  const Loops<double>& simd = loops<double>();
  constexpr Index kStep = 512;
  const Buffer<double> norms(X.rows);
  pool.run_ranges(X.rows, kStep, X.entries() + 20.0 * X.rows, [&](Index first, Index last, int) {
    const Buffer<double> scratch(length(centre));
    for (Index i = first; i < last; ++i) {
      if (X.sparse()) {
        const SparseRow row = X.sparse_row(i);
        norms[i] = simd.dot(row.values, row.values, row.count);
      } else {
        norms[i] = simd.centre_row(X.dense_row(i, scratch.data()), centre.data(), 1, X.columns, scratch.data());
      }
    }
  });
  const double share = 1.0 / std::max<Index>(X.rows, 1);
  for (Index i = 0; i < X.rows; ++i) {
    mean_squared_norm += norms[i] * share;
    if (norms[i] > max_squared_norm) {
      max_squared_norm = norms[i];
      farthest = i;
    }
    if (norms[i] > 0 && norms[i] < min_squared_norm) {
      min_squared_norm = norms[i];
      nearest = i;
    }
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
