#include "kernel/linear_rows.h"

#include <stdexcept>
#include <utility>

#include "kernel/geometry.h"

namespace widemargin {

void check_columns(const Matrix& X, Index first, Index last) {
  const Index* starts = X.row_starts;
  bool is_bad = starts[first] < 0 || starts[last] > X.entries() || !std::is_sorted(starts + first, starts + last + 1);
  if (!is_bad) {
    const std::uint32_t limit = X.columns;
    std::uint32_t outside = 0;
    for (Index k = starts[first] * X.column_step; k < starts[last] * X.column_step; ++k) {
      outside |= static_cast<std::uint32_t>(X.column_of[k]) >= limit;
    }
    // Only the low half of a 64-bit index is ever read, so its high half must be zero.
    for (Index k = starts[first]; k < starts[last] && X.column_step == 2; ++k) outside |= X.column_of[2 * k + 1];
    is_bad = outside;
  }
  if (is_bad) throw std::invalid_argument("X is not a valid CSR matrix: an index is out of range.");
}

bool copy_if_mostly_zeros(const Matrix& X, double share, SparseCopy& copy) {
  constexpr double kLeastColumns = 64, kMostEntries = 1 << 24;
  if (X.sparse() || X.columns < kLeastColumns) return false;
  return copy.assign(X, first_indices(X.rows), std::min(share * X.entries(), kMostEntries));
}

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
  if (!X.sparse() && (centred || X.is_u8 || !X.has_contiguous_rows())) copy_rows(centred, pool);
  std::vector<std::vector<double>> scratch(pool.size());
  pool.run_ranges(X.rows, 2e4 / row_cycles() + 1, X.rows * row_cycles(), [&](Index first, Index last, int thread) {
    if (sparse()) check_columns(X_, first, last);
    X_.with_rows([&](const auto& X) { loops_for(X).squared_norms(X, first, last - first, &squared_norms_[first]); });
    if (sparse()) mend_norms(first, last, scratch[thread]);
  });
}

void LinearRows::copy_rows(bool centred, ThreadPool& pool) {
  const Index d = features();
  if (centred) centre_ = sample_mean(X_);
  const std::vector<double> origin(centred ? 0 : d);
  copy_.reserve(X_.entries());
  pool.run_ranges(X_.rows, 1024, X_.entries(), [&](Index first, Index last, int) {
    for (Index i = first; i < last; ++i) {
      double* row = &copy_[i * d];
      loops<double>().centre_row(X_.dense_row(i, row), (centred ? centre_ : origin).data(), 1, d, row);
    }
  });
  X_ = Matrix::dense(X_.rows, d, copy_.data());
}

// Entries of one column add up, so a row whose columns do not ascend has its norm found again.
void LinearRows::mend_norms(Index first, Index last, std::vector<double>& scratch) {
  // Usually the columns descend only from one row to the next, which a flat loop finds quickest.
  const Index *const starts = X_.row_starts, step = X_.column_step;
  const auto descends = [column = X_.column_of](Index k, Index by) { return column[k * by] <= column[(k - 1) * by]; };
  Index inside = 0;
  for (Index k = starts[first] + 1; k < starts[last] && step == 1; ++k) inside += descends(k, 1);
  for (Index k = starts[first] + 1; k < starts[last] && step != 1; ++k) inside += descends(k, step);
  for (Index i = first + 1; i < last; ++i) {
    if (starts[first] < starts[i] && starts[i] < starts[i + 1]) inside -= descends(starts[i], step);
  }
  for (Index i = first; i < last && inside > 0; ++i) {
    Index previous = -1, descents = 0;
    for_each_entry(i, [&](Index j, double) { descents += j <= std::exchange(previous, j); });
    if (descents == 0) continue;
    scratch.resize(features());
    for_each_entry(i, [&](Index j, double x) { scratch[j] += x; });
    double norm = 0;
    for_each_entry(i, [&](Index j, double) {
      norm += scratch[j] * scratch[j];
      scratch[j] = 0;
    });
    squared_norms_[i] = norm;
  }
}

void LinearRows::times(Indices rows, const double* w, double* out, ThreadPool& pool) const {
  pool.run_ranges(rows.size(), 5e4 / row_cycles() + 1, row_cycles() * rows.size(),
                  [&](Index first, Index last, int) { dots(rows.slice(first, last - first), w, out + first); });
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
      for_each_entry(rows[r], [&](Index j, double x) { add_exactly(weights[r] * x, sum[j], lost[j]); });
    }
    for (Index r = first; r < last && !sparse(); r += kRun) {
      std::fill(run.begin(), run.end(), 0.0);
      add(rows.slice(r, std::min(kRun, last - r)), weights + r, run.data());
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
