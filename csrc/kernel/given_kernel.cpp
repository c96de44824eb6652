// Kernels whose values the user supplies: as a matrix, or through a callback. The values are taken as exact.
#include <cmath>
#include <limits>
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
constexpr double kReadCycles = 4;  // of a value that is picked out of a matrix

// Adds a weighted sum, and its error.
void add_weighted(const double* weights, const double* values, Index count, double& total, double& error) {
  for (Index first = 0; first < count; first += kRun) {
    double sum = 0, mass = 0;
    for (Index c = first; c < std::min(first + kRun, count); ++c) {
      const double term = weights[c] * values[c];
      sum += term, mass += std::abs(term);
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

// Runs of whole vectors along a line of the matrix, which hold some positions. If those are dense enough, reading the
// runs is quicker than picking the positions out. Otherwise there are no runs.
struct Cover {
  struct Run {
    Index first, count, place;  // `place` is where it begins when the runs are laid end to end
  };

  Cover(Indices positions, Index line_length, Index longest_run) {
    constexpr Index kSparsest = 8;  // values read for each that is wanted
    if (line_length < kPad || positions.size() < kPad) return;
    std::vector<Index> shift(ceil_div(line_length, kPad), kUnused);
    for (const Index i : positions) shift[i / kPad] = 0;
    for (Index cell = 0; cell < length(shift); ++cell) {
      if (shift[cell] == kUnused) continue;
      const Index first = std::min(cell * kPad, line_length - kPad);  // the last vector must not pass the line's end
      const bool joins = size > 0 && runs.back().first + runs.back().count == first && runs.back().count < longest_run;
      if (!joins) runs.push_back({first, 0, size});
      shift[cell] = size - first;
      runs.back().count += kPad, size += kPad;
    }
    if (size > kSparsest * positions.size()) runs.clear();
    if (runs.empty()) return;
    places.resize(positions.size());
    for (Index k = 0; k < positions.size(); ++k) places[k] = positions[k] + shift[positions[k] / kPad];
  }

  static constexpr Index kUnused = std::numeric_limits<Index>::max();
  std::vector<Run> runs;
  std::vector<Index> places;  // of the positions
  Index size = 0;
};

// However a product's values are read, one loop adds them in one order, so the matrix's type and layout change no
// result.
class PrecomputedValues : public GivenValues {
 public:
  // If the stored lines are not in order, line i is at line_of[i].
  PrecomputedValues(const Matrix& K, ThreadPool& pool, const Index* line_of = nullptr)
      : K_(K),
        line_of_(line_of),
        pool_(pool),
        long_stride_(std::abs(K.row_stride) >= std::abs(K.column_stride) ? K.row_stride : K.column_stride),
        short_stride_(K.row_stride + K.column_stride - long_stride_),
        tiles_(pool.size()) {}

  void fill(Indices rows, const Columns<double>& columns, double* const* out) override {
    // Stored lines are read along memory. If they are the block's columns, a few at a time are then transposed.
    const bool by_rows = K_.row_stride == long_stride_;
    const Indices lines = by_rows ? rows : Indices(columns.rows), places = by_rows ? Indices(columns.rows) : rows;
    share(lines.size(), kPad, places.size(), [&](const auto* K, Index first, Index last, int thread) {
      double* const tile = by_rows ? nullptr : tiles_[thread].reserve(kPad * places.size());
      double* targets[kPad];
      for (Index k = first; k < last; ++k) {
        if (k + 1 < lines.size()) prefetch(K + start_of(lines[k + 1]), places);
        pick(K + start_of(lines[k]), places,
             targets[k - first] = by_rows ? out[k] : tile + (k - first) * places.size());
      }
      if (!by_rows) simd_.transpose(targets, 0, last - first, places.size(), out, first);
    });
    computed += rows.size() * length(columns.rows);
  }

  // A block with errors goes into a certificate, so it is read as it stands. For steps, one triangle is mirrored.
  void square(Indices rows, double* const* out, double* errors) override {
    if (errors) return GivenValues::square(rows, out, errors);
    share(rows.size(), kPad, rows.size() / 2, [&](const auto* K, Index first, Index last, int) {
      for (Index r = first; r < last; ++r) {
        const auto* const line = K + start_of(rows[r]);
        for (Index c = 0; c <= r; ++c) out[r][c] = line[rows[c] * short_stride_];
        for (Index c = first; c < r; ++c) out[c][r] = out[r][c];
      }
      simd_.transpose(out + first, 0, last - first, first, out, first);
    });
    computed += rows.size() * (rows.size() + 1) / 2;
  }

  // Reads along memory: one stored line for each of the few columns.
  void product(Indices rows, Indices columns, const double* weights, double* sums, double* errors) override {
    const Cover cover(short_stride_ == 1 ? rows : Indices(), K_.rows, K_.is_f32 ? kTileWidth : kLongestRun);
    Sums found(weights, columns.size(), cover.runs.empty() ? rows.size() : cover.size);
    // `read(line, out)` gives the wanted values of a line, which it may write to `out`.
    const auto add = [&](const auto* K, Index place, Index count, int thread, auto read) {
      double* const tile = tiles_[thread].reserve(kLines * kTileWidth);
      for (Index c = 0; c < columns.size(); c += kLines) {
        const double* lines[kLines];
        for (Index k = 0; k < std::min(kLines, columns.size() - c); ++k)
          lines[k] = read(K + start_of(columns[c + k]), tile + k * kTileWidth);
        found.add(lines, c, place, count);
      }
    };
    if (cover.runs.empty()) {
      share(rows.size(), kTileWidth, columns.size(), [&](const auto* K, Index first, Index last, int thread) {
        const Index count = round_up(last - first, kPad);
        add(K, first, count, thread, [&](const auto* line, double* out) {
          for (Index r = first; r < last; ++r) out[r - first] = line[rows[r] * short_stride_];
          std::fill(out + last - first, out + count, 0.0);
          return out;
        });
      });
    } else {
      const Index each = columns.size() * cover.size / length(cover.runs) / kPicksPerVector;
      share(length(cover.runs), 1, each, [&](const auto* K, Index at, Index, int thread) {
        const Cover::Run run = cover.runs[at];
        add(K, run.place, run.count, thread,
            [&](const auto* line, double* out) { return as_float64(line + run.first, run.count, out); });
      });
    }
    for (Index r = 0; r < rows.size(); ++r) found.pass(cover.runs.empty() ? r : cover.places[r], sums[r], errors[r]);
    computed += rows.size() * columns.size();
  }

  // Transposes a few rows at a time, which gives a short line for each column.
  void literal_product(Indices rows, Indices columns, const double* weights, double* sums, double* errors) override {
    if (K_.row_stride != long_stride_) return product(rows, columns, weights, sums, errors);
    const Cover cover(short_stride_ == 1 && !K_.is_f32 ? columns : Indices(), K_.rows, K_.rows);
    Sums found(weights, columns.size(), rows.size());
    share(rows.size(), 16 * kPad, columns.size(), [&](const auto* K, Index first, Index last, int thread) {
      double* const tile = tiles_[thread].zeros((columns.size() + 1) * kPad);
      std::vector<double*> lines(columns.size()), targets(cover.size, tile + columns.size() * kPad);
      for (Index c = 0; c < columns.size(); ++c) lines[c] = tile + c * kPad;
      // A column that comes twice is written once, and one that is not wanted goes to the spare line.
      for (Index c = 0; c < length(cover.places); ++c) targets[cover.places[c]] = lines[c];
      for (Index c = 0; c < length(cover.places); ++c) lines[c] = targets[cover.places[c]];
      for (Index top = first; top < last; top += kPad) {
        const Index count = std::min(kPad, last - top);
        std::decay_t<decltype(K)> from[kPad];
        for (Index r = 0; r < kPad; ++r) from[r] = K + start_of(rows[top + std::min(r, count - 1)]);
        if constexpr (std::is_same_v<decltype(K), const double*>) {
          for (const Index half : {Index{0}, kPad / 2}) {  // the hardware cannot prefetch more rows at once
            for (const Cover::Run& run : cover.runs)
              simd_.transpose(from + half, run.first, kPad / 2, run.count, &targets[run.place], half);
          }
        }
        for (Index c = 0; c < columns.size() && cover.runs.empty(); ++c) {
          for (Index r = 0; r < kPad; ++r) lines[c][r] = from[r][columns[c] * short_stride_];
        }
        for (Index c = 0; c < columns.size(); c += kLines) found.add(&lines[c], c, top, kPad);
      }
    });
    for (Index r = 0; r < rows.size(); ++r) found.pass(r, sums[r], errors[r]);
    computed += rows.size() * columns.size();
  }

 private:
  static constexpr Index kPicksPerVector = 4;  // how many times less a value costs in a run
  static constexpr Index kLines = 32;          // that are added in one call
  static constexpr Index kTileWidth = 128;     // so that they fit in L1
  static constexpr Index kLongestRun = 1024;   // shorter ones give more tasks, and less for the hardware to prefetch

  // Weighted sums of lines, and of their sizes.
  class Sums {
   public:
    Sums(const double* weights, Index lines, Index size)
        : weights_(weights), magnitudes_(lines), sums_(round_up(size, kPad)), masses_(sums_) {
      for (Index c = 0; c < lines; ++c) magnitudes_[c] = std::abs(weights[c]);
    }

    // Up to kLines lines, from number `first` on, into a padded `count` of the sums.
    void add(const double* const* lines, Index first, Index place, Index count) {
      simd_.combine_with_mass(lines, weights_ + first, &magnitudes_[first],
                              std::min(kLines, length(magnitudes_) - first), 0, count, &sums_[place], &masses_[place]);
    }

    void pass(Index place, double& sum, double& error) const {
      sum += sums_[place], error += kSumError * masses_[place];
    }

   private:
    const Loops<double>& simd_ = loops<double>();
    const double* const weights_;
    std::vector<double> magnitudes_, sums_, masses_;
  };

  Index start_of(Index line) const { return (line_of_ ? line_of_[line] : line) * long_stride_; }

  template <class Real>
  void pick(const Real* line, Indices places, double* __restrict out) const {
    const Index stride = short_stride_;
    for (Index c = 0; c < places.size(); ++c) out[c] = line[places[c] * stride];
  }

  // A block's lines are too short for the hardware to prefetch.
  template <class Real>
  void prefetch(const Real* line, Indices places) const {
    for (Index c = 0; c < places.size(); c += 6) __builtin_prefetch(line + places[c] * short_stride_);
  }

  static const double* as_float64(const double* values, Index, double*) { return values; }
  static const double* as_float64(const float* values, Index count, double* out) {
    return std::copy_n(values, count, out) - count;
  }

  // Calls use(elements, first, last, thread) for ranges of some items, of which each picks out `values`.
  template <class Use>
  void share(Index items, Index step, Index values, Use use) {
    K_.with_elements([&](const auto* K) {
      pool_.run_ranges(items, step, kReadCycles * items * values,
                       [&](Index first, Index last, int thread) { use(K, first, last, thread); });
    });
  }

  const Loops<double>& simd_ = loops<double>();
  const Matrix K_;
  const Index* const line_of_;
  ThreadPool& pool_;
  const Index long_stride_, short_stride_;
  std::vector<Buffer<double>> tiles_;  // one for each thread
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

  void product(Indices rows, Indices columns, const double* weights, double* sums, double* errors) override {
    for_each_block(rows, columns, [&](Index top, Index left, Span<const double*> lines, Index width) {
      for (Index r = 0; r < lines.size(); ++r) {
        add_weighted(weights + left, lines[r], width, sums[top + r], errors[top + r]);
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
        if (!call_back(callback_, context_, some_rows.begin(), some_rows.size(), some_columns.begin(), width, block))
          monitor_.stop();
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

  void require(Indices columns, CallbackValues& source, ThreadPool& pool) {
    std::vector<Index> missing(columns.begin(), columns.end());
    missing.erase(std::remove_if(missing.begin(), missing.end(), [&](Index j) { return line_of_[j] != kAbsent; }),
                  missing.end());
    if (missing.empty()) return;
    std::sort(missing.begin(), missing.end());
    missing.erase(std::unique(missing.begin(), missing.end()), missing.end());
    const std::vector<Index> rows = first_indices(size_);
    if (size_ <= kAskedAtOnce) missing = rows;
    if (count_ + length(missing) > capacity_) throw std::bad_alloc();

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
  static constexpr Index kAskedAtOnce = 256;

  const Index size_;
  std::vector<Index> line_of_;
  Buffer<double> values_;
  const Index capacity_;  // in columns
  Index count_ = 0;
};

// Reads stored columns as a precomputed kernel does. Only the callback's work counts as computing.
class StoredValues final : public PrecomputedValues {
 public:
  StoredValues(StoredColumns& stored, CallbackValues source, ThreadPool& pool)
      : PrecomputedValues(stored.matrix(), pool, stored.line_of()), stored_(stored), source_(std::move(source)), pool_(pool) {}

  void fill(Indices rows, const Columns<double>& columns, double* const* out) override {
    stored_.require(columns.rows, source_, pool_);
    PrecomputedValues::fill(rows, columns, out);
    computed = source_.computed;
  }

  void square(Indices rows, double* const* out, double* errors) override {
    stored_.require(rows, source_, pool_);
    PrecomputedValues::square(rows, out, errors);
    computed = source_.computed;
  }

  void product(Indices rows, Indices columns, const double* weights, double* sums, double* errors) override {
    stored_.require(columns, source_, pool_);
    PrecomputedValues::product(rows, columns, weights, sums, errors);
    computed = source_.computed;
  }

 private:
  StoredColumns& stored_;
  CallbackValues source_;
  ThreadPool& pool_;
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
