// A kernel whose values come from a function of the user's. They are taken as exact.
#include <optional>
#include <utility>

#include "kernel/given/matrix_evaluator.h"
#include "kernel/kernel.h"

namespace widemargin {
namespace {

// Sums are taken in runs of this many terms, to keep them within kSumError.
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

class CallbackEvaluator final : public GivenEvaluator {
 public:
  CallbackEvaluator(BlockCallback callback, void* context, Monitor& monitor)
      : callback_(callback), context_(context), monitor_(monitor) {}

  void fill(Indices rows, const Columns<double>& columns, double* const* out) override {
    for_each_block(rows, columns.rows, [&](Index top, Index left, Span<const double*> lines, Index width) {
      for (Index r = 0; r < lines.size(); ++r) std::copy_n(lines[r], width, out[top + r] + left);
    });
  }

  void add(const Product& product) override {
    for_each_block(product.rows, product.columns, [&](Index top, Index left, Span<const double*> lines, Index width) {
      for (Index r = 0; r < lines.size(); ++r) {
        add_weighted(product.weights + left, lines[r], width, product.sums[top + r], product.errors[top + r]);
      }
    });
  }

  // Calls use(first row, first column, lines, their length) until K[rows, columns] is covered.
  template <class Use>
  void for_each_block(Indices rows, Indices columns, Use use) {
    const Index height = std::clamp(kSide * kSide / (columns.size() + 1), kSide, kTallest);
    std::vector<const double*> lines(std::min(height, rows.size()));
    for (Index top = 0; top < rows.size(); top += height) {
      for (Index left = 0; left < columns.size(); left += kSide) {
        const Indices some_rows = rows.slice(top, height), some_columns = columns.slice(left, kSide);
        const Index width = some_columns.size();
        double* block = block_.reserve(some_rows.size() * width);
        if (!call_back(callback_, context_, some_rows.begin(), some_rows.size(), some_columns.begin(), width, block)) {
          monitor_.stop();
        }
        monitor_.check();
        for (Index r = 0; r < some_rows.size(); ++r) lines[r] = block + r * width;
        use(top, left, Span<const double*>(lines.data(), some_rows.size()), width);
      }
    }
    computed += rows.size() * columns.size();
  }

 private:
  // The side of the blocks asked for: large enough to hide the call, small enough for the callee's temporaries. A
  // narrow block may be taller, up to the same area.
  static constexpr Index kSide = 1024, kTallest = 4 * kSide;

  const BlockCallback callback_;
  void* const context_;
  Monitor& monitor_;
  Buffer<double> block_;
};

// The columns that a callback has given so far, each for all the rows. They lie in the order in which they came, so
// that only the memory in use is touched. No value stands in for its mirror image, since a certificate reads these.
class StoredColumns {
 public:
  explicit StoredColumns(Index rows)
      : size_(rows), line_of_(rows, kAbsent), capacity_(values_.reserve_up_to(rows * rows) / rows) {}

  Matrix matrix() const {
    Matrix K = Matrix::dense(size_, size_, values_.data());
    std::swap(K.row_stride, K.column_stride);
    return K;
  }
  const Index* line_of() const { return line_of_.data(); }

  void require(Indices columns, CallbackEvaluator& source, ThreadPool& pool) {
    std::vector<Index> missing(columns.begin(), columns.end());
    missing.erase(std::remove_if(missing.begin(), missing.end(), [&](Index j) { return line_of_[j] != kAbsent; }),
                  missing.end());
    if (missing.empty()) return;
    std::sort(missing.begin(), missing.end());
    missing.erase(std::unique(missing.begin(), missing.end()), missing.end());
    const std::vector<Index> rows = first_indices(size_);
    // Once the calls have cost as much as the other columns would, those are asked for too.
    ++calls_;
    if (size_ <= kAskedAtOnce || calls_ * kValuesPerCall >= size_ * (size_ - count_ - length(missing))) {
      missing = indices_where(size_, [&](Index j) { return line_of_[j] == kAbsent; });
    }
    if (count_ + length(missing) > capacity_) throw std::bad_alloc();
    pool.monitor().note("stored_columns", length(missing));

    source.for_each_block(rows, missing, [&](Index top, Index left, Span<const double*> lines, Index width) {
      pool.run_ranges(width, kPad, kReadCycles * lines.size() * width, [&](Index first, Index last, int) {
        double* targets[kPad];
        for (Index c = first; c < last; ++c) targets[c - first] = &values_[(count_ + left + c) * size_];
        loops<double>().transpose(lines.begin(), first, lines.size(), last - first, targets, top);
      });
    });
    for (const Index j : missing) line_of_[j] = count_++;
  }

 private:
  static constexpr Index kAbsent = -1;
  // A matrix of this side costs less than the calls that would ask for it in parts.
  static constexpr Index kAskedAtOnce = 512;
  // A call costs about as much as this many values, since the callee checks and prepares its arguments again.
  static constexpr Index kValuesPerCall = 50'000;

  const Index size_;
  std::vector<Index> line_of_;
  Buffer<double> values_;
  const Index capacity_;  // in columns
  Index count_ = 0, calls_ = 0;
};

// Reads stored columns as a precomputed kernel does. Only the callback's work counts as computing.
class StoredEvaluator final : public MatrixEvaluator {
 public:
  StoredEvaluator(StoredColumns& stored, CallbackEvaluator source, ThreadPool& pool)
      : MatrixEvaluator(stored.matrix(), pool, stored.line_of()),
        stored_(stored),
        source_(std::move(source)),
        pool_(pool) {}

  void fill(Indices rows, const Columns<double>& columns, double* const* out) override {
    stored_.require(columns.rows, source_, pool_);
    MatrixEvaluator::fill(rows, columns, out);
    computed = source_.computed;
  }

  void square(Indices rows, double* const* out, double* errors) override {
    stored_.require(rows, source_, pool_);
    MatrixEvaluator::square(rows, out, errors);
    computed = source_.computed;
  }

  void add(const Product& product) override {
    stored_.require(product.columns, source_, pool_);
    MatrixEvaluator::add(product);
    computed = source_.computed;
  }

 private:
  StoredColumns& stored_;
  CallbackEvaluator source_;
  ThreadPool& pool_;
};

class CallbackKernel final : public Kernel {
 public:
  CallbackKernel(BlockCallback callback, void* context, Index rows, double cache_bytes)
      : callback_(callback), context_(context), bytes_(8.0 * rows * rows) {
    if (bytes_ <= cache_bytes && rows > 1) stored_.emplace(rows);
  }

  std::unique_ptr<Evaluator<double>> f64_evaluator(ThreadPool& pool) const override {
    CallbackEvaluator source(callback_, context_, pool.monitor());
    if (stored_) return std::make_unique<StoredEvaluator>(*stored_, std::move(source), pool);
    return std::make_unique<CallbackEvaluator>(std::move(source));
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

std::unique_ptr<Kernel> callback_kernel(BlockCallback callback, void* context, Index rows, double cache_bytes) {
  return std::make_unique<CallbackKernel>(callback, context, rows, cache_bytes);
}

}  // namespace widemargin
