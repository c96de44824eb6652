// Which values are outliers, such as a code of -9999 or the far end of a heavy tail.
#include <numeric>
#include <optional>

#include "linear/subgradient_sample.h"

namespace widemargin {
namespace {

// An inlier has |x - median| within this many upper quartiles of that deviation: 23 sigma for a normal feature.
// Fewer send more rows to the costlier proximal steps; more let wilder values shorten every row's steps.
constexpr double kInlierQuartiles = 20;
// The quantiles come from about this many entries a feature and at most this many in all, and need this many.
constexpr double kSampledPerFeature = 64, kMostSampled = 1 << 21;
constexpr Index kLeastSampled = 8;
// Where a chunk has too few, an outlier is a value whose square is this many times those of all earlier rows together.
constexpr double kSquaresRatio = 16;

// Item k in ascending order, among the values and `copies` of one more.
double order_statistic(double* first, double* last, double repeated, Index copies, Index k) {
  const Index below = std::count_if(first, last, [&](double x) { return x < repeated; });
  if (k >= below && k < below + copies) return repeated;
  double* const at = first + (k < below ? k : k - copies);
  std::nth_element(first, at, last);
  return *at;
}

// Values equal to the median say nothing of the scale. Leaving them out keeps a rare feature from looking wild.
std::optional<InlierRange> inlier_range_of(double* first, double* last, double zero, Index zeros) {
  if (last - first < kLeastSampled) return std::nullopt;
  const double median = order_statistic(first, last, zero, zeros, (last - first + zeros) / 2);
  last = std::remove(first, last, median);
  if (median == zero) zeros = 0;
  const Index count = last - first + zeros;
  if (count < kLeastSampled) return std::nullopt;
  for (double* x = first; x != last; ++x) *x = std::abs(*x - median);
  return InlierRange{
      median, kInlierQuartiles * order_statistic(first, last, std::abs(zero - median), zeros, count * 3 / 4 - 1)};
}

}  // namespace

std::vector<InlierRange> SubgradientSample::find_inlier_ranges(const SubgradientState& state, double nonzeros) const {
  const Index d = X.features(), n = data.rows.size();
  const Index count = std::min<double>(n, n * std::min(kSampledPerFeature * d, kMostSampled) / (nonzeros + 1) + 1);
  // Drawn at random, since outliers may come at regular intervals.
  std::vector<Index> rows(data.rows.begin(), data.rows.end());
  shuffle(rows.data(), n, settings.seed);
  const auto for_each_nonzero = [&](auto visit) {
    for_each_row(Indices(rows).slice(0, count), [&](Index i) {
      X.for_each_entry(i, [&](Index j, double x) {
        if (x != -origin(j)) visit(j, x);
      });
    });
  };
  // A counting sort by feature, after which feature j has the values from starts[j] to starts[j + 1].
  std::vector<Index> starts(d + 1);
  for_each_nonzero([&](Index j, double) { ++starts[j]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<double> values(starts[d]);
  for_each_nonzero([&](Index j, double x) {
    --starts[j];
    values[starts[j]] = x;
  });

  std::vector<InlierRange> ranges(d);
  for (Index j = 0; j < d; ++j) {
    const Index stored = starts[j + 1] - starts[j];
    double* const first = values.data() + starts[j];
    if (const auto range = inlier_range_of(first, first + stored, -origin(j), count - stored)) {
      ranges[j] = *range;
    } else if (state.totals[0] >= kLeastSampled && state.variances[j] > 0) {
      // A rare feature's few earlier values may all have been small. The penalty sets a least scale, as in the metric.
      const double radius = std::sqrt(kSquaresRatio * state.totals[0] * state.variances[j]);
      ranges[j] = {state.means[j] - origin(j), std::max(radius, kInlierQuartiles / std::sqrt(settings.C))};
    }
  }
  return ranges;
}

}  // namespace widemargin
