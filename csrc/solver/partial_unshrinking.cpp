#include "solver/partial_unshrinking.h"

namespace widemargin {
namespace {

// The first batch is the 1 / kFirstShare of the shrunk variables with the least slack, as estimated from a sample.
constexpr Index kFirstShare = 16, kSample = 512;
// Variables with more slack also drift more. So if the drift exceeds the slack of 1 / kHorizonShare, all are checked.
constexpr Index kHorizonShare = 3;
// Each further batch covers this multiple of the drift seen so far, which keeps the batches few.
constexpr double kOverreach = 1.25;

}  // namespace

std::vector<Index> PartialUnshrinking::check(const ActiveSet& active, const Coefficients& b, const LazyGradient& lazy,
                                             const std::function<void(Indices)>& catch_up) {
  const Index n = problem_.size();
  const double levels[2] = {active.ranges[0].midpoint(), active.ranges[1].midpoint()};
  // How much further each r may drift before its variable violates.
  std::vector<double> slack(n);
  for (Index v = 0; v < n; ++v) {
    const Box box = box_of(problem_, v);
    const double excess = lazy.r[v] - levels[problem_.group_of(v)];
    slack[v] = std::min(-excess - box.up(b[v]), excess + box.down(b[v])) - (drift_ - drift_when_seen_[v]);
  }
  std::vector<char> is_seen(n);
  for (const Index v : active.variables) is_seen[v] = true;

  std::vector<double> sample;
  for (Index v = 0; v < n; v += n / kSample + 1) {
    if (!is_seen[v] && !std::isnan(slack[v])) sample.push_back(slack[v]);
  }
  double reach = kInfinity, horizon = kInfinity, drift = 0;
  if (!sample.empty()) {
    std::sort(sample.begin(), sample.end());
    reach = sample[length(sample) / kFirstShare];
    horizon = sample[length(sample) / kHorizonShare];
  }
  for (;; reach = kOverreach * drift) {
    if (reach > horizon) reach = kInfinity;
    const std::vector<Index> batch = indices_where(n, [&](Index v) { return !(is_seen[v] | (slack[v] > reach)); });
    const std::vector<double> before = gather(lazy.r.data(), batch);
    catch_up(batch);
    for (Index k = 0; k < length(batch); ++k) {
      const Index v = batch[k];
      drift = std::max(drift, std::abs(lazy.r[v] - before[k]) - (drift_ - drift_when_seen_[v]));
      is_seen[v] = true;
    }
    if (!(drift > reach)) break;
  }
  drift_ += drift;
  std::vector<Index> seen = indices_where(n, [&](Index v) { return is_seen[v]; });
  for (const Index v : seen) drift_when_seen_[v] = drift_;
  return seen;
}

}  // namespace widemargin
