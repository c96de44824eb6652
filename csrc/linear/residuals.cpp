#include "linear/residuals.h"

#include <cstring>

#include "linear/line_search.h"

namespace widemargin {
namespace {

constexpr Index kChunk = 4096;
constexpr double kVariableCycles = 3;

}  // namespace

Residuals::Residuals(const DesignMatrix& A)
    : A_(A),
      ramp_{0, A.problem.epsilon, A.problem.squared ? 1e300 : 1, A.problem.lower, A.problem.upper},
      variables_(first_indices(A.problem.size())),
      z_(size()),
      along_(size()),
      changed_(size()),
      free_(size()) {}

Residuals::Residuals(const Residuals& whole, Index count) : A_(whole.A_), ramp_(whole.ramp_), image_(whole.image_) {
  // How far z is from where the variable is free, times its rate.
  const auto distance = [&](Index v) {
    const double z = whole.z_[v], rate = whole.rate(v), excess = LinearProblem::shrink(z, ramp_.epsilon);
    return std::abs(rate * excess - whole.b_[v]) + rate * (ramp_.epsilon - std::abs(z - excess));
  };
  constexpr Index kSample = 512;
  std::vector<double> sample(kSample);
  for (Index k = 0; k < kSample; ++k) {
    const Index v = scramble(k) % whole.size();
    sample[k] = whole.rate(v) > 0 ? whole.per_rate(v, distance(v)) : kInfinity;
  }
  const auto quantile = sample.begin() + std::min(kSample * count / whole.size() + 2, kSample - 1);
  std::nth_element(sample.begin(), quantile, sample.end());
  // The free variables' distance is zero but for rounding.
  const double reach = *quantile + 1e-9 / ramp_.sigma;
  variables_ = indices_where(whole.size(), [&](Index v) { return distance(v) < reach * whole.rate(v); });

  lower_ = gather(ramp_.lower, variables_);
  upper_ = gather(ramp_.upper, variables_);
  ramp_.lower = lower_.data();
  ramp_.upper = upper_.data();
  z_ = gather(whole.z_.data(), variables_);
  b_ = gather(whole.b_.data(), variables_);
  along_.reserve(size());
  changed_.reserve(size());
  free_count_ = whole.free_count_;
  std::copy_n(whole.free_.data(), free_count_, free_.reserve(std::max(size(), free_count_)));
}

void Residuals::reset(const std::vector<double>& w, double sigma, std::vector<double> centre) {
  const LinearProblem& problem = A_.problem;
  ramp_.sigma = sigma;
  centre_ = std::move(centre);
  std::copy_n(problem.p, size(), z_.begin());
  for (Index v = 0; v < length(centre_); ++v) z_[v] += per_rate(v, centre_share() * centre_[v]);
  b_.assign(size(), 0);
  image_.assign(A_.columns(), 0);
  if (problem.free_bias) {
    for (int g = 0; g < problem.groups(); ++g) image_[A_.X.features() + g] = -problem.totals[g];
  }
  if (dot(w, w) == 0) {
    along_.zeros(size());
  } else {
    aim(w);
  }
  advance(1);
}

void Residuals::recentre(double sigma) {
  const double old_share = centre_share() * sigma / ramp_.sigma;
  ramp_.sigma = sigma;
  centre_.resize(size());
  A_.pool.run_ranges(size(), kChunk, kVariableCycles * size(), [&](Index first, Index last, int) {
    for (Index v = first; v < last; ++v) along_[v] = per_rate(v, old_share * centre_[v] - centre_share() * b_[v]);
    std::copy(&b_[first], b_.data() + last, &centre_[first]);
  });
  advance(1);
}

double Residuals::move(const std::vector<double>& direction, double slope, double curvature, double longest) {
  aim(direction);
  const double t = line_search(slope, longest, [&](double t) {
    const std::vector<double> sums = slope_at(t);
    const double value = slope + t * curvature + sums[0];
    if (t == 1) slope_at_one_ = value;
    return std::pair(value, curvature + sums[1]);
  });
  advance(t);
  return t;
}

std::vector<double> Residuals::slope_at(double t) const {
  return sum_in_parts(size(), kVariableCycles, 2, A_.pool, [&](Index first, Index last, double* sum) {
    loops<double>().linear.slope_at(ramp_, z_.data(), b_.data(), along_.data(), t, first, last, sum);
  });
}

// z -= t along. Each chunk lists its changes in its own stretch of the arrays, and the lists are then joined.
void Residuals::advance(double t) {
  std::vector<Changes> lists(ceil_div(size(), kChunk));
  A_.pool.run_ranges(size(), kChunk, 2 * kVariableCycles * size(), [&](Index first, Index last, int) {
    Changes& list = lists[first / kChunk];
    list = {&changed_[first], &along_[first], &free_[first], 0, 0};
    loops<double>().linear.advance(ramp_, z_.data(), b_.data(), along_.data(), t, variables_.data(), first, last, list);
  });
  Index changed_count = 0;
  free_count_ = 0;
  for (const Changes& list : lists) {
    std::memmove(&changed_[changed_count], list.changed, list.changed_count * sizeof(Index));
    std::memmove(&along_[changed_count], list.amounts, list.changed_count * sizeof(double));
    std::memmove(&free_[free_count_], list.free, list.free_count * sizeof(Index));
    changed_count += list.changed_count;
    free_count_ += list.free_count;
  }
  add_scaled(1, A_.transposed_times({changed_.data(), changed_count}, along_.data()), image_);
}

Residuals::Totals Residuals::totals() const {
  std::vector<Totals> parts(ceil_div(size(), kChunk));
  A_.pool.run_ranges(size(), kChunk, 3 * kVariableCycles * size(), [&](Index first, Index last, int) {
    const LinearProblem problem = A_.problem;
    const double share = centre_share(), ridge = problem.squared ? ramp_.sigma / 4 : 0;
    const bool has_gap = !is_exact(), measures_model = !problem.free_bias && !problem.is_rough;
    Totals sums = {};
    for (Index v = first; v < last; ++v) {
      const double c = centre_.empty() ? 0 : centre_[v];
      const double inverse = per_rate(v, 1);
      const double moved = (b_[v] - c) * inverse;
      const double u = z_[v] - share * c * inverse;
      const double loss = problem.loss(v, u);
      const double conjugate = problem.epsilon * std::abs(b_[v]) + b_[v] * inverse * b_[v] * ridge;
      sums.loss += loss;
      sums.dual += problem.p[v] * b_[v] - conjugate;
      if (has_gap) sums.gap += problem.fenchel_young_gap(v, u, b_[v]);
      sums.distance += (b_[v] - c) * moved;
      sums.violation = std::max(sums.violation, std::abs(moved));
      if (!measures_model) continue;

      const double scale = problem.scale(v), score = problem.p[v] - u;
      sums.scores += scale * score * score;
      sums.targets += scale * problem.p[v] * problem.p[v];
      sums.score_sum += scale * score;
      sums.scales += scale;

      // Only a free variable's b and gap feel the rounding of its residual.
      const bool is_free = (b_[v] != 0) & (problem.squared | (std::abs(b_[v]) < scale));
      const double b_error = kRounding * either(is_free, rate(v) * std::abs(z_[v]), b_[v]);
      sums.free_scales += either(is_free, scale, 0);
      sums.image_rounding += b_error * b_error * A_.squared_norm(v);
    }
    parts[first / kChunk] = sums;
  });
  return std::accumulate(parts.begin(), parts.end(), Totals{});
}

}  // namespace widemargin
