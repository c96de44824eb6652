#include "kernel/linear_rows.h"

#include "kernel/geometry.h"

namespace widemargin {

bool is_far_from_origin(const Matrix& X) {
  if (X.sparse()) return false;
  // Centring costs a copy of the data. It is worth that once the offset takes a digit from every kernel value.
  constexpr double kOffsetOverSpread = 10;
  constexpr Index kSample = 64;
  const Loops<double>& simd = loops<double>();
  const std::vector<double> mean = sample_mean(X);
  std::vector<double> scratch(X.columns);
  double spread = 0;
  for (Index s = 0; s < kSample; ++s) {
    const double* row = X.dense_row(s * X.rows / kSample, scratch.data());
    spread += simd.centre_row(row, mean.data(), 1, X.columns, scratch.data()) / kSample;
  }
  return simd.dot(mean.data(), mean.data(), X.columns) > kOffsetOverSpread * spread;
}

LinearRows::LinearRows(const Matrix& X, bool centred, ThreadPool& pool) : X_(X), squared_norms_(X.rows) {
  const bool copied = !X.sparse() && (centred || !X.has_float64_rows());
  if (copied && centred) centre_ = sample_mean(X);
  const std::vector<double> origin(copied && !centred ? X.columns : 0);
  dense_ = copied ? copy_.reserve(X.entries()) : static_cast<const double*>(X.values);
  stride_ = copied ? X.columns : X.row_stride;
  pool.run_ranges(X.rows, 1024, X.entries(), [&](Index first, Index last, int) {
    for (Index i = first; i < last; ++i) {
      if (X.sparse()) {
        const SparseRow row = X.sparse_row(i);
        squared_norms_[i] = simd_.dot(row.values, row.values, row.count);
      } else if (copied) {
        double* row = copy_.data() + i * stride_;
        squared_norms_[i] = simd_.centre_row(X.dense_row(i, row), (centred ? centre_ : origin).data(), 1, stride_, row);
      } else {
        squared_norms_[i] = dot(i, dense_row(i));
      }
    }
  });
}

void LinearRows::times(Indices rows, const double* w, double* out, ThreadPool& pool) const {
  const double row_cycles = row_entries() + 10;
  pool.run_ranges(rows.size(), 5e4 / row_cycles + 1, row_cycles * rows.size(), [&](Index first, Index last, int) {
    for (Index r = first; r < last; ++r) out[r] = dot(rows[r], w);
  });
}

std::vector<double> LinearRows::weighted_sum(Indices rows, const double* weights, ThreadPool& pool) const {
  // The parts are set by the data alone, so the threads do not change the sum. Each costs two vectors of features.
  constexpr Index kMaxParts = 16, kRun = 16;
  const Index d = features();
  const double entries = row_entries() * rows.size();
  const Index parts = std::clamp<Index>(entries / (32.0 * d + 2e4), 1, kMaxParts);
  std::vector<std::vector<double>> sums(parts), losses(parts);
  pool.run(parts, 2 * entries, [&](Index part, int) {
    std::vector<double> sum(d), lost(d), run(sparse() ? 0 : d);
    const Index first = part * rows.size() / parts, last = (part + 1) * rows.size() / parts;
    for (Index r = first; r < last && sparse(); ++r) {
      const SparseRow row = sparse_row(rows[r]);
      for (Index k = 0; k < row.count; ++k) {
        add_exactly(weights[r] * row.values[k], sum[row.columns[k]], lost[row.columns[k]]);
      }
    }
    for (Index r = first; r < last && !sparse(); r += kRun) {
      const Index count = std::min(kRun, last - r);
      const double* pointers[kRun];
      for (Index k = 0; k < count; ++k) pointers[k] = dense_row(rows[r + k]);
      std::fill(run.begin(), run.end(), 0.0);
      simd_.combine(pointers, weights + r, count, 0, d, run.data());
      for (Index k = 0; k < d; ++k) add_exactly(run[k], sum[k], lost[k]);
    }
    sums[part] = std::move(sum);
    losses[part] = std::move(lost);
  });
  std::vector<double> w = std::move(sums[0]), lost = std::move(losses[0]);
  for (Index part = 1; part < parts; ++part) {
    for (Index k = 0; k < d; ++k) {
      add_exactly(sums[part][k], w[k], lost[k]);
      lost[k] += losses[part][k];
    }
  }
  for (Index k = 0; k < d; ++k) w[k] += lost[k];
  return w;
}

}  // namespace widemargin
