// Steps are taken in float32 while that makes headway, since their error scales with the step. Float64 corrects the
// gradient (iterative refinement), takes over where float32 cannot go on, and has the last word on every fit.
#include "solver/solver.h"

#include <optional>
#include <utility>

#include "linear/linear_start.h"
#include "qp/feasibility.h"
#include "solver/held_out.h"
#include "solver/lookout.h"

namespace widemargin {
namespace {

// Up to this many variables, a problem is one float64 block.
constexpr Index kSmallProblem = 384;
// Descent aims this far inside the tolerance, which leaves room for the error of its gradient.
constexpr double kAim = 0.9;
// On this few variables a step costs far less than the call does, so a further digit is had for nothing.
constexpr Index kTinyProblem = 32;
constexpr double kTinyAim = kAim / 16;
// An r whose error bound is below this share of the tolerance is not computed again.
constexpr double kNegligible = 0.01;
// Where waking a variable takes fewer cycles than this, choosing among them does not pay.
constexpr double kLookCycles = 500;
// Certificates in a row that may fail with no progress between them.
constexpr int kMaxStrikes = 3;
// Stands in for an infinite bound, so that an unbounded problem runs into rounding and not into overflow.
constexpr double kLargestBound = 1e100;

class Solver {
 public:
  Solver(const Problem& problem, const Kernel& kernel, const Settings& settings, Worker& worker,
         const Tolerance& tolerance, std::vector<double> start, Index steps)
      : problem_(problem),
        kernel_(kernel),
        settings_(settings),
        worker_(worker),
        cache_(problem.size() > kSmallProblem ? worker.cache : CachePlan{}),
        everything_(first_indices(problem.size())),
        state_{Coefficients(problem.start_gradient ? std::vector<double>(problem.start, problem.start + problem.size())
                                                   : start),
               tolerance},
        fine_(problem),
        exact_(*worker.f64, problem.rows, {}, worker.pool) {
    state_.steps = steps;
    if (problem.size() > kSmallProblem && worker.f32) {
      rough_ = fine_;
      f32_.emplace(problem, settings, kernel, *worker.f32, cache_, worker, state_, rough_);
    } else {
      start_double();
    }
    if (problem.start_gradient) {
      std::copy_n(problem.start_gradient, problem.size(), ledger().r.begin());
      std::copy_n(problem.start_error, problem.size(), ledger().error.begin());
      std::fill(ledger().marks.begin(), ledger().marks.end(), state_.b.mark());
      for (const Index v : everything_) state_.b.set(v, start[v]);
    }
  }

  Solution run() {
    Solution solution;
    const bool is_measured = find_first_gradient();
    solution.status = is_measured ? iterate() : Status::time_limit;
    if (settings_.exact_gradient && f32_) {
      recompute(indices_where(problem_.size(), [&](Index v) { return active_.error[v] < kInfinity; }));
    }
    const Ranges ranges = active_.ranges();
    solution.tolerance = state_.tolerance(ranges);
    if (is_measured) {
      solution.violation = violation_of(ranges);
      solution.rounding = violation_of(active_.ranges_with_error(1)) - solution.violation;
    }
    if (solution.status == Status::stalled && is_certified(state_.tolerance.at_rounding(ranges))) {
      solution.status = Status::converged;
      solution.tolerance = solution.violation + solution.rounding;
    }
    solution.steps = state_.steps;
    solution.is_double = !f32_;
    solution.cache_hits = cache_hits_ + (f32_ ? f32_->gram().cache_hits() : f64_->gram().cache_hits());
    solution.b = state_.b.values();
    solution.gradient = std::move(active_.r);
    solution.error = std::move(active_.error);
    return solution;
  }

 private:
  // From a start that is not zero, this alone may outlast the time allowed. It then returns false, and the variables
  // that it has not reached get their group's level for r, with an infinite error.
  bool find_first_gradient() {
    const Monitor& monitor = worker_.pool.monitor();
    constexpr Index kSample = 2048;
    std::vector<Index> order = everything_;
    Index done = problem_.size();
    if (std::isfinite(monitor.seconds_left()) && state_.b.support_size() > 0 && !kernel_.linear_rows()) {
      shuffle(order.data(), length(order), 1);  // not the order in which the start was filled
      for (done = 0; done == 0 || (done < length(order) && monitor.seconds_left() > 0); done += kSample) {
        catch_up(Indices(order).slice(done, kSample));
      }
    }
    if (done < length(order)) {
      std::sort(order.begin(), order.begin() + done);
      active_.load({order.begin(), order.begin() + done}, problem_, state_.b, ledger());
      const Ranges ranges = active_.ranges();
      for (const Index v : Indices(order).slice(done, length(order))) {
        ledger().r[v] = ranges[problem_.group_of(v)].level();
        ledger().error[v] = kInfinity;
      }
      active_.load(everything_, problem_, state_.b, ledger());
      return false;
    }
    wake();
    return true;
  }

  // Starts and ends with every variable active and up to date.
  Status iterate() {
    state_.carried = active_.free_variables();
    state_.free_count = length(state_.carried);
    double aim = problem_.size() > kTinyProblem ? kAim : kTinyAim, best_bound = kInfinity, best_gain = 0;
    bool has_rehearsed = false;
    for (int strikes = 0; strikes < kMaxStrikes;) {
      const Index steps_before = state_.steps;
      const Outcome outcome = descend(aim);
      if (outcome != Outcome::review) restore_totals();
      const bool may_go_on = outcome == Outcome::review || (outcome == Outcome::reached && state_.steps > steps_before);
      if (may_go_on && is_worth_a_look()) {
        look();
        if (outcome == Outcome::review || !looks_optimal()) continue;
        // Float64 may yet disagree, which is better found before the far variables are paid for.
        if (f32_ && !std::exchange(has_rehearsed, true)) {
          refine(state_.tolerance(active_.ranges()));
          if (!looks_optimal()) continue;
        }
      }
      wake();
      if (outcome == Outcome::time_limit && !looks_optimal()) return Status::time_limit;
      if (outcome == Outcome::review || (may_go_on && !looks_optimal())) continue;

      const double bound = certify();
      state_.tolerance.update(state_.b.values(), active_.r, exact_);
      const Ranges certified = active_.ranges();
      const double tol = state_.tolerance(certified);
      if (is_certified(tol)) return Status::converged;
      if (outcome == Outcome::time_limit) return Status::time_limit;
      if (outcome == Outcome::step_limit) return Status::step_limit;

      if (violation_of(certified) <= tol) aim /= 2;
      const bool progressed = bound < kAim * best_bound || state_.gain - best_gain > objective_rounding();
      strikes = progressed && !kernel_.may_be_asymmetric() ? 0 : strikes + !(bound < kAim * best_bound);
      best_bound = std::min(best_bound, bound);
      best_gain = state_.gain;
      if (f32_ && strikes > 0) start_double();
    }
    return Status::stalled;
  }

  // Descends, changing precision as needed.
  Outcome descend(double aim) {
    const Ranges ranges = active_.ranges();
    if (!is_cached() && settings_.shrinking && problem_.size() > kSmallProblem) {
      activate(active_.contenders(ranges, 0));
    }
    while (f32_) {
      const Outcome outcome = f32_->run(aim);
      if (outcome != Outcome::imprecise && outcome != Outcome::crawling) return outcome;
      const double violation = violation_of(active_.ranges());
      if (outcome == Outcome::crawling || !(violation < std::exchange(refined_at_, violation) / 2)) {
        start_double();
      } else {
        refine(violation);
      }
    }
    return f64_->run(aim);
  }

  void start_double() {
    if (f32_) {
      cache_hits_ = f32_->gram().cache_hits();
      f32_.reset();
      rough_ = {};
      fine_.catch_up(active_.variables, state_.b, exact_);
      active_.load(active_.variables, problem_, state_.b, fine_);
    }
    cache_.store = nullptr;
    f64_.emplace(problem_, settings_, kernel_, *worker_.f64, cache_, worker_, state_, fine_);
  }

  void activate(std::vector<Index> variables) {
    active_.store(state_.b, ledger());
    active_.load(std::move(variables), problem_, state_.b, ledger());
  }

  // Steps keep the sums only to the rounding of the largest coefficients that they met, which may since have fallen.
  void restore_totals() {
    active_.store(state_.b, ledger());
    std::vector<double> b = state_.b.values();
    make_feasible(problem_, b);
    if (round_to_bounds(problem_, b, [&](Index v, double move) { return is_negligible(v, move); })) {
      make_feasible(problem_, b);
    }
    for (const Index v : everything_) state_.b.set(v, b[v]);
    catch_up(active_.variables);
    active_.load(active_.variables, problem_, state_.b, ledger());
  }

  // Whether moving a coefficient so far leaves its own score as it is, as far as the tolerance can tell.
  bool is_negligible(Index v, double move) {
    double diagonal;
    exact_.block({&v, 1}, &diagonal, 1);
    return std::abs(move * diagonal) <= kNegligible * state_.tolerance(active_.ranges());
  }

  void catch_up(Indices variables) {
    f32_ ? rough_.catch_up(variables, state_.b, f32_->gram()) : fine_.catch_up(variables, state_.b, exact_);
  }

  bool looks_optimal() const {
    const Ranges ranges = active_.ranges();
    return violation_of(ranges) <= state_.tolerance(ranges);
  }

  bool is_worth_a_look() const {
    return !is_cached() && !state_.b.is_journal_long() && kernel_.cycles() * state_.b.support_size() > kLookCycles;
  }

  // Undoes shrinking where it has likely been wrong.
  void look() {
    active_.store(state_.b, ledger());
    std::vector<Index> seen =
        lookout_.look(active_, state_.b, ledger(), [&](Indices variables) { catch_up(variables); });
    active_.load(std::move(seen), problem_, state_.b, ledger());
  }

  // Undoes shrinking.
  void wake() {
    active_.store(state_.b, ledger());
    catch_up(everything_);
    active_.load(everything_, problem_, state_.b, ledger());
    lookout_.reset();
    state_.tolerance.update(state_.b.values(), active_.r, exact_);
    if (state_.b.is_journal_long()) {
      state_.b.clear_journal();
      fine_.forget(everything_);
      active_.store(state_.b, ledger());
    }
  }

  // Gives active variables the best r that float64 can.
  void recompute(Indices variables) {
    if (variables.empty()) return;
    active_.store(state_.b, ledger());
    if (!f32_) fine_.forget(variables);
    fine_.catch_up(variables, state_.b, exact_);
    if (f32_) rough_.copy(variables, fine_);
    active_.load(active_.variables, problem_, state_.b, ledger());
  }

  // Recomputes the active variables whose error bounds leave them in doubt at this scale of violation. The first pass
  // trusts the extremes as they stand. The second does not, but seldom has anything left to do.
  void refine(double scale) {
    std::vector<char> done(active_.size());
    for (const bool trusting : {true, false}) {
      const Ranges ranges = trusting ? active_.ranges() : active_.ranges_with_error(-1);
      std::vector<Index> doubtful;
      for (Index a = 0; a < active_.size(); ++a) {
        const Range& range = ranges[a >= active_.split];
        const double r = active_.r[a], up = active_.up[a], down = active_.down[a];
        const double doubt = active_.error[a] + (trusting ? 2 * scale : 0);
        const bool is_clear = up != down && r + up + doubt <= range.max_up && r + down - doubt >= range.min_down;
        if (is_clear || done[a] || active_.error[a] <= kNegligible * scale) continue;
        doubtful.push_back(active_.variables[a]);
        done[a] = true;
      }
      recompute(doubtful);
    }
  }

  // A bound on the violation of all the variables, which must be active.
  double certify() {
    kernel_.may_be_asymmetric() ? recompute(everything_) : refine(state_.tolerance(active_.ranges()));
    return violation_bound();
  }

  bool is_certified(double tolerance) const {
    return violation_bound() <= tolerance && !is_unbounded() && meets_totals(problem_, state_.b.values());
  }

  double violation_bound() const {
    const bool is_finite = std::all_of(active_.r.begin(), active_.r.end(), [](double r) { return std::isfinite(r); });
    return is_finite ? violation_of(active_.ranges_with_error(1)) : kInfinity;
  }

  double objective_rounding() const {
    double sum = 0;
    for (const Index v : everything_) sum += std::abs(state_.b[v]) * active_.error[v];
    return sum;
  }

  bool is_unbounded() const {
    const std::vector<double>& b = state_.b.values();
    return std::any_of(b.begin(), b.end(), [](double x) { return std::abs(x) >= kLargestBound; });
  }

  bool is_cached() const { return cache_.bytes > 0; }
  Ledger& ledger() { return f32_ ? rough_ : fine_; }

  const Problem& problem_;
  const Kernel& kernel_;
  const Settings& settings_;
  Worker& worker_;
  CachePlan cache_;
  const std::vector<Index> everything_;
  SolverState state_;
  ActiveSet& active_ = state_.active;
  Ledger rough_, fine_;  // from float32 updates, and from float64 alone
  Gram<double> exact_;
  Lookout lookout_{problem_};
  std::optional<Descent<float>> f32_;
  std::optional<Descent<double>> f64_;
  double refined_at_ = kInfinity;  // the violation at the last refinement
  Index cache_hits_ = 0;           // of a precision that has ended
};

Solution solve_from_start(Problem problem, const Kernel& kernel, const Settings& settings, Worker& worker) {
  const Index n = problem.size();
  std::vector<double> lower(n), upper(n), b(n);
  for (Index v = 0; v < n; ++v) {
    lower[v] = std::max(problem.lower[v], -kLargestBound);
    upper[v] = std::min(problem.upper[v], kLargestBound);
  }
  problem.lower = lower.data();
  problem.upper = upper.data();
  if (problem.start) std::copy_n(problem.start, n, b.begin());
  make_feasible(problem, b);
  const Tolerance tolerance(problem);
  Index steps = 0;
  if (kernel.linear_rows() && n > kSmallProblem) {
    Problem absolute = problem;
    absolute.tol = tolerance.initial();
    steps = linear_start(absolute, *kernel.linear_rows(), settings.max_steps, worker.pool, b);
    make_feasible(problem, b);
  }
  // Without a kink every untouched variable of a regression would be free, and none could be shrunk or left out of a
  // Newton step. This one is lost in the rounding of r.
  for (Index v = 0; v < n && problem.epsilon == 0; ++v) {
    if (lower[v] < 0 && upper[v] > 0) problem.epsilon = std::numeric_limits<double>::min();
  }
  return Solver(problem, kernel, settings, worker, tolerance, std::move(b), steps).run();
}

// Calls use(a Gram without a cache), in float32 if that is allowed and the kernel has it.
template <class Use>
void with_gram(const Problem& problem, bool may_be_single, Worker& worker, Use use) {
  if (may_be_single && worker.f32) {
    Gram<float> gram(*worker.f32, problem.rows, {}, worker.pool);
    return use(gram);
  }
  Gram<double> gram(*worker.f64, problem.rows, {}, worker.pool);
  use(gram);
}

}  // namespace

Solution solve(Problem problem, const Kernel& kernel, const Settings& settings, Worker& worker) {
  const Index values_before = worker.values_computed();
  const LinearRows* linear = kernel.linear_rows();
  if (linear) problem.start_gradient = nullptr;  // a fresh one costs only a pass over the data

  Solution solution;
  if (HeldOut held(problem); problem.size() > kSmallProblem && held.applies()) {
    Problem reduced;
    with_gram(problem, true, worker, [&](auto& gram) { reduced = held.reduce(gram); });
    solution = solve_from_start(reduced, kernel, settings, worker);
    // Where the problem's own rows needed float64, so do these.
    const bool may_be_single = !settings.exact_gradient && !solution.is_double;
    with_gram(problem, may_be_single, worker, [&](auto& gram) { held.restore(solution, gram); });
  } else {
    solution = solve_from_start(problem, kernel, settings, worker);
  }
  solution.kernel_values = worker.values_computed() - values_before;

  if (linear && !linear->centre().empty()) {
    // Centring has moved every score by the same amount.
    const std::vector<double> w = linear->weighted_sum(problem.rows, solution.b.data(), worker.pool);
    const double shift = loops<double>().dot(w.data(), linear->centre().data(), length(w));
    for (double& r : solution.gradient) r -= shift;
  }
  return solution;
}

}  // namespace widemargin
