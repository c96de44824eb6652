#include "linear/subgradient_sample.h"

namespace widemargin {
namespace {

// More makes the sweeps cheaper beside the steps; fewer applies the penalty more promptly.
constexpr double kEntriesPerSweptFeature = 4;
// Ctrl-C is looked for after about this many entries.
constexpr double kEntriesPerCheck = 1e5;
// The least variance, as a share of the squared mean. Without it a constant feature magnifies its mean's rounding.
constexpr double kVarianceFloor = 1e-12;

}  // namespace

SubgradientSample::SubgradientSample(const LabelledRows& data, const SubgradientSettings& settings,
                                     const SubgradientState& state, ThreadPool& pool)
    : data(data),
      settings(settings),
      monitor(pool.monitor()),
      X(data.X, is_far_from_origin(data.X), pool),
      rows_per_check(kEntriesPerCheck / (X.row_entries() + 10) + 1) {
  Index nonzeros = 0;  // unlike the stored entries, the same for dense and sparse forms
  for_each_row(data.rows,
               [&](Index i) { X.for_each_entry(i, [&](Index j, double x) { nonzeros += x != -origin(j); }); });
  const std::vector<InlierRange> ranges = find_inlier_ranges(state, nonzeros);
  find_outlying_rows(ranges);
  update_moments(state, ranges);
  mean_weight = state.totals[1] / state.totals[0];
  lambda = 1 / (settings.C * mean_weight * settings.total_rows);
  metric.resize(X.features());
  for (Index j = 0; j < X.features(); ++j) {
    // The penalty is curvature too, and all that a rare feature has.
    metric[j] = state.variances[j] + lambda + kVarianceFloor * mean[j] * mean[j];
    require_no_overflow(metric[j] + 1 / metric[j]);
    if (state.variances[j] != 0 || mean[j] != 0) used.push_back(j);
  }
  steps_per_sweep =
      kEntriesPerSweptFeature * length(used) * data.rows.size() / ((nonzeros + 1.0) * settings.batch_size);
  steps_per_sweep += static_cast<double>(length(outlying)) / settings.batch_size;
}

void SubgradientSample::find_outlying_rows(const std::vector<InlierRange>& ranges) {
  // A zero that is not stored can be an outlier too, as among timestamps.
  const Index in_empty_row =
      std::count_if(ranges.begin(), ranges.end(), [](const InlierRange& f) { return f.excludes(0); });
  is_outlying.resize(data.X.rows);
  for_each_row(data.rows, [&](Index i) {
    Index outliers = in_empty_row;
    X.for_each_entry(i, [&](Index j, double x) { outliers += ranges[j].excludes(x) - ranges[j].excludes(0); });
    if (outliers == 0) return;
    is_outlying[i] = true;
    outlying.push_back(i);
  });
}

void SubgradientSample::update_moments(const SubgradientState& state, const std::vector<InlierRange>& ranges) {
  const Index d = X.features();
  const double earlier = state.totals[1];
  const auto without_outlier = [&](Index j, double x) { return ranges[j].excludes(x) ? ranges[j].centre : x; };
  double weight = 0;
  std::vector<double> squares(d), stored(d);
  mean.assign(d, 0);
  for_each_row(data.rows, [&](Index i) {
    weight += data.weights[i];
    X.for_each_entry(i, [&, s = data.weights[i]](Index j, double x) {
      mean[j] += s * without_outlier(j, x);
      stored[j] += s;
    });
  });
  const double total = earlier + weight;
  for (Index j = 0; j < d; ++j) {
    mean[j] = (mean[j] + (weight - stored[j]) * without_outlier(j, 0) + earlier * (state.means[j] - origin(j))) / total;
  }
  const auto square = [&](Index j, double x) {
    return (without_outlier(j, x) - mean[j]) * (without_outlier(j, x) - mean[j]);
  };
  for_each_row(data.rows, [&](Index i) {
    X.for_each_entry(i, [&, s = data.weights[i]](Index j, double x) { squares[j] += s * square(j, x); });
  });
  for (Index j = 0; j < d; ++j) {
    const double shift = state.means[j] - origin(j) - mean[j], zeros = (weight - stored[j]) * square(j, 0);
    state.variances[j] = (earlier * (state.variances[j] + shift * shift) + squares[j] + zeros) / total;
    state.means[j] = mean[j] + origin(j);
  }
  state.totals[0] += data.rows.size();
  state.totals[1] = total;
}

}  // namespace widemargin
