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
// Now and then a float64 error reaches this multiple of the typical one.
constexpr double kUnlikelyError = 32;
// Rounds in a row that may gain nothing beyond rounding, and certificates in a row that may fail with no progress.
constexpr int kMaxFutileRounds = 8, kMaxFutileCertificates = 3;

class Decomposition {
 public:
  Decomposition(const Problem& problem, KernelMatrix& matrix, Gradient& gradient, Index steps)
      : problem_(problem), matrix_(matrix), gradient_(gradient), steps_(steps) {}

  Solution run() {
    for (;;) {
      if (const std::optional<Status> reason = reason_to_stop()) {
        if (!unshrink(*reason)) continue;
        if (const std::optional<Status> status = terminate(*reason)) return solution(*status);
        continue;
      }
      if (method_ == Method::newton && gradient_.use_f64()) continue;
      gradient_.unshrink_if_due();
      const double violation = violation_of(gradient_.ranges());
      std::vector<Subproblem>& sets = gradient_.select(method_, target(violation, tuning_.depth, false));
      if (is_hidden_by_rounding(sets[0], violation)) {
        refine(violation);
        continue;
      }
      const double cycles = minimise(sets, violation);
      record(sets, gradient_.update(method_, cycles), violation);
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
    const double seconds_needed = settings_.will_resume ? 0 : gradient_.seconds_to_finish();
    if (monitor_.seconds_left() <= seconds_needed) return Status::time_limit;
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
    // Steps that only chase their own rounding also report gains.
    const bool may_be_rounding = matrix_.is_f32() || rounding_cycles_.has_detected();
    const bool has_gained = std::exchange(gain_, 0) > certificate_.objective_error && !may_be_rounding;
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
    return !(violation_of(sub.ranges(likely_error())) > violation / 2);
  }

  void refine(double violation) {
    futile_rounds_ = 0;
    is_stuck_ = !gradient_.refine(violation);
  }

  // The violation that a subproblem should reach, which is usually `depth` times the whole one. The last rounds aim
  // below the goal, and lower still if variables outside the working set may undo some of the gain.
  double target(double violation, double depth, bool has_all_active) const {
    const double goal = aim_ * tolerance_(gradient_.ranges());
    return violation * depth > 2 * goal ? violation * depth : goal * (has_all_active ? 0.9 : 0.6);
  }

  double target_for(const Subproblem& set, double violation) const {
    constexpr double kDepthWithEverything = 1e-6;  // then r is updated, which removes drift
    switch (set.kind) {
      case Subproblem::Kind::first_whole:
      case Subproblem::Kind::whole:
      case Subproblem::Kind::all_active:
        return target(violation, set.size() >= problem_.size() ? kDepthWithEverything : tuning_.depth_with_all_active,
                      true);
      case Subproblem::Kind::neighbourhood:
        return target(violation_of(set.ranges()), tuning_.depth_of_neighbourhood, false);
      default:
        return target(violation, tuning_.depth, false);
    }
  }

  // Solves the sets, and returns about their cycles. The next round takes Newton steps if the sets that favour them
  // have taken most of the pair steps, or if any has done well with them.
  double minimise(std::vector<Subproblem>& sets, double violation) {
    monitor_.note("rounds");
    monitor_.note("neighbourhoods", sets[0].kind == Subproblem::Kind::neighbourhood);
    monitor_.note("several_working_sets", sets.size() > 1);
    const bool may_use_newton = !is_indefinite_;
    monitor_.note("several_newton_sets", sets.size() > 1 && method_ == Method::newton && may_use_newton);
    std::vector<Method> favoured(sets.size());
    matrix_.with_blocks(sets, [&](Index k) {
      favoured[k] = minimise(sets[k], target_for(sets[k], violation), length(sets), may_use_newton);
    });
    keep_within_step_limit(sets);
    double cycles = 0, steps = 0, steps_for_newton = 0;
    for (Index k = 0; k < length(sets); ++k) {
      const Subproblem& set = sets[k];
      cycles += 2.0 * set.size() * (method_ == Method::newton ? newton_cost(set) / 4 : set.progress.steps);
      steps += set.progress.steps + 1;
      if (favoured[k] == Method::newton) steps_for_newton += set.progress.steps + 1;
    }
    const double needed = method_ == Method::newton ? 0 : steps / 2;
    method_ = steps_for_newton > needed ? Method::newton : Method::pair_steps;
    return cycles;
  }

  // Each set may have taken all the steps that are left, since a share would let a limit that is never reached change
  // the path. The first sets that fit together are kept.
  void keep_within_step_limit(std::vector<Subproblem>& sets) const {
    Index kept = 0;
    for (Index left = steps_left(); kept < length(sets) && sets[kept].progress.steps <= left; ++kept) {
      left -= sets[kept].progress.steps;
    }
    sets.resize(std::max<Index>(kept, 1));
  }

  // Pair steps give way to Newton steps once they have cost as much, and Newton steps go on for as long as they reach
  // their target. Those need a float64 block. Returns the method that the set, which is one of `sets`, favours.
  Method minimise(Subproblem& set, double target, Index sets, bool may_use_newton) {
    const Index max_steps = steps_left();
    set.progress = {};
    if (method_ == Method::pair_steps || !may_use_newton) {
      const PhaseTimer timer(monitor_, "pair_steps");
      const bool is_attempt = set.kind == Subproblem::Kind::first_whole;
      const Index budget = is_attempt ? tuning_.first_whole_steps * set.size() : pair_step_budget(set, sets);
      set.progress = smo(set, target, std::min(budget, max_steps), tuning_, monitor_);
      monitor_.note("pair_steps", set.progress.steps);
      if (set.progress.reached || is_attempt) return Method::pair_steps;
      if (!may_use_newton || matrix_.is_f32()) return Method::newton;
    }
    const PhaseTimer timer(monitor_, "newton_steps");
    const Index budget = std::min(max_steps - set.progress.steps, 10 * set.size());
    const std::optional<Progress> more = newton(set, target, budget, tuning_, matrix_.pool());
    if (!more) {
      monitor_.note("indefinite");
      is_indefinite_ = true;
      return Method::pair_steps;
    }
    monitor_.note("newton_steps", more->steps);
    set.progress = {set.progress.steps + more->steps, set.progress.gain + more->gain, more->reached};
    return more->reached ? Method::newton : Method::pair_steps;
  }

  // Adds up a round's progress. Asks for more precision if its gain may be due to rounding or to an asymmetric kernel.
  void record(const std::vector<Subproblem>& sets, const RoundOutcome& outcome, double violation) {
    for (const Subproblem& set : sets) steps_ += set.progress.steps;
    gain_ += outcome.gain;
    const Subproblem& first = sets[0];
    const double from_rounding = gain_from_rounding(first);
    // Float32's bounds are far above its errors, so they would pass real gains for noise.
    const double noise = matrix_.is_f32() ? 0 : std::max(kUnlikelyError * from_rounding, certificate_.objective_error);
    rounding_cycles_.see(violation, first, noise);
    const bool has_gained = first.progress.gain > from_rounding && !rounding_cycles_.has_detected();
    futile_rounds_ = has_gained ? 0 : futile_rounds_ + 1;
    // Float32 steps that miss the true r by half of the violation make no headway.
    if (matrix_.is_f32() && !(outcome.discrepancy < violation / 2)) method_ = Method::newton;
    const bool is_cycling = may_be_asymmetric_ && cycles_.detects(violation, first, outcome.gain, outcome.discrepancy);
    if (is_cycling || futile_rounds_ == kMaxFutileRounds) refine(violation_of(gradient_.ranges()));
  }

  // How much of a subproblem's gain the errors in r could explain. Infinite if nothing has moved.
  double gain_from_rounding(const Subproblem& sub) const {
    double gain = 0;
    for (Index i = 0; i < sub.size(); ++i) gain += either(sub.move(i) != 0, std::abs(sub.move(i)) * sub.error[i], 0);
    return sub.b != sub.initial_b ? gain * likely_error() : kInfinity;
  }

  double likely_error() const { return matrix_.is_f32() ? kLikelyF32Error : kLikelyF64Error; }

  bool looks_optimal() const { return violation_of(gradient_.ranges()) <= tolerance_(gradient_.ranges()); }

  // The pair steps that take about as long as Newton steps. Those on a set that is no neighbourhood will be on all the
  // free variables, whose factor costs the cube of their number.
  Index newton_cost(const Subproblem& set) const {
    if (matrix_.is_small()) return set.size() * std::max(tuning_.small_steps_before_newton, set.size() / 64);
    const Index for_factor = set.kind == Subproblem::Kind::neighbourhood ? 0 : set.size() / 32;
    return set.size() * std::max(tuning_.pair_steps_before_newton, for_factor);
  }

  // The change to float64 has a cost too, which a round's sets share.
  Index pair_step_budget(const Subproblem& set, Index sets) const {
    const double for_f64 = gradient_.cycles_to_f64() / (sets * set.size() + 1);
    return newton_cost(set) + std::min<double>(for_f64, 4 * newton_cost(set));
  }

  Index steps_left() const {
    return settings_.max_steps < 0 ? std::numeric_limits<Index>::max() : settings_.max_steps - steps_;
  }

  const Problem& problem_;
  KernelMatrix& matrix_;
  Gradient& gradient_;
  const Settings& settings_ = matrix_.settings();
  const Tuning& tuning_ = settings_.tuning;
  Monitor& monitor_ = matrix_.pool().monitor();
  const bool may_be_asymmetric_ = matrix_.kernel().may_be_asymmetric();
  Index steps_;

  Tolerance tolerance_{problem_};
  double aim_ = problem_.size() > kTinyProblem ? kAim : kTinyAim;
  Certificate certificate_;
  double tolerance_met_ = 0;

  Method method_ = Method::pair_steps;
  std::atomic<bool> is_indefinite_{false};

  CycleDetector cycles_;
  RoundingCycleDetector rounding_cycles_{problem_.size()};
  bool is_stuck_ = false;
  int futile_rounds_ = 0, futile_certificates_ = 0;
  double gain_ = 0;  // since the last certificate
  double lowest_bound_ = kInfinity;
};

}  // namespace

Solution decomposition(const Problem& problem, KernelMatrix& matrix, Gradient& gradient, Index steps_taken) {
  return Decomposition(problem, matrix, gradient, steps_taken).run();
}

}  // namespace widemargin
