// Tiles of rows that are small multiples of one step, as pixels, counts and fingerprints are. Their dot products are
// exact in integers, which are two to eight times as quick as floats, and the rows take less memory.
#include <atomic>
#include <cmath>
#include <utility>

#include "kernel/tiles/combination.h"

namespace widemargin {
namespace {

constexpr double kLargestByte = 255, kLargestShort = 32767, kLargestProduct = 0x1p31 - 1;
// A row may miss its multiples by this many roundings of its length. docs/error-bound.md counts the terms.
constexpr double kMisfit = 4, kTerms = 4 * kMisfit + 3;
// Integers are not centred. Rows that lie this much further from the origin than from their mean would lose digits.
constexpr double kFarthest = 16;
// A panel should stay in L2 while the rows of a strip pass over it, and a tile in L1.
constexpr Index kPanelBytes = 256 << 10, kMaxPanelWidth = 512;
constexpr Index kLeastRows = 64, kSampleRows = 32;

// The greatest common divisor of a sample of the elements, by Euclid's algorithm.
struct Step {
  explicit Step(const Matrix& X) {
    std::vector<double> scratch(X.sparse() ? 0 : X.columns);
    for (Index s = 0; s < kSampleRows && fits(); ++s) {
      const Index i = s * X.rows / kSampleRows, count = X.sparse() ? X.sparse_row(i).count : X.columns;
      const double* const row = X.sparse() ? X.sparse_row(i).values : X.dense_row(i, scratch.data());
      for (Index k = 0; k < count && fits(); ++k) include(row[k]);
    }
  }

  // Whether the elements so far are multiples of `size` that fit in 16 bits.
  bool fits() const { return largest <= kLargestShort * size; }

  // Shrinks the step until it divides this element too, or sets it to zero if none does.
  void include(double element) {
    has_negative |= element < 0;
    const double magnitude = std::abs(element);
    if (magnitude == 0) return;
    const double noise = 2 * kMisfit * kRoundoff<float> * std::max(magnitude, largest);
    // The cast is quicker than std::round, and the limit keeps it defined.
    const auto nearest_multiple = [&] { return size * static_cast<Index>(std::min(magnitude / size + 0.5, 1e9)); };
    if (magnitude <= largest && std::abs(magnitude - nearest_multiple()) <= noise) return;
    largest = std::max(largest, magnitude);
    double divisor = magnitude, rest = size;
    while (rest > largest / (4 * kLargestShort)) {
      const double remainder = std::abs(std::remainder(divisor, rest));
      divisor = rest;
      rest = remainder;
    }
    // Remainders carry the noise of every quotient, so the divisor is fitted to the largest element afterwards.
    size = largest / std::round(largest / divisor);
    if (!(std::abs(std::remainder(element, size)) <= noise)) size = 0;
  }

  double size = 0, largest = 0;
  bool has_negative = false;
};

struct Integers {
  Integers(const Matrix& X, double step, bool as_bytes, ThreadPool& pool)
      : step(step),
        as_bytes(as_bytes),
        depth(ceil_div(X.columns, as_bytes ? 4 : 2)),
        words(X.rows * depth),
        rows(X.rows) {
    std::atomic<bool> misses_f32{false}, misses_f64{false};
    pool.run_ranges(X.rows, 256, X.rows * (X.columns + 50.0), [&](Index first, Index last, int) {
      std::vector<double> scratch(X.columns);
      for (Index i = first; i < last && !misses_f32; ++i) {
        const SparseRow entries = X.sparse() ? X.sparse_row(i) : SparseRow{};
        for (Index k = 0; k < entries.count; ++k) scratch[entries.columns[k]] = entries.values[k];
        words[(i + 1) * depth - 1] = 0;
        const double* const row = X.sparse() ? scratch.data() : X.dense_row(i, scratch.data());
        const Rounded found = loops<double>().round_row(row, X.columns, step, as_bytes, &words[i * depth]);
        rows[i] = found;
        for (Index k = 0; k < entries.count; ++k) scratch[entries.columns[k]] = 0;
        const auto is_within = [&](double roundoff) {
          return found.squared_misfit <= kMisfit * kMisfit * roundoff * roundoff * found.squared_norm;
        };
        if (!is_within(kRoundoff<double>) && !misses_f64) misses_f64 = true;
        if (!is_within(kRoundoff<float>) || found.squared_norm > kLargestProduct) misses_f32 = true;
      }
    });
    fits_f32 = !misses_f32;
    fits_f64 = !misses_f64;
    if (!fits_f32) return;
    for (Index i = 0; i < X.rows; ++i) {
      typical += squared_norm(i) / X.rows;
      largest = std::max(largest, squared_norm(i));
    }
  }

  double squared_norm(Index i) const { return rows[i].squared_norm * step * step; }

  const double step;
  const bool as_bytes;
  const Index depth;
  Buffer<float> words;
  Buffer<Rounded> rows;
  bool fits_f32, fits_f64;
  double typical = 0, largest = 0;  // squared norms
};

double integer_cycles(Index columns, bool as_bytes, double link_cycles) {
  return (columns * (as_bytes ? 0.125 : 0.25) + link_cycles + 1) / loops<float>().lanes;
}

template <class Real>
class IntegerTiles final : public Tiles<Real> {
  using Tiles<Real>::traits_;

 public:
  IntegerTiles(const Matrix& X, const Formula& formula, std::shared_ptr<const Integers> integers)
      : Tiles<Real>(X), owner_(std::move(integers)), factors_(formula), bounds_(X.rows) {
    for (const Term& term : formula) {
      for (const Factor& factor : term.factors) {
        factors_.add(
            factor, Measure::dot, factor.is_radial() ? factor.expansion_link<Real>() : factor.link<Real>(),
            {factor, Distances::expanded, integers_.typical, kTerms, sum_terms_of(kMaxPanelWidth / simd_.lanes)});
      }
    }
    const double row_bytes = 4 * integers_.depth + factors_.size() * sizeof(Real);
    const Index unit = round_up(group_, kPad);
    traits_ = {std::clamp<Index>(kPanelBytes / static_cast<Index>(row_bytes) / unit * unit, unit, kMaxPanelWidth),
               kStripRows, row_bytes,
               integer_cycles(X.columns, integers_.as_bytes, factors_.link_cycles() * sizeof(Real) / 4),
               error_form<Real>(formula, Distances::expanded)};
    for (Index i = 0; i < X.rows; ++i) bounds_[i] = factors_.bound(size_of(i), kTerms);
  }

  void load(const Matrix&, Indices rows, Strip<Real>& strip, Scratch<Real>&) const override {
    strip.count = rows.size();
    Real* const norms = strip.norms.reserve(factors_.size() * kStripRows);
    for (Index r = 0; r < rows.size(); ++r) {
      strip.words[r] = &integers_.words[rows[r] * integers_.depth];
      __builtin_prefetch(strip.words[r]);
      strip.offsets[r] = integers_.as_bytes ? static_cast<Index>(128 * integers_.rows[rows[r]].sum) : 0;
      factors_.write_norms(size_of(rows[r]), norms + r, kStripRows);
      strip.bounds[r] = bounds_[rows[r]];
    }
  }

  void pack(const Matrix&, Indices rows, Index, Panel<Real>& panel, Scratch<Real>&) const override {
    const Index depth = integers_.depth, count = rows.size(), step = std::min(kPad, group_);
    panel.rows = rows;
    panel.width = round_up(count, kPad);
    const Index size = round_up(panel.width, group_) * depth;
    float* const words = panel.words.reserve(size);
    std::fill(words + count / group_ * group_ * depth, words + size, 0.0f);
    panel.norms.zeros(factors_.size() * panel.width);
    panel.excess_bytes = (factors_.size() - 1) * panel.width * sizeof(Real);
    panel.errors.resize(count);
    const float* lines[kPad];
    for (Index c = 0; c < count; ++c) {
      factors_.write_norms(size_of(rows[c]), &panel.norms[c], panel.width);
      panel.errors[c] = bounds_[rows[c]].error;
      lines[c % step] = &integers_.words[rows[c] * depth];
      if (c % step + 1 == step || c + 1 == count) write_lanes(lines, c % step + 1, depth, c / step * step, words);
    }
    if (!integers_.as_bytes) return;
    // Columns of bytes are signed, so they lose 128, which the rows' offsets give back.
    unsigned char* const bytes = reinterpret_cast<unsigned char*>(words);
    for (Index k = 0; k < 4 * size; ++k) bytes[k] ^= 128;
  }

  Measures<Real> measure(const Strip<Real>& strip, int first, int count, const Panel<Real>& panel, Index width,
                         Scratch<Real>& scratch) const override {
    const auto products = integers_.as_bytes ? simd_.byte_products : simd_.short_products;
    const auto write = [&](Measure, Real* out) {
      products({strip.words + first, strip.offsets + first, count, panel.words.data(), width, integers_.depth,
                static_cast<Real>(integers_.step * integers_.step), out});
    };
    return factors_.measure(strip, first, count, panel, width, width, scratch, write,
                            [](const Factor&, Measures<Real>&) {});
  }

 private:
  RowSize size_of(Index i) const { return {integers_.squared_norm(i), 0}; }

  const Loops<Real>& simd_ = loops<Real>();
  const Index group_ = loops<float>().group;
  const std::shared_ptr<const Integers> owner_;
  const Integers& integers_ = *owner_;
  Combination<Real> factors_;
  Buffer<RowBound> bounds_;
};

}  // namespace

void TilePair::try_integers(const Matrix& X, const Formula& formula, double share, ThreadPool& pool) {
  const Loops<float>& simd = loops<float>();
  // A sparse row's entries are looked up one by one, which about doubles their cost.
  const double affordable = f32 ? share * f32->traits().cycles * (f32->matrix().sparse() ? 2 : 1) : 0;
  const auto pays = [&](bool as_bytes) {
    return (as_bytes ? simd.byte_products : simd.short_products) &&
           integer_cycles(X.columns, as_bytes, Combination<float>(formula).link_cycles()) <= affordable;
  };
  const auto is_quadratic = [](const Factor& factor) { return factor.is_quadratic(); };
  if (X.rows < kLeastRows || !every_factor(formula, is_quadratic) || !(pays(true) || pays(false))) return;
  const Step step(X);
  if (!step.fits() || step.size == 0) return;

  std::shared_ptr<const Integers> integers;
  for (const bool as_bytes : {true, false}) {
    if (!pays(as_bytes) || (as_bytes && (step.has_negative || step.largest > (kLargestByte + 0.5) * step.size)))
      continue;
    integers = std::make_shared<const Integers>(X, step.size, as_bytes, pool);
    if (integers->fits_f32) break;
    integers.reset();
  }
  const auto is_near = [&](const Factor& factor) {
    return !factor.is_radial() || (factor.rate() * integers->largest <= kExpansionLimit &&
                                   integers->typical <= kFarthest * plan.geometry.mean_squared_norm);
  };
  if (!integers || !every_factor(formula, is_near)) return;
  pool.monitor().note("integer_products");
  f32 = std::make_unique<IntegerTiles<float>>(X, formula, integers);
  if (integers->fits_f64) f64 = std::make_unique<IntegerTiles<double>>(X, formula, integers);
}

}  // namespace widemargin
