#include "predict/expansion.h"

#include "kernel/values.h"
#include "simd/dispatch.h"

namespace widemargin {
namespace {

// Pairs are summed in runs of kRunDepth terms, which are up to this many times longer than rounding.h allows for.
constexpr double kLongSums = 3;

Index pair_index(Index a, Index b, Index classes) {
  const auto [i, j] = std::minmax(a, b);
  return i * (2 * classes - i - 1) / 2 + j - i - 1;
}

}  // namespace

template <class Real>
Expansion<Real>::Expansion(const Support& support, const Tiles<Real>& tiles, ThreadPool& pool)
    : support_(support),
      tiles_(tiles),
      order_(first_indices(support.vectors.rows)),
      line_(round_up(support.classes(), kPad)) {
  const Index total = support.vectors.rows, width = tiles.traits().panel_width;
  const bool by_class = support.coefficients && support.has_pairs();
  Index first = 0, owner = 0;
  for (const Index size : by_class ? support.class_sizes : std::vector<Index>{total}) {
    for (Index at = 0; at < size; at += width)
      parts_.push_back({first + at, std::min(width, size - at), owner, {}, {}});
    first += size;
    ++owner;
  }
  std::vector<Scratch<Real>> scratch(pool.size());
  pool.run(length(parts_), total * tiles.traits().row_bytes, [&](Index p, int thread) {
    Part& part = parts_[p];
    tiles.pack(Indices(order_).slice(part.first, part.count), total, part.panel, scratch[thread]);
    if (support.coefficients) weigh(part);
  });
}

template <class Real>
void Expansion<Real>::weigh(Part& part) const {
  const Index others = support_.has_pairs() ? support_.classes() - 1 : 1, width = part.panel.width;
  const auto coefficient = [&](Index o, Index s) { return support_.coefficients[o * length(order_) + part.first + s]; };
  std::vector<double> largest(part.count);
  for (Index o = 0; o < others; ++o) {
    for (Index s = 0; s < part.count; ++s) largest[s] = std::max(largest[s], std::abs(coefficient(o, s)));
  }
  part.unit = unit_of(largest);
  part.weights.zeros(others > 1 ? part.count * line_ : 2 * width);
  for (Index s = 0; s < part.count; ++s) {
    const double magnitude = largest[s] * part.panel.errors[s];
    part.total_magnitude += magnitude;
    part.weights[others > 1 ? s * line_ + others : width + s] = magnitude / part.unit;
    for (Index o = 0; o < others; ++o) part.weights[others > 1 ? s * line_ + o : s] = coefficient(o, s) / part.unit;
  }
}

// Adds a tile's kernel values, times the part's lines of weights, to sums[r * line_ ...] and masses[r].
template <class Real>
void Expansion<Real>::add_pairs(const Part& part, const Measures<Real>& measures, double* sums, double* masses,
                                Real* work) const {
  const Loops<Real>& simd = loops<Real>();
  const Index others = support_.classes() - 1;
  Real* values[kTileRows];
  for (int r = 0; r < measures.row_count; ++r) values[r] = work + kTileRows * line_ + r * part.panel.width;
  simd.apply(measures, part.panel.width, values);
  simd.measure(Measure::dot,
               {values, measures.row_count, 1, part.weights.data(), line_, part.count, line_, simd.group, work, line_});
  for (int r = 0; r < measures.row_count; ++r) {
    for (Index o = 0; o < others; ++o) sums[r * line_ + o] += work[r * line_ + o] * part.unit;
    masses[r] = work[r * line_ + others];
  }
}

template <class Real>
void Expansion<Real>::evaluate(const Matrix& X, Indices rows, double* sums, double* errors,
                               Scratch<Real>& scratch) const {
  const Loops<Real>& simd = loops<Real>();
  const Index outputs = support_.outputs(), classes = support_.classes();
  const bool pairs = support_.coefficients && support_.has_pairs();
  Strip<Real>& strip = scratch.strip;
  tiles_.load(X, rows, strip, scratch);
  std::fill_n(sums, rows.size() * outputs, 0.0);
  if (errors) std::fill_n(errors, rows.size() * outputs, 0.0);
  Buffer<Real> work(pairs ? kTileRows * (line_ + tiles_.traits().panel_width) : 0);
  std::vector<double> class_sums(pairs ? rows.size() * line_ : 0);

  for (const Part& part : parts_) {
    double part_sums[kStripRows] = {}, masses[kStripRows] = {};
    std::fill(class_sums.begin(), class_sums.end(), 0.0);
    tiles_.for_each_tile(strip, part.panel, part.panel.width, scratch, [&](int first, const Measures<Real>& measures) {
      if (pairs) {
        add_pairs(part, measures, &class_sums[first * line_], masses + first, work.data());
      } else if (support_.coefficients) {
        const Real* weights = part.weights.data();
        simd.apply_and_sum(measures, part.panel.width, weights, weights + part.panel.width, part_sums + first,
                           masses + first);
      } else if constexpr (std::is_same_v<Real, double>) {
        double* out[kTileRows];
        for (int r = 0; r < measures.row_count; ++r) out[r] = sums + (first + r) * outputs + part.first;
        simd.apply(measures, part.count, out);
      }
    });
    for (int r = 0; r < strip.count && support_.coefficients; ++r) {
      const double error =
          sum_error<Real>(strip.bounds[r].error, masses[r] * part.unit, part.total_magnitude, tiles_.traits().relative);
      if (!pairs) {
        sums[r] += part_sums[r] * part.unit;
        if (errors) errors[r] += error;
      }
      for (Index o = 0; pairs && o < classes - 1; ++o) {
        const Index at = r * outputs + pair_index(part.owner, o + (o >= part.owner), classes);
        sums[at] += class_sums[r * line_ + o];
        if (errors) errors[at] += kLongSums * error;
      }
    }
  }
}

template class Expansion<float>;
template class Expansion<double>;

}  // namespace widemargin
