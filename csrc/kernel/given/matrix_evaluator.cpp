#include "kernel/given/matrix_evaluator.h"

#include <limits>

namespace widemargin {
namespace {

constexpr Index kPicksPerVector = 4;  // how many times less a value costs in a run than if it is picked out
constexpr Index kLines = 32;          // that are added in one call
constexpr Index kTileWidth = 128;     // so that they fit in L1
constexpr Index kLongestRun = 1024;   // shorter ones give more tasks, and less for the hardware to prefetch

// The runs of whole vectors along a line that hold some positions. If the positions are dense enough, reading the runs
// is quicker than picking them out. Otherwise there are no runs.
struct VectorRuns {
  struct Run {
    Index first, count, place;  // `place` is where it begins when the runs are laid end to end
  };

  VectorRuns(Indices positions, Index line_length, Index longest_run) {
    constexpr Index kSparsest = 8;  // values read for each that is wanted
    constexpr Index kUnused = std::numeric_limits<Index>::max();
    if (line_length < kPad || positions.size() < kPad) return;
    std::vector<Index> shift(ceil_div(line_length, kPad), kUnused);  // for each vector: its place less its position
    for (const Index i : positions) shift[i / kPad] = 0;
    for (Index vector = 0; vector < length(shift); ++vector) {
      if (shift[vector] == kUnused) continue;
      const Index first = std::min(vector * kPad, line_length - kPad);  // the last one must not pass the line's end
      const bool joins = size > 0 && runs.back().first + runs.back().count == first && runs.back().count < longest_run;
      if (!joins) runs.push_back({first, 0, size});
      shift[vector] = size - first;
      runs.back().count += kPad;
      size += kPad;
    }
    if (size > kSparsest * positions.size()) runs.clear();
    if (runs.empty()) return;
    places.resize(positions.size());
    for (Index k = 0; k < positions.size(); ++k) places[k] = positions[k] + shift[positions[k] / kPad];
  }

  std::vector<Run> runs;
  std::vector<Index> places;  // of the positions
  Index size = 0;
};

// Weighted sums of a product's columns, and of their sizes.
class Sums {
 public:
  Sums(const Product& product, const double* magnitudes, Index size)
      : product_(product), magnitudes_(magnitudes), sums_(round_up(size, kPad)), masses_(sums_) {}

  // Adds up to kLines columns, from number `first` on, into a padded `count` of the sums.
  template <class Stored>
  void add(const Stored* const* columns, Index first, Index place, Index count) {
    const Index lines = std::min(kLines, product_.columns.size() - first);
    combiner (*columns)(columns, product_.weights + first, magnitudes_ + first, lines, 0, count, &sums_[place],
                        &masses_[place]);
  }

  void deliver(Index place, Index row) const {
    product_.sums[row] += sums_[place];
    product_.errors[row] += masses_[place];
  }

 private:
  decltype(Loops<double>::combine_with_mass) combiner(const double*) const { return simd_.combine_with_mass; }
  decltype(Loops<double>::combine_f32_with_mass) combiner(const float*) const { return simd_.combine_f32_with_mass; }

  const Loops<double>& simd_ = loops<double>();
  const Product& product_;
  const double* const magnitudes_;
  std::vector<double> sums_, masses_;
};

template <class Stored, class Real>
void pick(const Stored* line, Indices places, Index stride, Real* __restrict out) {
  for (Index c = 0; c < places.size(); ++c) out[c] = line[places[c] * stride];
}

// A block's lines are too short for the hardware to prefetch.
template <class Real>
void prefetch(const Real* line, Indices places, Index stride) {
  for (Index c = 0; c < places.size(); c += 2) __builtin_prefetch(line + places[c] * stride);
}

}  // namespace

MatrixEvaluator::MatrixEvaluator(const Matrix& K, ThreadPool& pool, const Index* place_of_line)
    : K_(K),
      place_of_line_(place_of_line),
      pool_(pool),
      line_stride_(std::abs(K.row_stride) >= std::abs(K.column_stride) ? K.row_stride : K.column_stride),
      item_stride_(K.row_stride + K.column_stride - line_stride_) {}

// Calls use(elements, first, last, thread) for ranges of some items.
template <class Use>
void MatrixEvaluator::for_each_range(Index items, Index step, Index values_each, Use use) const {
  K_.with_elements([&](const auto* K) {
    pool_.run_ranges(items, step, kReadCycles * items * values_each,
                     [&](Index first, Index last, int thread) { use(K, first, last, thread); });
  });
}

template <class Real>
void MatrixEvaluator::read_lines(Indices lines, Indices places, Real* const* out) const {
  for_each_range(lines.size(), kPad, places.size(), [&](const auto* K, Index first, Index last, int) {
    for (Index k = first; k < last; ++k) {
      if (k + 1 < lines.size()) prefetch(K + start_of(lines[k + 1]), places, item_stride_);
      pick(K + start_of(lines[k]), places, item_stride_, out[k]);
    }
  });
}

template <class Real>
void MatrixEvaluator::read_triangle(Indices rows, Real* const* out) const {
  for_each_range(rows.size(), kPad, rows.size() / 2, [&](const auto* K, Index first, Index last, int) {
    for (Index r = first; r < last; ++r) {
      if (r + 1 < rows.size()) prefetch(K + start_of(rows[r + 1]), rows.slice(0, r + 1), item_stride_);
      pick(K + start_of(rows[r]), rows.slice(0, r + 1), item_stride_, out[r]);
      for (Index c = first; c < r; ++c) out[c][r] = out[r][c];
    }
    loops<Real>().transpose(out + first, 0, last - first, first, out, first);
  });
}

template void MatrixEvaluator::read_lines(Indices, Indices, float* const*) const;
template void MatrixEvaluator::read_lines(Indices, Indices, double* const*) const;
template void MatrixEvaluator::read_triangle(Indices, float* const*) const;
template void MatrixEvaluator::read_triangle(Indices, double* const*) const;

// If the lines are the block's columns, a few at a time are read and then transposed.
void MatrixEvaluator::fill(Indices rows, const Columns<double>& columns, double* const* out) {
  computed += rows.size() * length(columns.rows);
  if (are_lines_rows()) {
    read_lines(rows, columns.rows, out);
    return;
  }
  for_each_range(length(columns.rows), kPad, rows.size(), [&](const auto*, Index first, Index last, int thread) {
    double* const tile = tile_of(thread).reserve(kPad * rows.size());
    double* lines[kPad];
    for (Index k = 0; k < last - first; ++k) lines[k] = tile + k * rows.size();
    read_lines(Indices(columns.rows).slice(first, last - first), rows, lines);
    simd_.transpose(lines, 0, last - first, rows.size(), out, first);
  });
}

// A block with errors goes into a certificate, so it is read as it stands. For steps, one triangle is mirrored.
void MatrixEvaluator::square(Indices rows, double* const* out, double* errors) {
  if (errors) {
    GivenEvaluator::square(rows, out, errors);
    return;
  }
  read_triangle(rows, out);
  computed += rows.size() * (rows.size() + 1) / 2;
}

void MatrixEvaluator::fill_row(Index row, const Columns<double>& columns, double* out) {
  read_lines({&row, 1}, columns.rows, &out);
  computed += length(columns.rows);
}

void MatrixEvaluator::diagonal(Indices rows, double* out) {
  K_.with_elements([&](const auto* K) {
    for (Index r = 0; r < rows.size(); ++r) out[r] = K[start_of(rows[r]) + rows[r] * item_stride_];
  });
}

void MatrixEvaluator::add(const Product& product) {
  std::vector<double> magnitudes(product.columns.size());
  for (Index c = 0; c < length(magnitudes); ++c) magnitudes[c] = kSumError * std::abs(product.weights[c]);
  if (product.is_literal && are_lines_rows()) {
    add_with_lines_as_rows(product, magnitudes.data());
  } else {
    add_with_lines_as_columns(product, magnitudes.data());
  }
  computed += product.rows.size() * product.columns.size();
}

// Reads one line for each of the few columns.
void MatrixEvaluator::add_with_lines_as_columns(const Product& product, const double* magnitudes) const {
  const Indices rows = product.rows, columns = product.columns;
  const VectorRuns wanted(item_stride_ == 1 ? rows : Indices(), K_.rows, kLongestRun);
  Sums sums(product, magnitudes, wanted.runs.empty() ? rows.size() : wanted.size);
  // `read(line, out)` gives the wanted values of a line, which it may write to `out`.
  const auto add_lines = [&](const auto* K, Index place, Index count, int thread, auto read) {
    double* const tile = tile_of(thread).reserve(kLines * kTileWidth);
    for (Index c = 0; c < columns.size(); c += kLines) {
      decltype(read(K, tile)) lines[kLines];
      for (Index k = 0; k < std::min(kLines, columns.size() - c); ++k) {
        lines[k] = read(K + start_of(columns[c + k]), tile + k * kTileWidth);
      }
      sums.add(lines, c, place, count);
    }
  };
  if (wanted.runs.empty()) {
    for_each_range(rows.size(), kTileWidth, columns.size(), [&](const auto* K, Index first, Index last, int thread) {
      const Index count = round_up(last - first, kPad);
      add_lines(K, first, count, thread, [&](const auto* line, double* out) {
        pick(line, rows.slice(first, last - first), item_stride_, out);
        std::fill(out + last - first, out + count, 0.0);
        return out;
      });
    });
  } else {
    const Index each = columns.size() * wanted.size / length(wanted.runs) / kPicksPerVector;
    for_each_range(length(wanted.runs), 1, each, [&](const auto* K, Index at, Index, int thread) {
      const VectorRuns::Run run = wanted.runs[at];
      add_lines(K, run.place, run.count, thread, [&](const auto* line, double*) { return line + run.first; });
    });
  }
  for (Index r = 0; r < rows.size(); ++r) sums.deliver(wanted.runs.empty() ? r : wanted.places[r], r);
}

// Transposes kPad rows at a time, which gives a short array for each column.
void MatrixEvaluator::add_with_lines_as_rows(const Product& product, const double* magnitudes) const {
  const Indices rows = product.rows, columns = product.columns;
  const VectorRuns wanted(item_stride_ == 1 && !K_.is_f32 ? columns : Indices(), K_.rows, K_.rows);
  Sums sums(product, magnitudes, rows.size());
  for_each_range(rows.size(), 16 * kPad, columns.size(), [&](const auto* K, Index first, Index last, int thread) {
    double* const tile = tile_of(thread).zeros((columns.size() + 1) * kPad);
    std::vector<double*> arrays(columns.size()), targets(wanted.size, tile + columns.size() * kPad);
    for (Index c = 0; c < columns.size(); ++c) arrays[c] = tile + c * kPad;
    // A column that comes twice is written once, and one that is not wanted goes to the spare array.
    for (Index c = 0; c < length(wanted.places); ++c) targets[wanted.places[c]] = arrays[c];
    for (Index c = 0; c < length(wanted.places); ++c) arrays[c] = targets[wanted.places[c]];
    for (Index top = first; top < last; top += kPad) {
      const Index count = std::min(kPad, last - top);
      std::decay_t<decltype(K)> lines[kPad];
      for (Index r = 0; r < kPad; ++r) lines[r] = K + start_of(rows[top + std::min(r, count - 1)]);
      if constexpr (std::is_same_v<decltype(K), const double*>) {
        for (const Index half : {Index{0}, kPad / 2}) {  // the hardware cannot prefetch more rows at once
          for (const VectorRuns::Run& run : wanted.runs) {
            simd_.transpose(lines + half, run.first, kPad / 2, run.count, &targets[run.place], half);
          }
        }
      }
      for (Index c = 0; c < columns.size() && wanted.runs.empty(); ++c) {
        for (Index r = 0; r < kPad; ++r) arrays[c][r] = lines[r][columns[c] * item_stride_];
      }
      for (Index c = 0; c < columns.size(); c += kLines) sums.add(&arrays[c], c, top, kPad);
    }
  });
  for (Index r = 0; r < rows.size(); ++r) sums.deliver(r, r);
}

}  // namespace widemargin
