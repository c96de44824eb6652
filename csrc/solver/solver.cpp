// Steps are taken in float32 while that makes headway, since their error scales with the step. Float64 corrects the
// gradient (iterative refinement), takes over where float32 cannot go on, and has the last word on every fit.
#include "solver/solver.h"

#include <optional>
#include <utility>

#include "linear/linear_start.h"
#include "solver/knobs.h"
#include "solver/start.h"

namespace widemargin {
namespace {

// Up to this many variables, a problem is one float64 block.
constexpr Index kSmallProblem = 384;
// Descent aims this far inside the tolerance, which leaves room for the error of its gradient.
constexpr double kAim = 0.9;
// An r whose error bound is below this share of the tolerance is not computed again.
constexpr double kNegligible = 0.01;
// Certificates in a row that may fail with no progress between them.
constexpr int kMaxStrikes = 3;
// Stands in for an infinite bound, so that an unbounded problem runs into rounding and not into overflow.
constexpr double kLargestBound = 1e100;

class Solver {
 public:
  Solver(const Problem& problem, const Kernel& kernel, const Settings& settings, const Resources& resources,
         std::vector<double> start, Index steps)
      : problem_(problem),
        kernel_(kernel),
        settings_(settings),
        resources_(resources),
        everything_(first_indices(problem.size())),
        state_{Coefficients(problem.start_gradient ? std::vector<double>(problem.start, problem.start + problem.size())
                                                   : start)},
        fine_(problem),
        exact_(kernel.double_values(resources.team), problem.rows, {}, resources.team) {
    state_.steps = steps;
    state_.working_size = KNOB(Q0, 512);
    if (auto values = problem.size() > kSmallProblem ? kernel.single_values(resources.team) : nullptr) {
      rough_ = fine_;
      single_.emplace(problem, settings, std::move(values), resources, state_, rough_);
    } else {
      start_double();
    }
    if (problem.start_gradient) {
      std::copy_n(problem.start_gradient, problem.size(), ledger().r.begin());
      std::copy_n(problem.start_error, problem.size(), ledger().error.begin());
      std::fill(ledger().marks.begin(), ledger().marks.end(), state_.b.mark());
      for (const Index v : everything_) state_.b.set(v, start[v]);
    }
    wake();
  }

  Solution run() {
    Solution solution;
    solution.status = iterate();
    if (settings_.exact_gradient && single_) recompute(everything_);
    solution.violation = violation_of(active_.ranges());
    solution.rounding = violation_of(active_.ranges_with_error(1)) - solution.violation;
    solution.steps = state_.steps;
    if (single_) count_work(single_->gram());
    if (twice_) count_work(twice_->gram());
    count_work(exact_);
    solution.kernel_values = kernel_values_;
    solution.cache_hits = cache_hits_;
    solution.b = state_.b.values();
    solution.gradient = std::move(active_.r);
    solution.error = std::move(active_.error);
    return solution;
  }

 private:
  // Ends with every variable active and up to date.
  Status iterate() {
    double aim = kAim, best_bound = kInfinity, best_gain = 0;
    double first_aim = problem_.size() > kSmallProblem ? KNOB(EARLY, 10) : aim;
    for (int strikes = 0; strikes < kMaxStrikes;) {
      const Outcome outcome = descend(std::exchange(first_aim, aim));
      const double t0 = resources_.team.watch().seconds_used();
      wake();
      const double t1 = resources_.team.watch().seconds_used();
      const Ranges ranges = active_.ranges();
      const bool looks_optimal = violation_of(ranges) <= tolerance_of(problem_, ranges);
      if (KNOB(TRACE, 0)) std::fprintf(stderr, "wake %.2f ms outcome %d viol %.2e\n", (t1 - t0) * 1e3, (int)outcome, violation_of(ranges));
      if (outcome == Outcome::time_limit && !looks_optimal) return Status::time_limit;
      if (outcome == Outcome::reached && !looks_optimal) continue;

      const double bound = certify();
      const Ranges certified = active_.ranges();
      const double tol = tolerance_of(problem_, certified);
      if (KNOB(TRACE, 0)) std::fprintf(stderr, "certify %.2f ms viol %.2e bound %.2e values %ld\n", (resources_.team.watch().seconds_used() - t1) * 1e3, violation_of(certified), bound, exact_.values_computed());
      if (bound <= tol && !is_unbounded()) return Status::converged;
      if (outcome == Outcome::time_limit) return Status::time_limit;
      if (outcome == Outcome::step_limit) return Status::step_limit;

      if (violation_of(certified) <= tol) aim /= 2;
      first_aim = aim;
      const bool progressed = bound < kAim * best_bound || state_.gain - best_gain > objective_rounding();
      strikes = progressed && !kernel_.may_be_asymmetric() ? 0 : strikes + !(bound < kAim * best_bound);
      best_bound = std::min(best_bound, bound);
      best_gain = state_.gain;
      if (single_ && strikes > 0) start_double();
    }
    return Status::stalled;
  }

  // Descends from a state where everything is active, changing precision as needed.
  Outcome descend(double aim) {
    const Ranges ranges = active_.ranges();
    if (!is_cached() && settings_.shrinking && problem_.size() > kSmallProblem) {
      activate(active_.contenders(ranges, KNOB(REACH2, 0.5) * violation_of(ranges)));
    }
    double refined_at = kInfinity;
    while (single_) {
      const Outcome outcome = single_->run(aim);
      if (outcome != Outcome::imprecise && outcome != Outcome::stuck) return outcome;
      const double violation = violation_of(active_.ranges());
      recompute(active_.variables);
      if (KNOB(TRACE, 0)) std::fprintf(stderr, "refine %.2e -> %.2e\n", violation, violation_of(active_.ranges()));
      if (outcome == Outcome::stuck || !(violation < refined_at / 2)) start_double();
      refined_at = violation;
    }
    return twice_->run(aim);
  }

  void start_double() {
    if (single_) {
      count_work(single_->gram());
      single_.reset();
      rough_ = {};
      fine_.catch_up(active_.variables, state_.b, exact_);
      active_.load(active_.variables, problem_, state_.b, fine_);
    }
    Resources resources = resources_;
    resources.cache.store = nullptr;
    twice_.emplace(problem_, settings_, kernel_.double_values(resources.team), resources, state_, fine_);
  }

  void activate(std::vector<Index> variables) {
    active_.store(state_.b, ledger());
    active_.load(std::move(variables), problem_, state_.b, ledger());
  }

  // Undoes shrinking.
  void wake() {
    active_.store(state_.b, ledger());
    single_ ? rough_.catch_up(everything_, state_.b, single_->gram()) : fine_.catch_up(everything_, state_.b, exact_);
    active_.load(everything_, problem_, state_.b, ledger());
    constexpr Index kJournalPerVariable = 8;
    if (state_.b.journal_size() > kJournalPerVariable * problem_.size()) {
      state_.b.clear_journal();
      fine_.forget(everything_);
      active_.store(state_.b, ledger());
    }
  }

  // Gives active variables the best r that float64 can.
  void recompute(Indices variables) {
    if (variables.empty()) return;
    active_.store(state_.b, ledger());
    if (!single_) fine_.forget(variables);
    fine_.catch_up(variables, state_.b, exact_);
    if (single_) rough_.copy(variables, fine_);
    active_.load(active_.variables, problem_, state_.b, ledger());
  }

  // A bound on the violation of all variables, after recomputing those whose error bounds leave them in doubt.
  // The free ones go first: they fix the level, which clears most of the others.
  double certify() {
    const double tol = tolerance_of(problem_, active_.ranges());
    const auto is_rough = [&](Index v) { return active_.error[v] > kNegligible * tol; };
    std::vector<Index> free, doubtful;
    for (const Index v : everything_) {
      if (kernel_.may_be_asymmetric() || (active_.up[v] == active_.down[v] && is_rough(v))) free.push_back(v);
    }
    recompute(free);
    const Ranges inner = active_.ranges_with_error(-1);
    for (const Index v : everything_) {
      const Range& range = inner[problem_.group_of(v)];
      const double r = active_.r[v], doubt = active_.error[v] + tol;
      const bool may_be_extreme = r + active_.up[v] + doubt > range.max_up || r + active_.down[v] - doubt < range.min_down;
      if (may_be_extreme && is_rough(v) && !std::binary_search(free.begin(), free.end(), v)) doubtful.push_back(v);
    }
    recompute(doubtful);
    if (KNOB(TRACE, 0)) std::fprintf(stderr, "free %ld doubtful %ld\n", length(free), length(doubtful));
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

  template <class Real>
  void count_work(const Gram<Real>& gram) {
    kernel_values_ += gram.values_computed();
    cache_hits_ += gram.cache_hits();
  }

  bool is_cached() const { return resources_.cache.bytes > 0; }
  Ledger& ledger() { return single_ ? rough_ : fine_; }

  const Problem& problem_;
  const Kernel& kernel_;
  const Settings& settings_;
  const Resources& resources_;
  const std::vector<Index> everything_;
  SolverState state_;
  ActiveSet& active_ = state_.active;
  Ledger rough_, fine_;  // from float32 updates, and from float64 alone
  Gram<double> exact_;
  std::optional<Descent<float>> single_;
  std::optional<Descent<double>> twice_;
  Index kernel_values_ = 0, cache_hits_ = 0;
};

}  // namespace

Solution solve(const Problem& given, const Kernel& kernel, const Settings& settings, const Resources& given_resources) {
  const Index n = given.size();
  Problem problem = given;
  std::vector<double> lower(n), upper(n), b(n);
  for (Index v = 0; v < n; ++v) {
    lower[v] = std::max(given.lower[v], -kLargestBound);
    upper[v] = std::min(given.upper[v], kLargestBound);
  }
  problem.lower = lower.data();
  problem.upper = upper.data();
  Resources resources = given_resources;
  if (n <= kSmallProblem) resources.cache = {};

  if (problem.start) std::copy_n(problem.start, n, b.begin());
  make_feasible(problem, b);
  Index steps = 0;
  const LinearRows* linear = kernel.linear_rows();
  if (linear) problem.start_gradient = nullptr;  // a fresh one costs only a pass over the data
  if (linear && n > kSmallProblem) {
    steps = linear_start(problem, *linear, settings.max_steps, resources.team, b);
    make_feasible(problem, b);
  }
  Solution solution = Solver(problem, kernel, settings, resources, std::move(b), steps).run();
  if (linear && !linear->centre().empty()) {
    // Centring has moved every score by the same amount.
    const std::vector<double> w = linear->weighted_sum(problem.rows, solution.b.data(), resources.team);
    const double shift = loops<double>().dot(w.data(), linear->centre().data(), length(w));
    for (double& r : solution.gradient) r -= shift;
  }
  return solution;
}

}  // namespace widemargin
