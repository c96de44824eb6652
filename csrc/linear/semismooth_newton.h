// A semismooth Newton method in the primal. It minimises a convex, piecewise quadratic function of w, with gradient
// w - A'b(z), whose Hessian needs only the rows of the free variables: see `Residuals`.
//
// For a squared loss that function can be the objective (Keerthi and DeCoste, 2005). For the hinge, or where the margin
// is nearly hard, it is one subproblem of the proximal point method on the dual, and its b is the centre of the next
// (Li, Sun and Toh, 2018).
#pragma once

#include "linear/newton_system.h"
#include "linear/residuals.h"

namespace widemargin {
namespace semismooth {

// Sigma's growth, after a subproblem of many steps and of few. Faster needs fewer subproblems, and more steps for each.
constexpr double kGrowth = 3, kEasyGrowth = 8;
// Coordinate descent's coefficients fall far short where it is slow. Sigma starts as if they were this much larger.
constexpr double kUsualFactor = 30;
// A subproblem is solved once the Newton decrement is this share of the last one's sum of (b - c)^2 / (sigma s).
constexpr double kLooseness = 0.005;
// A working set has this multiple of the free variables. The multiple doubles if, at the end of the set's step, the
// slope over all the variables exceeds kMostMissed times the size of the slope at its start.
// It is used if it has at most this share of all the variables.
constexpr double kWorkingFactor = 3, kMostMissed = 0.3, kLargestWorkingShare = 0.4;
// A new centre throws many free variables to their bounds, and about this share of them come back.
constexpr double kReturningShare = 0.7;
// Effort on a working set is wasted if the set is wrong, so it ends at this cost, or this fall of the decrement.
constexpr double kPassesPerWorkingSet = 4, kWorkingDepth = 1e-4;
// Limits on sigma s |x|^2, by which the rounding of z is multiplied on its way back to the scores.
constexpr double kFirstStiffness = 1e9, kLastStiffness = 1e12;
// The limit on sigma times the size of the residuals, which leaves b half of its digits.
constexpr double kMaxSigmaResidual = 1e8;
// Beside an intercept, tiny features may be all that parts the residuals of many rows. Sigma must then grow until
// sigma s |x|^2 reaches the first of these, or sigma times the size of the residuals reaches the second.
constexpr double kResolvingStiffness = 1e4, kResolvingSigmaResidual = 1e18;
// The relative change of the decrement that counts as none.
constexpr double kUnchanged = 1e-6;
// Measurements in a row that may find no progress.
constexpr int kMaxIdle = 6;
// These end a problem that is unbounded, or beyond float64.
constexpr int kMaxSubproblems = 80, kMaxSubproblemSteps = 2000;

// The three types are those of this folder, or their counterparts for rows on other machines:
// remote/sharded_newton.cpp.
template <class DesignMatrix, class Residuals, class NewtonSystem>
class PrimalNewton {
 public:
  PrimalNewton(const DesignMatrix& A, const LinearLimits& limits, LinearSolution& solution)
      : A_(A),
        problem_(A.problem),
        limits_(limits),
        solution_(solution),
        system_(A, limits.bytes),
        whole_(A),
        w_(solution.w) {
    w_.resize(A.columns());
    travel_ = std::sqrt(dot(w_, w_));
  }

  void run(double accuracy) {
    const double sigma = first_sigma(accuracy);
    const bool needs_centre = !(problem_.squared && sigma == 2);
    whole_.reset(w_, sigma, needs_centre ? solution_.b : std::vector<double>());
    bool is_solved = true;
    for (bool is_first = true;; is_first = false) {
      if (is_solved || whole_.is_exact()) {
        const Verdict verdict = measure();
        solution_.status = verdict == Verdict::optimal ? Status::converged : Status::stalled;
        if (verdict == Verdict::optimal || idle_ >= kMaxIdle || subproblems_ >= kMaxSubproblems) return;
        if (verdict == Verdict::off_centre && !is_first) recentre();
      }
      // With no more free rows than columns the margin is hard, and the loss's own systems may be beyond float64.
      if (hard_margin_sigma_ > 0 && whole_.free().size() <= A_.columns()) {
        whole_.reset(w_, hard_margin_sigma_, {});
        hard_margin_sigma_ = 0;
        small_decrement_ = 0;
      }
      if (has_run_out(solution_, limits_, A_.pool.monitor()) || newton_steps_ > kMaxSubproblemSteps) {
        measure();
        return;
      }
      // A step that leaves the decrement as it was is lost in rounding, as all after it would be.
      const double last_decrement = decrement_;
      is_solved = improve() || std::abs(decrement_ - last_decrement) < kUnchanged * decrement_;
      ++solution_.steps;
    }
  }

 private:
  // What is most in need: nothing, more steps on this subproblem, or a new centre.
  enum class Verdict { optimal, unsolved, off_centre };
  // The rounding that updates have left in the residuals. It is checked once, near the optimum.
  enum class Drift { none, unchecked, checked };

  // Chooses sigma so that sigma s |z| is a typical |b|, where |z| is a typical |p| times sqrt(accuracy).
  double first_sigma(double accuracy) {
    double size = 0, stiffness = 0, used = 0, usable = 0;
    for (Index v = 0; v < problem_.size(); ++v) {
      const double norm = A_.X.squared_norm(problem_.rows[v]), scale = problem_.scale(v);
      total_scale_ += scale;
      size += scale * std::abs(problem_.p[v]);
      mean_norm_ += norm / problem_.size();
      // A dominant column's weight is as small as its values are large, so it adds no stiffness.
      stiffness = std::max(stiffness, scale * (problem_.equilibrated_norms ? problem_.equilibrated_norms[v] : norm));
      largest_norm_ = std::max(largest_norm_, norm);
      largest_residual_ = std::max(largest_residual_, std::abs(problem_.p[v]));
      if (!solution_.b.empty() && solution_.b[v] != 0) {
        used += std::abs(solution_.b[v]);
        usable += scale;
      }
    }
    residual_size_ = size > 0 ? size / total_scale_ : score_size_without_targets();
    last_sigma_ = largest_sigma(stiffness);
    const double usual = used > 0 ? std::min(kUsualFactor * used / usable, 1.0) : 1;
    // Least squares on more rows than columns cannot interpolate, so small coefficients there say only that the sweeps
    // were slow.
    const bool is_overdetermined = problem_.is_regression() && problem_.size() > A_.columns();
    if (problem_.squared && (usual == 1 || is_overdetermined)) {
      if (stiffness > kFirstStiffness) hard_margin_sigma_ = kFirstStiffness / stiffness;
      return 2;
    }
    const double sigma = std::min(
        {usual / (residual_size_ * std::sqrt(accuracy)), last_sigma_, kFirstStiffness / (stiffness * accuracy)});
    largest_residual_ += 1 / sigma;
    return sigma;
  }

  // It follows from the totals, if they do not cancel.
  double score_size_without_targets() const {
    if (!problem_.free_bias) return 1;
    const double size = std::abs(problem_.totals[0] + problem_.totals[1]) * mean_norm_ / 100;
    return size > 0 ? size : 1;
  }

  // `stiffness` is the largest s |x|^2.
  double largest_sigma(double stiffness) const {
    if (problem_.squared) return 2;
    const double sigma = problem_.free_bias ? kLastStiffness / stiffness : kMaxSigmaResidual / residual_size_;
    if (!certifies_model_) return sigma;
    const double resolving = std::min(kResolvingStiffness / stiffness, kResolvingSigmaResidual / residual_size_);
    return std::max(sigma, resolving);
  }

  void recentre() {
    A_.pool.monitor().note("proximal_point");
    const double growth = newton_steps_ <= 2 ? kEasyGrowth : kGrowth;
    free_before_centre_ = whole_.free().size();
    whole_.recentre(std::min(whole_.sigma() * growth, last_sigma_));
    newton_steps_ = 0;
    ++subproblems_;
    if (drift_ == Drift::none) drift_ = Drift::unchecked;
  }

  std::vector<double> negative_gradient(const Residuals& residuals, const std::vector<double>& w) const {
    std::vector<double> g = residuals.image();
    for (Index j = 0; j < A_.columns(); ++j) g[j] -= A_.is_penalised(j) ? w[j] : 0;
    return g;
  }

  // The weights after these are free biases.
  Index penalised_count() const { return problem_.free_bias ? A_.X.features() : A_.columns(); }

  double penalty(const std::vector<double>& w) const {
    return loops<double>().dot(w.data(), w.data(), penalised_count()) / 2;
  }

  // What a gradient adds to the violation, or to the duality gap.
  double error_of(const std::vector<double>& g) const {
    double excess = 0, imbalance = 0;
    for (Index j = penalised_count(); j < A_.columns(); ++j) {
      excess += std::abs(g[j]);
      imbalance += std::abs(g[j]) * residual_size_;
    }
    if (by_gap_) return penalty(g) + imbalance;
    return 2 * (std::sqrt(2 * penalty(g) * largest_norm_) + excess * largest_norm_);
  }

  DualityGap duality_gap(const widemargin::Residuals::Totals& totals, double unsolved, double primal,
                         double dual) const {
    const double u_error = kRounding * (residual_size_ + problem_.epsilon);
    const Index features = A_.X.features();
    const L2Model model = {loops<double>().dot(w_.data(), w_.data(), features), w_[features] * w_[features],
                           totals.scores / totals.scales, totals.targets / totals.scales};
    return {{totals.gap, totals.free_scales * u_error * (problem_.squared ? u_error : 1)},
            {unsolved, problem_.size() * totals.image_rounding / 2},
            primal,
            std::max(dual, solution_.dual),
            model.size(mean_norm_, problem_.constant)};
  }

  // Keeps the best points, and sets the aims of the steps that follow.
  Verdict measure() {
    const auto totals = whole_.totals();
    const std::vector<double> g = negative_gradient(whole_, w_);
    double primal = penalty(w_) + totals.loss, dual = totals.dual - penalty(whole_.image());
    for (Index j = penalised_count(); j < A_.columns(); ++j) {
      primal += w_[j] * problem_.totals[j - A_.X.features()];
      dual -= w_[j] * g[j];
    }
    const double unsolved = std::min(error_of(g), problem_.is_rough ? decrement_ : kInfinity);
    const double off_centre = by_gap_ ? totals.gap : 2 * totals.violation;
    const double total = unsolved + off_centre;
    const double allowed = by_gap_ ? problem_.gap_tol * std::abs(primal) / (1 + problem_.gap_tol) : problem_.tol * 0.8;
    double centre_aim = allowed, gradient_aim = allowed, left_to_solve = unsolved, error = 0;
    bool is_optimal = total <= allowed;
    if (certifies_model_) {
      const DualityGap gap = duality_gap(totals, unsolved, primal, dual);
      // Residuals that were computed afresh near the optimum are as good as the last digits of the data, and stay so.
      // Once is therefore enough, and a second time, with a large sigma, would undo the steps that resolve the model.
      if (drift_ != Drift::checked && gap.objective_error() <= problem_.gap_tol) {
        const bool may_have_drifted = drift_ == Drift::unchecked;
        drift_ = Drift::checked;
        if (may_have_drifted && !(gap.total() + drift_bound(unsolved) <= allowed)) {
          whole_.reset(w_, whole_.sigma(), whole_.centre());
          least_gap_ = kInfinity;
          solution_.dual = -kInfinity;
          return measure();
        }
      }
      // A gradient whose square underflows gives no Newton step. Weights that small move no residual, so they are A'b.
      if (unsolved == 0) add_scaled(1, g, w_);
      error = gap.error(least_gap_);
      least_gap_ = std::min(least_gap_, gap.total());
      is_optimal = error <= problem_.gap_tol;
      centre_aim = gap.rows_aim(problem_.gap_tol);
      gradient_aim = gap.weights_aim(problem_.gap_tol);
      left_to_solve = gap.weights.unexplained();
    }

    const double rounding = kObjectiveRounding * (penalty(w_) + std::abs(totals.dual));
    const bool has_sigma_grown = measured_sigma_ < whole_.sigma();
    const bool has_progressed = gain_ > rounding || dual > solution_.dual + rounding || total < least_error_ / 2 ||
                                (certifies_model_ && has_sigma_grown);
    measured_sigma_ = whole_.sigma();
    gain_ = 0;
    idle_ = has_progressed || is_optimal ? 0 : idle_ + 1;
    if (has_progressed) least_error_ = total;
    solution_.keep_if_better(w_, primal, error, is_optimal);
    if ((is_optimal && !certifies_model_) || dual > solution_.dual) {
      solution_.dual = dual;
      if (problem_.free_bias) solution_.b = whole_.b();
    }
    if (certifies_model_) {
      A_.pool.monitor().report(std::min(error, 1.0));
    } else {
      A_.pool.monitor().report(by_gap_ ? solution_.relative_gap() : total);
    }

    // A centre that was good enough stays so while its error is below the gradient's.
    const bool was_centred = small_decrement_ == 0;
    const double centre_limit = std::max(0.8 * centre_aim, was_centred ? left_to_solve : 0);
    const bool is_centred = whole_.is_exact() || off_centre <= centre_limit;
    small_error_ = (whole_.is_exact() ? 0.5 : 0.2) * gradient_aim;
    small_decrement_ = is_centred ? 0 : kLooseness * totals.distance;
    if (is_optimal) return Verdict::optimal;
    return is_centred ? Verdict::unsolved : Verdict::off_centre;
  }

  // A bound on what the rounding of all the updates to z and A'b may have taken from the duality gap.
  double drift_bound(double unsolved) const {
    const double steps = 2 * solution_.steps + 2, longest = std::sqrt(largest_norm_) + problem_.constant;
    const double z = largest_residual_ + travel_ * longest;
    const double z_error = kRoundoff<double> * (A_.columns() + steps) * z;
    const double changes = 2 * total_scale_ * (problem_.squared ? z : steps);
    const double image_error = kRoundoff<double> * (problem_.size() + steps) * changes * longest;
    return image_error * (std::sqrt(2 * unsolved) + image_error) +
           2 * total_scale_ * z_error * (problem_.squared ? z : 1);
  }

  // One Newton step against the gradient -g, which it adds to w. Returns the decrement: twice what the quadratic model
  // expected to gain.
  double step(Residuals& residuals, const std::vector<double>& g, std::vector<double>& w) {
    std::vector<double> direction = g;
    // The gap is quadratic in g, and the violation linear.
    const double share = small_error_ / error_of(g);
    const double enough = by_gap_ ? std::sqrt(share) : share;
    const double system_cycles = system_.solve(residuals.free(), residuals.sigma(), direction, std::min(enough, 0.5));
    spent_ += residuals.size() * (A_.X.row_cycles() + 10) + system_cycles;
    ++newton_steps_;
    count_cost(system_cycles, limits_, solution_);
    return move(residuals, g, direction, w);
  }

  double move(Residuals& residuals, const std::vector<double>& g, const std::vector<double>& direction,
              std::vector<double>& w) {
    const double decrement = dot(g, direction);
    if (!(decrement > 0 && std::isfinite(decrement))) return 0;
    const double t = residuals.move(direction, -decrement, 2 * penalty(direction));
    add_scaled(t, direction, w);
    if (&residuals == &whole_) {
      travel_ += t * std::sqrt(dot(direction, direction));
      gain_ += t * decrement / 2;
    }
    if (drift_ == Drift::none) drift_ = Drift::unchecked;
    return decrement;
  }

  // Makes one pass over all the variables. If few are near being free, its direction leads to the minimum over a
  // working set of those. Returns whether the subproblem is solved well enough.
  bool improve() {
    if constexpr (Residuals::kHasWorkingSets) return improve_by_working_set();
    return improve_by_whole();
  }

  bool improve_by_whole() {
    decrement_ = step(whole_, negative_gradient(whole_, w_), w_);
    return is_small(decrement_);
  }

  bool improve_by_working_set() {
    const double free = std::max<double>(whole_.free().size(), kReturningShare * free_before_centre_);
    free_before_centre_ = 0;
    const double count = working_factor_ * (free + std::min<double>(A_.columns(), free) + 32);
    if (count > kLargestWorkingShare * whole_.size()) return improve_by_whole();
    A_.pool.monitor().note("newton_working_sets");
    Residuals working(whole_, count);
    // The steps are added up apart from w, whose rounding would hide the last of them.
    std::vector<double> direction(w_.size()), g = negative_gradient(working, w_);
    double first = 0, decrement = 0;
    const double budget = kPassesPerWorkingSet * whole_.size() * (A_.X.row_cycles() + 20);
    spent_ = 0;
    while (spent_ < budget) {
      decrement = step(working, g, direction);
      std::vector<double> w = w_;
      add_scaled(1, direction, w);
      g = negative_gradient(working, w);
      if (first == 0) first = decrement;
      if (decrement > 2 * first) break;  // it is running off along a direction that only the others resist
      const double enough = std::max({small_decrement_, least_decrement(), kWorkingDepth * first});
      if (decrement <= enough || error_of(g) <= small_error_) break;
      if (has_run_out(solution_, limits_, A_.pool.monitor())) break;
    }
    const double whole_decrement = move(whole_, negative_gradient(whole_, w_), direction, w_);
    const double missed = whole_decrement > 0 ? whole_.slope_at_one() : 0;
    if (missed > kMostMissed * whole_decrement) working_factor_ *= 2;
    decrement_ = std::max(decrement, missed);
    return is_small(decrement_);
  }

  // |step|^2 <= decrement, so below this a step is shorter than the rounding of w. A certified model has no such floor,
  // since it may lie in weights far below the largest.
  double least_decrement() const { return certifies_model_ ? 0 : std::pow(kRoundoff<double>, 2) * 2 * penalty(w_); }

  bool is_small(double decrement) const {
    return small_decrement_ == 0 || decrement <= std::max(small_decrement_, least_decrement());
  }

  const DesignMatrix& A_;
  const LinearProblem& problem_;
  const LinearLimits& limits_;
  LinearSolution& solution_;
  NewtonSystem system_;
  Residuals whole_;
  std::vector<double> w_;
  Drift drift_ = Drift::none;
  const bool by_gap_ = problem_.gap_tol > 0;
  const bool certifies_model_ = by_gap_ && !problem_.is_rough;  // as certificate.h has it
  double least_gap_ = kInfinity;
  double hard_margin_sigma_ = 0;  // to fall back on, if a squared loss starts as itself and is very stiff
  double measured_sigma_ = 0;     // at the last measurement
  double residual_size_ = 1, mean_norm_ = 0, largest_norm_ = 0, last_sigma_ = 0;
  double small_error_ = 0;  // the error_of a gradient at which a subproblem counts as solved
  // The same for the Newton decrement. It is zero while the centre is good enough, and every step is then measured.
  double small_decrement_ = kInfinity;
  double working_factor_ = kWorkingFactor;
  double total_scale_ = 0, largest_residual_ = 0, travel_ = 0;  // for `drift_bound`
  double decrement_ = kInfinity;                                // of the last step
  double spent_ = 0;                                            // the cycles of the steps on this working set
  double gain_ = 0;                                             // the fall of the objective since the last measurement
  double least_error_ = kInfinity;
  Index free_before_centre_ = 0;
  Index newton_steps_ = 0;  // in this subproblem
  int idle_ = 0, subproblems_ = 0;
};

}  // namespace semismooth

// Improves the solution until it meets the problem's `tol`. `accuracy` is a guess at the start's relative gap.
// Its work grows with the cube of the features or of the free variables, and does not feel the scale of either.
template <class Design = DesignMatrix, class State = Residuals, class System = NewtonSystem>
void primal_newton(const Design& A, const LinearLimits& limits, double accuracy, LinearSolution& solution) {
  const PhaseTimer timer(A.pool.monitor(), "semismooth_newton");
  A.pool.monitor().note("semismooth_newton");
  semismooth::PrimalNewton<Design, State, System>(A, limits, solution).run(accuracy);
}

}  // namespace widemargin
