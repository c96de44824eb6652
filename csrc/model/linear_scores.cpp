#include "model/linear_scores.h"

#include <atomic>
#include <optional>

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

// Weights that lie by feature, in strips of a whole number of vectors. The last vector may overlap the one before.
class Strips {
 public:
  // A tile reads a strip faster from a packed copy than in place, which repays the copy after some rows.
  Strips(const LinearWeights& model, Index features, Index rows) : models_(model.models), features_(features) {
    constexpr Index kRowsWorthPacking = 8 * kTileRows;
    Index done = 0;
    while (done < models_) {
      const Index width = std::clamp((models_ - done) / simd_.lanes * simd_.lanes, simd_.lanes, simd_.group);
      const Index left = std::min(done, models_ - width);
      strips_.push_back({model.weights + left, models_, left, width});
      done += width;
    }
    if (rows < kRowsWorthPacking) return;
    double* panel = packed_.reserve(features * done);
    for (Strip& strip : strips_) {
      for (Index j = 0; j < features; ++j) {
        for (Index m = 0; m < strip.width; ++m) panel[j * strip.width + m] = strip.weights[j * strip.stride + m];
      }
      strip.weights = panel;
      strip.stride = strip.width;
      panel += features * strip.width;
    }
  }

  void score(const Matrix& X, Index first, Index count, double* out) const {
    const double* rows[kMaxBlockRows];
    for (Index r = 0; r < count; ++r) rows[r] = X.dense_row(first + r, nullptr);
    for (const Strip& strip : strips_) {
      for (Index r = 0; r < count; r += kTileRows) {
        const int height = std::min<Index>(kTileRows, count - r);
        simd_.measure(Measure::dot, {rows + r, height, 1, strip.weights, strip.width, features_, strip.stride,
                                     simd_.group, out + r * models_ + strip.left, models_});
      }
    }
  }

 private:
  struct Strip {
    const double* weights;
    Index stride, left, width;
  };

  const Loops<double>& simd_ = loops<double>();
  const Index models_, features_;
  std::vector<Strip> strips_;
  Buffer<double> packed_;
};

// The first of the highest, without std::max_element's branch or reload for each item.
Index place_of_highest(const double* scores, Index count) {
  Index place = 0;
  double highest = scores[0];
  for (Index m = 1; m < count; ++m) {
    const Index is_higher = scores[m] > highest;
    place = std::max(place, is_higher * m);
    highest = std::max(highest, scores[m]);
  }
  return place;
}

void score_block(const Matrix& X, Index first, Index count, const LinearWeights& model,
                 const std::optional<Strips>& strips, double* out) {
  const Index k = model.models;
  if (strips) {
    strips->score(X, first, count, out);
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
  std::optional<Strips> strips;
  if (model.by_feature && !X.sparse()) strips.emplace(model, d, X.rows);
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
      score_block(copy_block(X, first, last, memory.rows), 0, count, model, strips, out);
    } else {
      score_block(X, first, count, model, strips, out);
    }
    bool is_bad = false;
    for (Index r = 0; r < count; ++r) {
      double* const row = out + r * k;
      for (Index m = 0; m < k; ++m) {
        row[m] += model.intercepts[m];
        is_bad |= !(std::abs(row[m]) < kInfinity);
      }
      if (best) best[first + r] = place_of_highest(row, k);
    }
    if (is_bad) is_finite = false;
  });
  return is_finite;
}

}  // namespace widemargin
