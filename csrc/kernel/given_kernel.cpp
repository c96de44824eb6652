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

void add_term(double term, double& sum, double& mass) { sum += term, mass += std::abs(term); }

// Adds a weighted sum, and its error.
void add_weighted(const double* weights, const double* values, Index count, double& total, double& error) {
  for (Index first = 0; first < count; first += kRun) {
    double sum = 0, mass = 0;
    for (Index c = first; c < std::min(first + kRun, count); ++c) add_term(weights[c] * values[c], sum, mass);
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
    share(rows, columns.rows, 16, [&](const auto* K, Index first, Index last) {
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
  }

  // Reads along memory: one stored line for each of the few columns.
  void product(Indices rows, Indices columns, const double* weights, double* sums, double* errors) override {
    const auto add = [&](const auto* K, Index first, Index last, Index c, auto together) {
      for (Index r = first; r < last; ++r) {
        const auto* const across = K + rows[r] * short_stride_;
        double sum = sums[r], mass = 0;
        for (Index k = c; k < c + together; ++k) add_term(weights[k] * across[columns[k] * long_stride_], sum, mass);
        sums[r] = sum, errors[r] += kSumError * mass;
      }
    };
    share(rows, columns, 2048, [&](const auto* K, Index first, Index last) {
      in_groups(0, columns.size(), [&](Index c, auto together) { add(K, first, last, c, together); });
    });
  }

  // The terms are added in the order of `product`, so that the matrix's layout changes no result.
  void literal_product(Indices rows, Indices columns, const double* weights, double* sums, double* errors) override {
    if (K_.row_stride != long_stride_) return product(rows, columns, weights, sums, errors);
    share(rows, columns, 64, [&](const auto* K, Index first, Index last) {
      in_groups(first, last, [&](Index r, auto together) {
        double sum[together], mass[together] = {};
        std::copy_n(sums + r, together(), sum);
        for (Index c = 0; c < columns.size(); ++c) {
          const auto* const across = K + columns[c] * short_stride_;
          for (Index k = 0; k < together; ++k)
            add_term(weights[c] * across[rows[r + k] * long_stride_], sum[k], mass[k]);
        }
        for (Index k = 0; k < together; ++k) sums[r + k] = sum[k], errors[r + k] += kSumError * mass[k];
      });
    });
  }

 private:
  static constexpr double kReadCycles = 4;

  // Calls use(first, a constant count) until the range is covered. Several lines at once hide the memory's latency.
  template <class Use>
  static void in_groups(Index first, Index last, Use use) {
    for (; first + 6 <= last; first += 6) use(first, std::integral_constant<Index, 6>());
    for (; first < last; ++first) use(first, std::integral_constant<Index, 1>());
  }

  // Calls use(elements, first, last) for ranges of the rows.
  template <class Use>
  void share(Indices rows, Indices columns, Index step, Use use) {
    K_.with_elements([&](const auto* K) {
      pool_.run_ranges(rows.size(), step, kReadCycles * rows.size() * columns.size(),
                       [&](Index first, Index last, int) { use(K, first, last); });
    });
    computed += rows.size() * columns.size();
  }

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
  bool is_stored() const override { return true; }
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

  // out[c][rows[r]] = K(rows[r], columns[c]).
  void fill_columns(Indices rows, Indices columns, double* const* out) {
    for_each_block(rows, columns, [&](Index top, Index left, Span<const double*> lines, Index width) {
      for (Index first = 0; first < lines.size(); first += 4 * kPad) {
        for (Index c = 0; c < width; ++c) {
          for (Index r = first; r < std::min(first + 4 * kPad, lines.size()); ++r)
            out[left + c][rows[top + r]] = lines[r][c];
        }
      }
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

// The columns that a callback has given so far, each for all the rows. The first ones are asked for whole. If they are
// symmetric but for rounding, later ones take their values at the known rows from the known columns.
class StoredColumns {
 public:
  explicit StoredColumns(Index rows) : size_(rows), is_known_(rows), values_(rows * rows) {}

  Matrix matrix() const {
    Matrix K;
    K.rows = K.columns = K.column_stride = size_;
    K.row_stride = 1;
    K.values = values_.data();
    return K;
  }

  void require(Indices columns, CallbackValues& source) {
    std::vector<Index> missing;
    for (const Index j : columns) {
      if (!std::exchange(is_known_[j], true)) missing.push_back(j);
    }
    for (const Index j : missing) is_known_[j] = false;
    const Index step = std::max<Index>(kLeastStep, size_ / 8);
    for (Index first = 0; first < length(missing); first += step) add(Indices(missing).slice(first, step), source);
  }

 private:
  // Fewer columns at once leave less of the matrix to ask for both ways, but take more calls.
  static constexpr Index kLeastStep = 128;
  static constexpr Index kEvidence = 64;  // the columns from which symmetry is judged

  double* column(Index j) const { return values_.data() + j * size_; }

  void add(Indices columns, CallbackValues& source) {
    std::vector<double*> lines;
    for (const Index j : columns) lines.push_back(column(j));
    const bool mirrors = is_symmetric_ && length(known_) >= kEvidence;
    source.fill_columns(indices_where(size_, [&](Index i) { return !(mirrors && is_known_[i]); }), columns,
                        lines.data());
    const std::vector<Index> mirrored = indices_where(size_, [&](Index i) { return mirrors && is_known_[i]; });
    for (Index first = 0; first < length(mirrored); first += kPad) {
      for (const Index j : columns) {
        for (const Index i : Indices(mirrored).slice(first, kPad)) column(j)[i] = column(i)[j];
      }
    }
    for (const Index j : columns) is_known_[j] = true, known_.push_back(j);
    for (const Index j : columns) {
      for (const Index i : mirrors ? columns : Indices(known_)) {
        const double size = std::abs(column(i)[i]) + std::abs(column(j)[j]);
        is_symmetric_ = is_symmetric_ && std::abs(column(i)[j] - column(j)[i]) <= 0x1p-44 * size;
      }
    }
  }

  const Index size_;
  std::vector<char> is_known_;
  std::vector<Index> known_;
  bool is_symmetric_ = true;  // wherever both values have been asked for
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
  bool is_stored() const override { return stored_.has_value(); }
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
