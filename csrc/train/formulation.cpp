#include "train/formulation.h"

#include <stdexcept>

#include "common/order_statistics.h"
#include "qp/optimality.h"

namespace widemargin {
namespace {

// The coefficients of a nu model must add up to a share of their bounds, so no smaller bound can stand in for those.
constexpr const char* kHugeC =
    "NuSVR needs a finite C, whose product with the sum of the sample weights is below 1e100, since its coefficients "
    "add up to nu times that. Lower C, or divide the weights by their mean.";
constexpr const char* kHugeWeights =
    "The sample and class weights must add up to less than 1e100 in a model with nu, whose coefficients add up to nu "
    "times their sum. Divide the weights by their mean.";
constexpr const char* kHugeTargets = "The differences between the targets are not finite in float64. Scale y down.";

// Half the distance between the two classes' levels, or zero if rounding could explain it.
double margin_of(const Dual& dual, const Solution& solution, const Optimality& kkt) {
  const double margin = (kkt.levels[1] - kkt.levels[0]) / 2;
  if (solution.status == Status::step_limit || solution.status == Status::time_limit) {
    // The levels mean little yet. At the optimum, |w|^2 / |b|_1 is a lower bound on the margin.
    return std::max(margin, squared_norm(dual, solution) / (2 * dual.totals[0]));
  }
  return margin > solution.violation + solution.rounding ? margin : 0;
}

DecisionFunction nu_svc_function(Dual& dual, Solution& solution, const Optimality& kkt) {
  const double found = margin_of(dual, solution, kkt);
  const double margin = found > 0 ? found : 1;
  dual.to_c_svc(margin);
  for (Index v = 0; v < dual.size(); ++v) {
    solution.b[v] /= margin;
    solution.gradient[v] = dual.p[v] + solution.gradient[v] / margin;
    solution.error[v] /= margin;
  }
  solution.rounding /= margin;
  solution.tolerance *= 2 / margin;
  DecisionFunction f{solution.b, (kkt.levels[0] + kkt.levels[1]) / 2 / margin};
  f.has_margin = found > 0;
  if (!f.has_margin || solution.violation == kInfinity) return f;
  const Range range = Optimality(dual, solution.b.data(), solution.gradient.data()).ranges[0];
  f.violation = std::max({range.violation(), range.max_up - f.bias, f.bias - range.min_down, 0.0});
  f.gap = duality_gap(dual, solution, {f.bias, f.bias});
  return f;
}

// Every row below its bound must score above zero. Those at it weigh at most nu, so no more can be outliers.
double one_class_bias(const Dual& dual, const Solution& solution, const Optimality& kkt) {
  double bias = -kInfinity;
  for (Index v = 0; v < dual.size(); ++v) {
    const double error = std::isinf(solution.error[v]) ? 0 : solution.error[v];
    if (solution.b[v] < dual.upper[v]) bias = std::max(bias, solution.gradient[v] + error);
  }
  if (std::isinf(bias)) bias = kkt.levels[0];
  // This keeps them there through the rounding of prediction, as far as the tolerance has room for it.
  const double guard = 8 * solution.rounding + 0x1p-42 * std::abs(bias) + std::numeric_limits<double>::min();
  const double spare = solution.tolerance - solution.violation - solution.rounding;
  if (spare > 0) return bias + std::min(guard, spare);
  return bias + (std::isfinite(guard) ? guard : 0);
}

}  // namespace

void Dual::pose(const Formulation& formulation, const Sample& sample) {
  const SvmType type = formulation.type;
  const bool has_targets = formulation.has_C();
  // Nu-SVR has a positive and a negative variable for each row.
  const Index n = length(sample.rows), count = type == SvmType::nu_svr ? 2 * n : n;
  offset = is_regression(type) ? median(sample.y) : 0;
  rows_.resize(count);
  for (std::vector<double>* items : {&p_, &lower_, &upper_}) items->resize(count);
  start_.resize(sample.start.empty() ? 0 : count);
  double weight = 0, lost = 0, start_size = 0, start_lost = 0;
  for (Index v = 0; v < count; ++v) {
    const Index i = v < n ? v : v - n;
    const double bound = (has_targets ? formulation.C : 1) * sample.weights[i];
    const bool may_rise = is_regression(type) ? v < n : type == SvmType::one_class || sample.y[i] > 0;
    rows_[v] = sample.rows[i];
    p_[v] = has_targets ? sample.y[i] - offset : 0;
    lower_[v] = may_rise && type != SvmType::epsilon_svr ? 0 : -bound;
    upper_[v] = may_rise ? bound : 0;
    if (v < n) add_exactly(bound, weight, lost);
    if (!start_.empty()) {
      start_[v] = sample.start[i];
      add_exactly(std::abs(start_[v]), start_size, start_lost);
    }
  }

  Problem& problem = *this;
  problem = {rows_, p_.data(), lower_.data(), upper_.data()};
  start = start_.empty() ? nullptr : start_.data();
  tol = formulation.tol;
  relative = true;
  split = n;
  may_share_rows = count > n;
  const double budget = formulation.nu * (weight + lost);
  if (is_regression(type) && std::isinf(largest_size(p_))) throw std::domain_error(kHugeTargets);
  if (formulation.has_nu() && !(weight < kLargestBound)) {
    throw std::domain_error(type == SvmType::nu_svr ? kHugeC : kHugeWeights);
  }
  if (type == SvmType::epsilon_svr) epsilon = formulation.epsilon;
  if (type == SvmType::one_class) totals[0] = budget;
  if (type == SvmType::nu_svc || type == SvmType::nu_svr) {
    totals[0] = budget / 2;
    totals[1] = -budget / 2;
  }
  if (type != SvmType::nu_svc) return;
  split = std::count(sample.y.begin(), sample.y.end(), 1.0);
  relative_to_margin = true;
  // A model's coefficients have been divided by its margin.
  for (double& b : start_) b *= start_size > 0 ? budget / (start_size + start_lost) : 1;
}

void Dual::to_c_svc(double margin) {
  for (Index v = 0; v < size(); ++v) {
    p_[v] = v < split ? 1 : -1;
    lower_[v] /= margin;
    upper_[v] /= margin;
  }
  split = size();
  totals[0] = totals[1] = 0;
  relative_to_margin = false;
}

DecisionFunction decision_function(SvmType type, Dual& dual, Solution& solution) {
  Optimality kkt(dual, solution.b.data(), solution.gradient.data());
  if (type == SvmType::nu_svc) return nu_svc_function(dual, solution, kkt);
  if (type == SvmType::one_class) kkt.levels[0] = one_class_bias(dual, solution, kkt);
  DecisionFunction f{solution.b, kkt.levels[0], solution.violation, duality_gap(dual, solution, kkt.levels)};
  if (type == SvmType::nu_svr) {
    f.coefficients.resize(dual.split);
    for (Index i = 0; i < dual.split; ++i) f.coefficients[i] += solution.b[dual.split + i];
    f.bias = (kkt.levels[0] + kkt.levels[1]) / 2;
    f.epsilon = (kkt.levels[0] - kkt.levels[1]) / 2;
  }
  f.bias += dual.offset;
  return f;
}

}  // namespace widemargin
