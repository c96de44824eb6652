// Kernels whose values the user supplies: as a matrix, or through a callback. The values are taken as exact.
#include <cmath>
#include <optional>
#include <utility>

#include "kernel/kernel.h"
#include "simd/dispatch.h"

namespace widemargin {
namespace {

// The rounding of a weighted sum, relative to the sum of its terms' sizes. An estimate, as in rounding.h.
constexpr double kSumError = 4 * kRoundoff<double>;
// Sums are taken in runs of this many terms, to keep them within that estimate.
constexpr Index kRun = 64;

// Adds a weighted sum, and its error.
void add_weighted(const double* weights, const double* values, Index count, double& total, double& error) {
  for (Index first = 0; first < count; first += kRun) {
    double sum = 0, mass = 0;
    for (Index c = first; c < std::min(first + kRun, count); ++c) {
      const double term = weights[c] * values[c];
      sum += term;
      mass += std::abs(term);
    }
    total += sum;
    error += kSumError * mass;
  }
}

class GivenValues : public Values<double> {
 public:
  void pack(Indices rows, Columns<double>& columns) override {
    columns.rows.assign(rows.begin(), rows.end());
    columns.errors.assign(rows.size(), std::sqrt(kSumError));
  }
};

class PrecomputedValues : public GivenValues {
 public:
  PrecomputedValues(const Matrix& K, ThreadPool& pool)
      : K_(K),
        pool_(pool),
        long_stride_(std::abs(K.row_stride) >= std::abs(K.column_stride) ? K.row_stride : K.column_stride),
        short_stride_(K.row_stride + K.column_stride - long_stride_) {}

  void fill(Indices rows, const Columns<double>& columns, double* const* out) override {
    const Index count = length(columns.rows);
    K_.with_elements([&](const auto* K) {
      pool_.run_ranges(rows.size(), 16, kReadCycles * rows.size() * count, [&](Index first, Index last, int) {
        const auto read = [&](Index r, Index c) {
          out[r][c] = K[rows[r] * K_.row_stride + columns.rows[c] * K_.column_stride];
        };
        // Along memory, whichever way that runs.
        for (Index r = first; r < last && K_.row_stride == long_stride_; ++r) {
          for (Index c = 0; c < count; ++c) read(r, c);
        }
        for (Index c = 0; c < count && K_.row_stride != long_stride_; ++c) {
          for (Index r = first; r < last; ++r) read(r, c);
        }
      });
    });
    computed += rows.size() * count;
  }

  // Reads along memory: one stored line for each of the few columns.
  void product(Indices rows, Indices columns, const double* weights, double* sums, double* errors) override {
    constexpr Index kStep = 1024;
    K_.with_elements([&](const auto* K) {
      const double cycles = kReadCycles * rows.size() * columns.size();
      pool_.run_ranges(rows.size(), kStep, cycles, [&](Index first, Index last, int) {
        for (Index c = 0; c < columns.size(); ++c) {
          const auto* line = K + columns[c] * long_stride_;
          for (Index r = first; r < last; ++r) {
            const double term = weights[c] * line[rows[r] * short_stride_];
            sums[r] += term;
            errors[r] += kSumError * std::abs(term);
          }
        }
      });
    });
    computed += rows.size() * columns.size();
  }

  void literal_product(Indices rows, Indices columns, const double* weights, double* sums, double* errors) override {
    if (K_.row_stride != long_stride_) return product(rows, columns, weights, sums, errors);
    K_.with_elements([&](const auto* K) {
      pool_.run_ranges(rows.size(), 16, kReadCycles * rows.size() * columns.size(), [&](Index first, Index last, int) {
        for (Index r = first; r < last; ++r) {
          double sum = sums[r], error = errors[r];  // in the order of `product`, so that the layout changes nothing
          for (Index c = 0; c < columns.size(); ++c) {
            const double term = weights[c] * K[rows[r] * K_.row_stride + columns[c] * K_.column_stride];
            sum += term, error += kSumError * std::abs(term);
          }
          sums[r] = sum, errors[r] = error;
        }
      });
    });
    computed += rows.size() * columns.size();
  }

 private:
  static constexpr double kReadCycles = 4;

  const Matrix K_;
  ThreadPool& pool_;
  const Index long_stride_, short_stride_;
};

class PrecomputedKernel final : public Kernel {
 public:
  explicit PrecomputedKernel(const Matrix& K) : K_(K) {}

  std::unique_ptr<Values<double>> f64_values(ThreadPool& pool) const override {
    return std::make_unique<PrecomputedValues>(K_, pool);
  }
  double cycles() const override { return 2; }
  bool may_be_asymmetric() const override { return true; }

 private:
  const Matrix K_;
};

class CallbackValues final : public GivenValues {
 public:
  CallbackValues(BlockCallback callback, void* context, Monitor& monitor)
      : callback_(callback), context_(context), monitor_(monitor) {}

  void fill(Indices rows, const Columns<double>& columns, double* const* out) override {
    for_each_block(rows, columns.rows, [&](Index top, Index left, Span<const double*> lines, Index width) {
      for (Index r = 0; r < lines.size(); ++r) std::copy_n(lines[r], width, out[top + r] + left);
    });
  }

  // out[c][r] = K(rows[r], columns[c]).
  void fill_transposed(Indices rows, Indices columns, double* const* out) {
    for_each_block(rows, columns, [&](Index top, Index left, Span<const double*> lines, Index width) {
      loops<double>().transpose(lines.begin(), 0, lines.size(), width, out + left, top);
    });
  }

  void product(Indices rows, Indices columns, const double* weights, double* sums, double* errors) override {
    for_each_block(rows, columns, [&](Index top, Index left, Span<const double*> lines, Index width) {
      for (Index r = 0; r < lines.size(); ++r) {
        add_weighted(weights + left, lines[r], width, sums[top + r], errors[top + r]);
      }
    });
  }

 private:
  // The side of the blocks asked for: large enough to hide the call, small enough for the callee's temporaries.
  static constexpr Index kSide = 1024;

  // Calls use(first row, first column, lines, their length) until K[rows, columns] is covered.
  template <class Use>
  void for_each_block(Indices rows, Indices columns, Use use) {
    for (Index top = 0; top < rows.size(); top += kSide) {
      for (Index left = 0; left < columns.size(); left += kSide) {
        const Indices some_rows = rows.slice(top, kSide), some_columns = columns.slice(left, kSide);
        const Index width = some_columns.size();
        double* block = block_.reserve(some_rows.size() * width);
        if (!call_back(callback_, context_, some_rows.begin(), some_rows.size(), some_columns.begin(), width, block))
          monitor_.stop();
        monitor_.check();
        const double* lines[kSide];
        for (Index r = 0; r < some_rows.size(); ++r) lines[r] = block + r * width;
        use(top, left, Span<const double*>(lines, some_rows.size()), width);
      }
    }
    computed += rows.size() * columns.size();
  }

  const BlockCallback callback_;
  void* const context_;
  Monitor& monitor_;
  Buffer<double> block_;
};

// The columns that a callback has given so far, each for all the rows.
class StoredColumns {
 public:
  explicit StoredColumns(Index rows) : all_(first_indices(rows)), is_known_(rows), values_(rows * rows) {}

  Matrix matrix() const {
    Matrix K;
    K.rows = K.columns = K.column_stride = length(all_);
    K.row_stride = 1;
    K.values = values_.data();
    return K;
  }

  void require(Indices columns, CallbackValues& source) {
    std::vector<Index> missing;
    std::vector<double*> lines;
    for (const Index j : columns) {
      if (std::exchange(is_known_[j], true)) continue;
      missing.push_back(j);
      lines.push_back(values_.data() + j * length(all_));
    }
    source.fill_transposed(all_, missing, lines.data());
  }

 private:
  const std::vector<Index> all_;
  std::vector<char> is_known_;
  Buffer<double> values_;
};

// Reads stored columns as a precomputed kernel does. Only the callback's work counts as computing.
class StoredValues final : public PrecomputedValues {
 public:
  StoredValues(StoredColumns& stored, CallbackValues source, ThreadPool& pool)
      : PrecomputedValues(stored.matrix(), pool), stored_(stored), source_(std::move(source)) {}

  void fill(Indices rows, const Columns<double>& columns, double* const* out) override {
    stored_.require(columns.rows, source_);
    PrecomputedValues::fill(rows, columns, out);
    computed = source_.computed;
  }

  void product(Indices rows, Indices columns, const double* weights, double* sums, double* errors) override {
    stored_.require(columns, source_);
    PrecomputedValues::product(rows, columns, weights, sums, errors);
    computed = source_.computed;
  }

 private:
  StoredColumns& stored_;
  CallbackValues source_;
};

class CallbackKernel final : public Kernel {
 public:
  CallbackKernel(BlockCallback callback, void* context, Index rows, double cache_bytes)
      : callback_(callback), context_(context), bytes_(8.0 * rows * rows) {
    if (bytes_ <= cache_bytes && rows > 1) stored_.emplace(rows);
  }

  std::unique_ptr<Values<double>> f64_values(ThreadPool& pool) const override {
    CallbackValues source(callback_, context_, pool.monitor());
    if (stored_) return std::make_unique<StoredValues>(*stored_, std::move(source), pool);
    return std::make_unique<CallbackValues>(std::move(source));
  }
  double cycles() const override { return stored_ ? 2 : 30; }
  double stored_bytes() const override { return stored_ ? bytes_ : 0; }
  bool may_be_asymmetric() const override { return true; }
  bool is_thread_safe() const override { return false; }

 private:
  const BlockCallback callback_;
  void* const context_;
  const double bytes_;
  mutable std::optional<StoredColumns> stored_;
};

}  // namespace

std::unique_ptr<Kernel> precomputed_kernel(const Matrix& K) { return std::make_unique<PrecomputedKernel>(K); }

std::unique_ptr<Kernel> callback_kernel(BlockCallback callback, void* context, Index rows, double cache_bytes) {
  return std::make_unique<CallbackKernel>(callback, context, rows, cache_bytes);
}

}  // namespace widemargin
