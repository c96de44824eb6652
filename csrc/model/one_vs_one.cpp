#include "model/one_vs_one.h"

#include <cmath>

#include "simd/dispatch.h"

namespace widemargin {
namespace {

// With more classes, a vector's coefficients fill enough lanes to beat one dot product for each pair.
constexpr Index kFewClasses = 8;

}  // namespace

OneVsOne::OneVsOne(Indices class_sizes, const double* coefficients)
    : starts_(PairLayout(class_sizes).starts()),
      coefficients_(coefficients),
      line_(round_up(class_sizes.size() - 1, kPad)) {}

double OneVsOne::score(const double* values, Index i, Index j) const {
  const auto part = [&](Index c, Index line) {
    const double* const coefficients = coefficients_ + line * starts_.back() + starts_[c];
    const Index size = starts_[c + 1] - starts_[c];
    if (size >= kPad) return loops<double>().dot(coefficients, values + starts_[c], size);
    return std::inner_product(coefficients, coefficients + size, values + starts_[c], 0.0);
  };
  return part(i, line_against(i, j)) + part(j, line_against(j, i));
}

void OneVsOne::pack() const {
  const Index count = starts_.back(), others = classes() - 1;
  double* const packed = packed_.zeros(count * line_);
  std::vector<const double*> from(others);
  std::vector<double*> to(count);
  for (Index o = 0; o < others; ++o) from[o] = coefficients_ + o * count;
  for (Index s = 0; s < count; ++s) to[s] = packed + s * line_;
  loops<double>().transpose(from.data(), 0, others, count, to.data(), 0);
}

void OneVsOne::all_scores(const double* const* values, int count, double* scores, Buffer<double>& work) const {
  const Index k = classes(), pairs = pair_count(k);
  if (k <= kFewClasses) {
    for (int r = 0; r < count; ++r) {
      for (Index i = 0; i < k; ++i) {
        for (Index j = i + 1; j < k; ++j) *scores++ = score(values[r], i, j);
      }
    }
    return;
  }
  std::call_once(is_packed_, [&] { pack(); });
  const Loops<double>& simd = loops<double>();
  double* const sums = work.reserve(kTileRows * line_);
  for (Index c = 0; c < k; ++c) {
    const Index size = starts_[c + 1] - starts_[c];
    const double* own[kTileRows];
    for (int r = 0; r < count; ++r) own[r] = values[r] + starts_[c];
    if (size == 0) std::fill_n(sums, count * line_, 0.0);
    simd.measure(Measure::dot,
                 {own, count, 1, packed_.data() + starts_[c] * line_, line_, size, line_, simd.group, sums, line_});
    // A class begins its pairs with later classes, and completes those with earlier ones.
    for (int r = 0; r < count; ++r) {
      double* const row = scores + r * pairs;
      const double* const against = sums + r * line_;
      std::copy(against + c, against + k - 1, row + pair_index(c, c + 1, k));
      Index pair = c - 1;  // pair_index(o, c, k)
      for (Index o = 0; o < c; ++o) {
        row[pair] += against[o];
        pair += k - 2 - o;
      }
    }
  }
}

std::vector<double> OneVsOne::magnitudes(const double* factors) const {
  const Index k = classes();
  std::vector<double> totals(pair_count(k));
  for (Index line = 0; line < k - 1; ++line) {
    const double* const coefficients = coefficients_ + line * starts_.back();
    for (Index c = 0; c < k; ++c) {
      double sum = 0;
      for (Index s = starts_[c]; s < starts_[c + 1]; ++s) sum += std::abs(coefficients[s]) * (factors ? factors[s] : 1);
      totals[line < c ? pair_index(line, c, k) : pair_index(c, line + 1, k)] += sum;
    }
  }
  return totals;
}

double OneVsOne::mass(const double* values, const double* factors, Index i, Index j) const {
  const auto part = [&](Index c, Index line) {
    const double* const coefficients = coefficients_ + line * starts_.back();
    double sum = 0;
    for (Index s = starts_[c]; s < starts_[c + 1]; ++s) sum += std::abs(coefficients[s] * values[s]) * factors[s];
    return sum;
  };
  return part(i, line_against(i, j)) + part(j, line_against(j, i));
}

void winners(const double* scores, Index rows, Index classes, Index* out) {
  const Index pairs = pair_count(classes);
  std::vector<Index> opponents;
  for (Index r = 0; r < rows; ++r) {
    const auto first_wins = [&](Index i, Index j) { return scores[r * pairs + pair_index(i, j, classes)] > 0; };
    out[r] = winner(classes, nullptr, opponents, first_wins);
  }
}

void one_vs_rest(const double* scores, Index classes, double* votes, Buffer<double>& work) {
  double* const sums = work.zeros(classes);
  std::fill_n(votes, classes, 0.0);
  for (Index i = 0; i < classes; ++i) {
    // `scores` begins at the pair (i, i + 1).
    const Index later = classes - i - 1;
    double *const later_votes = votes + i + 1, *const later_sums = sums + i + 1;
    for (Index j = 0; j < later; ++j) {
      later_votes[j] += scores[j] < 0 ? 1.0 : 0.0;
      later_sums[j] -= scores[j];
    }
    double even_sum = 0, odd_sum = 0;  // two sums hide the latency of the additions
    Index lost = 0;
    for (Index j = 0; j + 1 < later; j += 2) {
      even_sum += scores[j];
      odd_sum += scores[j + 1];
      lost += (scores[j] < 0) + (scores[j + 1] < 0);
    }
    if (later % 2 == 1) {
      even_sum += scores[later - 1];
      lost += scores[later - 1] < 0;
    }
    sums[i] += even_sum + odd_sum;
    votes[i] += later - lost + sums[i] / (3 * (std::abs(sums[i]) + 1));
    scores += later;
  }
}

}  // namespace widemargin
