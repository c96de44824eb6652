#include "solver/decomposition.h"

#include <optional>
#include <utility>

#include "qp/tolerance.h"
#include "solver/cycle_detector.h"
#include "solver/newton.h"
#include "solver/smo.h"

namespace widemargin {
namespace {

// The steps aim this far inside the tolerance, which leaves room for the error of the gradient.
constexpr double kAim = 0.9;
// On this few variables a step costs far less than the call from Python, so the steps aim one digit further.
constexpr Index kTinyProblem = 32;
constexpr double kTinyAim = kAim / 16;
// The typical error of r, as a share of its bound. The bound is a worst case for float32, and an estimate for float64.
constexpr double kLikelyF32Error = 1.0 / 1024, kLikelyF64Error = 1.0 / 4;
// Rounds in a row that may gain nothing beyond rounding, and certificates in a row that may fail with no progress.
constexpr int kMaxFutileRounds = 8, kMaxFutileCertificates = 3;

class Decomposition {
 public:
  Decomposition(const Problem& problem, const Settings& settings, Gradient& gradient, bool may_be_asymmetric,
                Index steps, ThreadPool& pool)
      : problem_(problem),
        settings_(settings),
        gradient_(gradient),
        pool_(pool),
        may_be_asymmetric_(may_be_asymmetric),
        steps_(steps) {}

  Solution run() {
    for (;;) {
      if (const std::optional<Status> reason = reason_to_stop()) {
        if (!unshrink(*reason)) continue;
        if (const std::optional<Status> status = terminate(*reason)) return solution(*status);
        continue;
      }
      if (needs_newton_ && gradient_.use_f64()) continue;
      gradient_.shrink();
      Subproblem& sub = gradient_.candidates(needs_newton_);
      const double violation = violation_of(gradient_.ranges());
      if (is_hidden_by_rounding(sub, violation)) {
        refine(violation);
        continue;
      }
      const Progress progress = minimise(sub, target(sub, violation));
      const double discrepancy = gradient_.update(sub, cycles_of(sub, progress));
      record(sub, progress, violation, discrepancy);
    }
  }

 private:
  // Why no further round should be taken on the active set, if so. It is the status that the solve would end with.
  std::optional<Status> reason_to_stop() {
    const Ranges ranges = gradient_.ranges();
    monitor_.report(violation_of(ranges));
    monitor_.check();
    if (violation_of(ranges) <= aim_ * tolerance_(ranges)) return Status::converged;
    if (steps_left() <= 0) return Status::step_limit;
    if (monitor_.seconds_left() <= (settings_.will_resume ? 0 : gradient_.seconds_to_finish()))
      return Status::time_limit;
    if (std::exchange(is_stuck_, false)) return Status::stalled;
    return std::nullopt;
  }

  // Makes every variable active and returns true. At apparent convergence, returns false at the first new violator.
  bool unshrink(Status reason) {
    if (reason == Status::time_limit && settings_.will_resume) gradient_.give_up();
    while (gradient_.unshrink(tolerance_(gradient_.ranges()))) {
      if (reason == Status::converged && !looks_optimal()) return false;
    }
    return true;
  }

  // The one place where a solve ends. Returns nothing if it goes on.
  std::optional<Status> terminate(Status reason) {
    const bool is_late = reason == Status::time_limit && !looks_optimal();
    certificate_ = gradient_.certify(is_late ? kInfinity : tolerance_(gradient_.ranges()));
    tolerance_.update(certificate_.score_spread, certificate_.influence);
    tolerance_met_ = tolerance_(certificate_.ranges);
    if (certificate_.proves(tolerance_met_)) return Status::converged;
    if (reason == Status::time_limit || reason == Status::step_limit) return reason;
    if (monitor_.seconds_left() <= 0) return Status::time_limit;

    if (certificate_.violation <= tolerance_met_) aim_ /= 2;
    count_futile_certificates();
    if (futile_certificates_ > 0) gradient_.use_f64();
    if (futile_certificates_ < kMaxFutileCertificates) return std::nullopt;
    if (!certificate_.proves(tolerance_.at_rounding(certificate_.ranges))) return Status::stalled;
    tolerance_met_ = certificate_.bound;
    return Status::converged;
  }

  void count_futile_certificates() {
    const bool is_lower = certificate_.bound < kAim * lowest_bound_;
    const bool has_gained = std::exchange(gain_, 0) > certificate_.objective_error;
    // With an asymmetric kernel the gains add up to no objective, so they do not count as progress.
    futile_certificates_ = (is_lower || has_gained) && !may_be_asymmetric_ ? 0 : futile_certificates_ + !is_lower;
    lowest_bound_ = std::min(lowest_bound_, certificate_.bound);
  }

  Solution solution(Status status) {
    Solution solution;
    gradient_.finish(solution);
    solution.status = status;
    solution.violation = certificate_.violation;
    solution.rounding = std::isfinite(certificate_.violation) ? certificate_.bound - certificate_.violation : 0;
    solution.tolerance = tolerance_met_;
    solution.steps = steps_;
    return solution;
  }

  bool is_hidden_by_rounding(const Subproblem& sub, double violation) const {
    return !(violation_of(sub.ranges(likely_error(sub))) > violation / 2);
  }

  void refine(double violation) {
    futile_rounds_ = 0;
    is_stuck_ = !gradient_.refine(violation);
  }

  // The violation that a subproblem should reach.
  double target(const Subproblem& sub, double violation) const {
    const double goal = aim_ * tolerance_(gradient_.ranges());
    constexpr double kDepthWithEverything = 1e-6;  // then r is updated, which removes drift
    const double depth = sub.size() >= problem_.size() ? kDepthWithEverything
                         : sub.has_all_active          ? tuning_.depth_with_all_active
                                                       : tuning_.depth;
    // The last rounds aim below the goal, and lower still if variables outside the working set may undo some gain.
    return violation * depth > 2 * goal ? violation * depth : goal * (sub.has_all_active ? 0.9 : 0.6);
  }

  // Takes pair steps. Once a round of them exceeds the cost of Newton steps, this and later rounds take Newton steps.
  Progress minimise(Subproblem& sub, double target) {
    Progress progress;
    if (!needs_newton_ || is_indefinite_) {
      progress = smo(sub, target, std::min(pair_step_budget(sub.size()), steps_left()), tuning_, monitor_);
      needs_newton_ = !progress.reached;
    }
    if (!needs_newton_ || is_indefinite_ || sub.block.f32) return progress;
    const Index budget = std::min(steps_left() - progress.steps, 10 * sub.size());
    const std::optional<Progress> more = newton(sub, target, budget, drop_share_, tuning_, pool_);
    is_indefinite_ = !more;
    if (more) progress = {progress.steps + more->steps, progress.gain + more->gain, more->reached};
    needs_newton_ = progress.reached;
    return progress;
  }

  // Adds up a round's progress. Asks for more precision if its gain may be due to rounding or to an asymmetric kernel.
  void record(const Subproblem& sub, const Progress& progress, double violation, double discrepancy) {
    steps_ += progress.steps;
    gain_ += progress.gain;
    futile_rounds_ = progress.gain > gain_from_rounding(sub) ? 0 : futile_rounds_ + 1;
    if (sub.block.f32 && !(discrepancy < violation / 2)) needs_newton_ = true;
    const bool is_cycling = may_be_asymmetric_ && cycles_.detects(violation, sub, progress.gain, discrepancy);
    if (is_cycling || futile_rounds_ == kMaxFutileRounds) refine(violation_of(gradient_.ranges()));
  }

  // How much of a subproblem's gain the errors in r could explain. Infinite if nothing has moved.
  static double gain_from_rounding(const Subproblem& sub) {
    double gain = 0;
    for (Index i = 0; i < sub.size(); ++i) gain += either(sub.move(i) != 0, std::abs(sub.move(i)) * sub.error[i], 0);
    return sub.b != sub.initial_b ? gain * likely_error(sub) : kInfinity;
  }

  static double likely_error(const Subproblem& sub) { return sub.block.f32 ? kLikelyF32Error : kLikelyF64Error; }

  bool looks_optimal() const { return violation_of(gradient_.ranges()) <= tolerance_(gradient_.ranges()); }

  // The pair steps that take about as long as Newton steps on `size` variables.
  // Neighbourhoods are of a fixed size, whatever the working set's.
  Index newton_cost(Index size) const {
    return size * std::max(tuning_.pair_steps_before_newton, gradient_.goes_by_neighbourhoods() ? 0 : size / 32);
  }

  Index pair_step_budget(Index size) const {
    return newton_cost(size) + std::min<double>(gradient_.cycles_to_f64() / (size + 1), 4 * newton_cost(size));
  }

  double cycles_of(const Subproblem& sub, const Progress& progress) const {
    return 2.0 * sub.size() * (needs_newton_ ? newton_cost(sub.size()) / 4 : progress.steps);
  }

  Index steps_left() const {
    return settings_.max_steps < 0 ? std::numeric_limits<Index>::max() : settings_.max_steps - steps_;
  }

  const Problem& problem_;
  const Settings& settings_;
  const Tuning& tuning_ = settings_.tuning;
  Gradient& gradient_;
  ThreadPool& pool_;
  Monitor& monitor_ = pool_.monitor();
  const bool may_be_asymmetric_;
  Index steps_;

  Tolerance tolerance_{problem_};
  double aim_ = problem_.size() > kTinyProblem ? kAim : kTinyAim;
  Certificate certificate_;
  double tolerance_met_ = 0;

  bool needs_newton_ = false, is_indefinite_ = false;
  double drop_share_ = tuning_.newton_drop_share;

  CycleDetector cycles_;
  bool is_stuck_ = false;
  int futile_rounds_ = 0, futile_certificates_ = 0;
  double gain_ = 0;  // since the last certificate
  double lowest_bound_ = kInfinity;
};

}  // namespace

Solution decomposition(const Problem& problem, const Settings& settings, Gradient& gradient, bool may_be_asymmetric,
                       Index steps_taken, ThreadPool& pool) {
  return Decomposition(problem, settings, gradient, may_be_asymmetric, steps_taken, pool).run();
}

}  // namespace widemargin
