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
                                     const SubgradientState& state, Team& team)
    : data(data),
      settings(settings),
      watch(team.watch()),
      X(data.X, is_far_from_origin(data.X), team),
      rows_per_check(kEntriesPerCheck / (X.row_entries() + 10) + 1) {
  const double nonzeros = update_moments(state);
  mean_weight = state.totals[1] / state.totals[0];
  lambda = 1 / (settings.C * mean_weight * settings.total_rows);
  metric.resize(X.features());
  for (Index j = 0; j < X.features(); ++j) {
    // The penalty is curvature too, and all that a rare feature has.
    metric[j] = state.variances[j] + lambda + kVarianceFloor * mean[j] * mean[j];
    require_no_overflow(metric[j] + 1 / metric[j]);
    if (state.variances[j] != 0 || mean[j] != 0) used.push_back(j);
  }
  steps_per_sweep = kEntriesPerSweptFeature * length(used) * data.rows.size() / ((nonzeros + 1) * settings.batch_size);
}

double SubgradientSample::update_moments(const SubgradientState& state) {
  const Index d = X.features();
  const double earlier = state.totals[1];
  double weight = 0, nonzeros = 0;
  mean.assign(d, 0);
  for_each_row(data.rows, [&](Index i) {
    weight += data.weights[i];
    X.add(i, data.weights[i], mean.data());
  });
  const double total = earlier + weight;
  for (Index j = 0; j < d; ++j) mean[j] = (mean[j] + earlier * (state.means[j] - origin(j))) / total;
  std::vector<double> squares(d), stored(d);
  for_each_row(data.rows, [&](Index i) {
    for_each_entry(i, [&](Index j, double x) {
      squares[j] += data.weights[i] * (x - mean[j]) * (x - mean[j]);
      stored[j] += data.weights[i];
      nonzeros += x != -origin(j);
    });
  });
  for (Index j = 0; j < d; ++j) {
    const double shift = state.means[j] - origin(j) - mean[j], zeros = (weight - stored[j]) * mean[j] * mean[j];
    state.variances[j] = (earlier * (state.variances[j] + shift * shift) + squares[j] + zeros) / total;
    state.means[j] = mean[j] + origin(j);
  }
  state.totals[0] += data.rows.size();
  state.totals[1] = total;
  return nonzeros;
}

}  // namespace widemargin
