// When a fit of a linear model is certified.
//
// The duality gap G of weights w and a dual point b bounds how far the objective P(w) lies above the optimum. Where the
// features or C are small, or the targets large, P is nearly constant, and a small G / P says nothing of w. So G must
// also be at most `tol` times a size of the model itself, from which bounds on the weights and the scores follow.
// That size may be far below the rounding of P, so every method adds G up from terms that are not negative.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/span.h"

namespace widemargin {

// The relative error that a few operations in float64 leave in a residual, or in a term of a sum.
constexpr double kRounding = 4 * std::numeric_limits<double>::epsilon();
// The same for a whole objective. A smaller change in it is no sign of progress.
constexpr double kObjectiveRounding = 1e-13;

// What the size of a model with the L2 penalty follows from.
struct L2Model {
  double coef;     // |w|^2, without the constant's weight, which could hide the others
  double bias;     // the square of that weight
  double scores;   // the mean of f^2 for the scores f = Aw, weighted by the rows' scales
  double targets;  // the same of p^2

  // The penalty gives |w - w*|^2 <= 2 G. So G <= tol size puts the coefficients within sqrt(tol coef) of the optimum's.
  // A score's error is at most |a| sqrt(2 G), which must not swamp the scores. With c the constant, and m = `mean_norm`
  // the mean of |x|^2, 2 size is therefore coef, reduced to
  //
  //     coef scores / targets   where the scores fall short of the targets, and
  //     coef m / c^2 + bias     where the constant is larger than the rows,
  //
  // but not below scores / (m + c^2), which already puts the scores within sqrt(tol) of their own size.
  double size(double mean_norm, double constant) const {
    const double squared_constant = constant * constant;
    const double reduced = std::fmin(coef * scores / targets, coef * mean_norm / squared_constant + bias);
    return std::fmin(coef, std::fmax(reduced, scores / (mean_norm + squared_constant))) / 2;
  }
};

// What a method measures at one pair of points.
struct DualityGap {
  struct Part {
    double value;
    double rounding;  // the most that rounding alone could leave of it, at the optimum

    double unexplained() const { return value <= rounding ? 0 : value; }
  };

  Part rows;          // due to residuals that do not fit their b
  Part weights;       // due to weights that do not fit A'b
  double primal;      // the objective
  double dual;        // the best lower bound on the optimum, which may be that of an earlier b
  double model_size;  // in the units of the objective

  double total() const { return std::min(rows.value + weights.value, difference()); }
  // The gap as a share of the optimum, apart from what the rounding of the residuals explains. The weights' part always
  // counts here, since huge features can raise its rounding above the objective itself.
  double objective_error() const { return share(std::min(rows.unexplained() + weights.value, difference()), dual); }

  // What a method should bring each part down to.
  double rows_aim(double tol) const { return std::max(aim(tol, model_size), rows.rounding); }
  double weights_aim(double tol) const { return aim(tol, std::max(model_size, weights.rounding / tol)); }

  // The least `tol` that these points meet. A model may be zero, or too small for float64 to resolve to `tol`. So once
  // G > least_gap / 2, where `least_gap` is the least G so far, a part that rounding explains does not count. That
  // amounts to a change in the last digits of the data.
  double error(double least_gap) const {
    const bool has_stagnated = total() > least_gap / 2;
    if (!has_stagnated) return share(total(), std::min(dual, model_size));
    const double unexplained = std::min(rows.unexplained() + weights.unexplained(), total());
    return std::max(objective_error(), share(unexplained, model_size));
  }

 private:
  double difference() const { return std::max(primal - dual, 0.0) + kObjectiveRounding * primal; }
  double aim(double tol, double size) const { return tol * std::min(primal / (1 + tol), size); }

  static double share(double gap, double size) {
    if (gap == 0) return 0;
    return size > 0 && gap > 0 ? std::fmin(gap / size, kInfinity) : kInfinity;
  }
};

}  // namespace widemargin
