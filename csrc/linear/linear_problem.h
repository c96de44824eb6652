// The problem of the linear methods: a `Problem` whose kernel is K = AA', where row v of A is the variable's row of the
// data followed by a constant in its group's own column. Its primal form, in the weights w and with u = p - Aw, is
//
//     minimise  1/2 |w|^2 + sum of  upper max(u - epsilon, 0)^q - lower max(-u - epsilon, 0)^q,    q = 1 or 2.
//
// At the optimum w = A'b. For q = 2 the dual has no box but for its signs, and gains a term b^2 / (4 s) for each
// variable, where s = max(upper, -lower).
#pragma once

#include <vector>

#include "linear/certificate.h"
#include "parallel/monitor.h"
#include "qp/problem.h"

namespace widemargin {

struct LinearProblem : Problem {
  bool squared = false;  // q = 2, which needs each box to have one side, or two equal ones
  double constant = 1;   // zero for a model with no intercept
  // Whether the constants' weights go unpenalised, so that b must meet the totals, as with a kernel.
  bool free_bias = false;
  // If positive, the tolerance of certificate.h. Otherwise `tol` bounds the violation.
  double gap_tol = 0;
  bool is_rough = false;  // whether an estimate of the gap will do, as a share of the objective alone
  // Optional, by variable: its row's squared norm once the dominant columns are scaled down.
  const double* equilibrated_norms = nullptr;

  Index groups() const { return split < size() ? 2 : 1; }
  bool is_regression() const { return lower[0] < 0 && upper[0] > 0; }
  double scale(Index v) const { return std::max(upper[v], -lower[v]); }

  // Variable v's term in the primal objective.
  double loss(Index v, double u) const {
    const double excess = shrink(u, epsilon), hinge = std::max(upper[v] * excess, lower[v] * excess);
    return squared ? hinge * std::abs(excess) : hinge;
  }

  // Its term in the duality gap, loss(u) + conjugate(b) - u b, as a sum of parts that are not negative.
  double fenchel_young_gap(Index v, double u, double b) const {
    const double inside = std::clamp(u, -epsilon, epsilon), excess = u - inside;
    const double tube = std::max((epsilon - inside) * b, (-epsilon - inside) * b);
    if (!squared) return tube + std::max((upper[v] - b) * excess, (lower[v] - b) * excess);
    const double slack = either(std::max(upper[v] * excess, lower[v] * excess) > 0, excess, 0);
    const double mismatch = slack - b / std::max(2 * scale(v), std::numeric_limits<double>::min());
    return tube + scale(v) * mismatch * mismatch + (slack - excess) * b;
  }

  // Soft thresholding.
  static double shrink(double x, double threshold) { return x - std::min(std::max(x, -threshold), threshold); }
};

// Several problems on the rows of a given one, each with a p of its own. A classifier's is 1 on its own rows and -1 on
// the rest, and the given boxes are [-C, 0]. On its own rows they are mirrored, and on both sides they get a factor.
struct SeveralTargets {
  bool is_empty() const { return !labels && !values; }
  bool are_classes() const { return own_weights != nullptr; }
  double p(Index m, Index v, Index variables) const {
    return labels ? either(labels[v] == m, 1, -1) : values[m * variables + v];
  }
  double own_weight(Index m) const { return own_weights ? own_weights[m] : 1; }
  double rest_weight(Index m) const { return rest_weights ? rest_weights[m] : 1; }

  const Index* labels = nullptr;                                 // by variable: the one problem that owns it
  const double* values = nullptr;                                // or else each problem's p in turn
  const double *own_weights = nullptr, *rest_weights = nullptr;  // by problem; the second may be null for ones
};

struct LinearLimits {
  Index max_steps = -1;                // negative for no limit
  double bytes = 0;                    // for matrices
  double cycles_per_step = kInfinity;  // a Newton step counts once more for each multiple of this that it costs
};

// What a method starts from, and improves.
struct LinearSolution {
  std::vector<double> w;  // the best primal point. Empty for zero.
  std::vector<double> b;  // a dual point in the box. Empty for zero.
  double primal = kInfinity;
  double dual = -kInfinity;  // a lower bound on the optimum
  double error = kInfinity;  // the least `gap_tol` that w is known to meet
  Status status = Status::stalled;
  Index steps = 0;

  // Takes a point that is certified, or has a lower objective. Between objectives that differ only by rounding, the
  // error decides. A lower objective inherits the bounds of the point before.
  void keep_if_better(const std::vector<double>& new_w, double new_primal, double new_error, bool is_certified) {
    const bool is_tied = std::abs(new_primal - primal) <= kObjectiveRounding * std::abs(new_primal);
    const bool is_better = is_tied ? new_error <= error : new_primal < primal;
    if (!is_certified && !is_better && !w.empty()) return;
    w = new_w;
    primal = new_primal;
    error = std::fmin(error, new_error);
  }

  double relative_gap() const { return primal > dual ? std::fmin((primal - dual) / std::abs(primal), 1.0) : 0; }
};

// The best bounds at one moment, by which a method tells whether a step has made progress.
struct BestBounds {
  double primal, dual, gap;

  bool improve_on(const BestBounds& earlier) const {
    return primal < earlier.primal * (1 - kObjectiveRounding) || dual > earlier.dual * (1 + kObjectiveRounding) ||
           gap < earlier.gap / 2;
  }
};

// Counts a costly Newton step as several, so that the limit on the steps bounds the time. The caller counts the step
// itself.
inline void count_cost(double cycles, const LinearLimits& limits, LinearSolution& solution) {
  solution.steps += static_cast<Index>(cycles / limits.cycles_per_step);
  if (limits.max_steps > 0) solution.steps = std::min(solution.steps, limits.max_steps - 1);
}

// Whether a method must stop short, in which case the status says why.
inline bool has_run_out(LinearSolution& solution, const LinearLimits& limits, Monitor& monitor) {
  monitor.check();
  const bool has_steps = limits.max_steps < 0 || solution.steps < limits.max_steps;
  if (has_steps && monitor.seconds_left() > 0) return false;
  solution.status = has_steps ? Status::time_limit : Status::step_limit;
  return true;
}

}  // namespace widemargin
