#include "model/linear_scores.h"

#include <atomic>

#include "kernel/linear_rows.h"

namespace widemargin {
namespace {

constexpr Index kBlockItems = 1 << 15, kMaxBlockRows = 40 * kTileRows;

// One thread's memory for a block of rows.
struct BlockMemory {
  Buffer<double> rows, scores;
};

// Rows [first, last) of a dense matrix as contiguous float64.
Matrix copy_block(const Matrix& X, Index first, Index last, Buffer<double>& storage) {
  const Index d = X.columns, count = last - first;
  double* out = storage.reserve(count * d);
  if (X.is_f32 || X.row_stride != 1) {
    for (Index r = 0; r < count; ++r) X.dense_row(first + r, out + r * d);
  } else {
    std::vector<const double*> columns(d);
    for (Index j = 0; j < d; ++j) columns[j] = static_cast<const double*>(X.values) + j * X.column_stride;
    double* rows[kMaxBlockRows];
    for (Index r = 0; r < count; ++r) rows[r] = out + r * d;
    loops<double>().transpose(columns.data(), first, d, count, rows, 0);
  }
  return Matrix::dense(count, d, out);
}

// Tiles read the weights in place, a whole number of vectors at a time. The last vector may overlap the one before.
void score_by_tiles(const Matrix& X, Index first, Index count, const LinearWeights& model, double* out) {
  const Loops<double>& simd = loops<double>();
  const Index k = model.models;
  const double* rows[kMaxBlockRows];
  for (Index r = 0; r < count; ++r) rows[r] = X.dense_row(first + r, nullptr);
  Index done = 0;
  while (done < k) {
    const Index width = std::clamp((k - done) / simd.lanes * simd.lanes, simd.lanes, simd.group);
    const Index left = std::min(done, k - width);
    done += width;
    for (Index r = 0; r < count; r += kTileRows) {
      simd.measure(Measure::dot, {rows + r, static_cast<int>(std::min<Index>(kTileRows, count - r)), 1,
                                  model.weights + left, width, X.columns, k, simd.group, out + r * k + left, k});
    }
  }
}

void score_block(const Matrix& X, Index first, Index count, const LinearWeights& model, double* out) {
  const Index k = model.models;
  if (model.by_feature && !X.sparse()) {
    score_by_tiles(X, first, count, model, out);
  } else if (model.by_feature) {
    X.with_rows([&](const auto& rows) {
      for (Index r = 0; r < count; ++r) loops_for(rows).row_times(rows, first + r, model.weights, k, out + r * k);
    });
  } else {
    Index numbers[kMaxBlockRows];
    double column[kMaxBlockRows];
    std::iota(numbers, numbers + count, first);
    X.with_rows([&](const auto& rows) {
      for (Index m = 0; m < k; ++m) {
        loops_for(rows).dots(rows, numbers, count, model.weights + m * X.columns, column);
        for (Index r = 0; r < count; ++r) out[r * k + m] = column[r];
      }
    });
  }
}

}  // namespace

bool linear_scores(const Matrix& X, LinearWeights model, double* scores, Index* best, ThreadPool& pool) {
  const PhaseTimer timer(pool.monitor(), "predict");
  const Index k = model.models, d = X.columns;
  model.by_feature &= k > 1;
  std::vector<double> transposed;
  if (model.by_feature && !X.sparse() && k < loops<double>().lanes) {
    transposed.resize(k * d);
    for (Index j = 0; j < d; ++j) {
      for (Index m = 0; m < k; ++m) transposed[m * d + j] = model.weights[j * k + m];
    }
    model = {transposed.data(), model.intercepts, k, false};
  }
  const bool is_copied = !X.sparse() && (model.by_feature ? !X.has_float64_rows() : !X.has_contiguous_rows());
  const Index entries = X.entries() / X.rows + 1;
  constexpr Index kUnit = 4 * kTileRows;
  const Index step = kUnit * std::clamp<Index>(kBlockItems / (entries + k) / kUnit, 1, kMaxBlockRows / kUnit);
  std::atomic<bool> is_finite = true;
  pool.run_ranges(X.rows, step, X.rows * (entries + 8) * (k + 2.0) / 4, [&](Index first, Index last, int thread) {
    const Index count = last - first;
    if (X.sparse()) check_columns(X, first, last);
    BlockMemory& memory = pool.scratch<BlockMemory>(thread);
    double* out = scores ? scores + first * k : memory.scores.reserve(step * k);
    if (is_copied) {
      score_block(copy_block(X, first, last, memory.rows), 0, count, model, out);
    } else {
      score_block(X, first, count, model, out);
    }
    bool is_bad = false;
    for (Index r = 0; r < count; ++r) {
      double* const row = out + r * k;
      for (Index m = 0; m < k; ++m) {
        row[m] += model.intercepts[m];
        is_bad |= !(std::abs(row[m]) < kInfinity);
      }
      if (best) best[first + r] = std::max_element(row, row + k) - row;
    }
    if (is_bad) is_finite = false;
  });
  return is_finite;
}

}  // namespace widemargin
