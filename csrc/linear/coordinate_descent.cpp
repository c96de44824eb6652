// Dual coordinate descent with shrinking (Hsieh et al., 2008), on one problem or on one in each lane of a vector.
// It keeps w = X'b, so the duality gap is a sum over the variables, which each sweep estimates as it goes.
#include "linear/coordinate_descent.h"

#include <array>
#include <utility>

#include "linear/bias_multipliers.h"
#include "linear/costs.h"
#include "linear/revisits.h"

namespace widemargin {
namespace {

// Over-relaxation saves many sweeps where rows are alike, and costs a few where they are orthogonal.
constexpr double kRelaxation = 1.35, kSquaredRelaxation = 1.15;
// A variable at a bound is shrunk if its violation is below -kReach times the worst. A smaller share shrinks more
// variables, and more of them wrongly.
constexpr double kReach = 0.25;
// Shrunk variables are visited again after this many times n visits, in case they were shrunk wrongly.
constexpr double kPassesPerUnshrinking = 6;
// Sweeps that will not finish still give another method a start, which is worth this share of its cost.
constexpr double kShareOfNewton = 0.15;
// The multiple of the allowed gap from which one more sweep might end the fit.
constexpr double kNearEnd = 10;

// A random order in which short runs of neighbours stay together, and so share cache lines. Longer or fewer runs
// need more sweeps.
std::vector<Index> shuffled_runs(Indices variables, Index seed) {
  constexpr Index kLeastRuns = 1024, kLongestRun = 4;
  const Index run = std::clamp<Index>(variables.size() / kLeastRuns, 1, kLongestRun);
  std::vector<Index> runs = first_indices(ceil_div(variables.size(), run)), order(variables.size());
  shuffle(runs.data(), length(runs), seed);
  Index size = 0;
  for (const Index r : runs) {
    for (const Index v : variables.slice(r * run, run)) order[size++] = v;
  }
  return order;
}

// The state after a sweep, from which the rate of convergence is estimated.
struct Milestone {
  double visits;
  double log_error;  // the least so far
};

class CoordinateDescent {
 public:
  CoordinateDescent(const DesignMatrix& A, const SomeProblems& some)
      : A_(A),
        problem_(A.problem),
        n_(problem_.size()),
        d_(A.X.features()),
        lanes_(some.count),
        duals_(some.duals ? some.duals + some.first * n_ : nullptr),
        solutions_(lanes_) {
    const Index width = lanes_ == 1 ? 1 : round_up(lanes_, loops<double>().lanes);
    sweep_.width = width;
    sweep_.rows = problem_.rows.begin();
    sweep_.p = some.targets.is_empty() ? problem_.p : p_.zeros(n_ * width);
    sweep_.lower = problem_.lower;
    sweep_.upper = problem_.upper;
    sweep_.mirrors = some.targets.are_classes();
    sweep_.b = b_.zeros(n_ * width);
    sweep_.split = problem_.split;
    sweep_.squared_norms = A.X.squared_norms();
    sweep_.w = w_.zeros(d_ * width);
    sweep_.epsilon = problem_.epsilon;
    sweep_.squared = problem_.squared;
    for (Index l = 0; l < lanes_; ++l) {
      sweep_.own_weights[l] = some.targets.own_weight(some.first + l);
      sweep_.rest_weights[l] = some.targets.rest_weight(some.first + l);
      scores_[l] = targets_[l] = size_shares_[l] = 1;
    }
    for (Index v = 0; v < n_ && !some.targets.is_empty(); ++v) {
      for (Index l = 0; l < lanes_; ++l) p_[v * width + l] = some.targets.p(some.first + l, v, n_);
    }
    movable_ = indices_where(n_, [&](Index v) { return problem_.lower[v] < problem_.upper[v]; });
    sweep_.bias_rate = lagrangian_.rate;
    if (duals_ || problem_.start) start_from(duals_ ? duals_ : problem_.start);
  }

  std::vector<LinearSolution> run(const LinearLimits& limits) {
    LinearSolution& progress = solutions_[0];
    double visits = 0, unshrunk_at = 0, last_error = 0;
    bool has_sizes = false;
    unshrink();
    for (Index round = 0; !has_run_out(progress, limits, A_.pool.monitor()); ++round) {
      const Index swept = length(active_);
      visits += swept + kSweepOverhead;
      std::vector<Index> few = descend(round);
      update_biases();
      progress.steps = std::ceil(visits / (length(movable_) + kSweepOverhead));
      // The norms of w may cost as much as a sweep, so they are taken once the end seems near, and then by `certify`.
      if (!has_sizes && !problem_.free_bias && estimated_error() <= kNearEnd) {
        update_size_shares(squared_norms());
        has_sizes = true;
      }
      const double error = estimated_error();
      A_.pool.monitor().report(error * (problem_.free_bias ? problem_.tol : problem_.gap_tol));
      // The estimate lags by half a sweep or more.
      const double expected = problem_.free_bias ? error : error * std::min(1.0, std::sqrt(error / last_error));
      last_error = error;
      if (expected <= 1) {
        // With a free bias the caller certifies, so a sweep over every variable is enough.
        const bool is_solved = problem_.free_bias ? swept == length(movable_) : certify();
        if (is_solved) {
          progress.status = Status::converged;
          break;
        }
        if (problem_.free_bias) unshrink();
        visits += n_;
        unshrunk_at = visits;
      } else {
        visits += revisit(std::move(few), swept, round, [&](auto& some, Index seed) { return descend_on(some, seed); });
        if (visits > unshrunk_at + kPassesPerUnshrinking * n_) {
          unshrink();
          unshrunk_at = visits;
        }
      }
      if (!is_worth_going_on(visits, error, limits)) break;
    }
    if (progress.status != Status::converged) certify();
    return finish();
  }

 private:
  // `start` has each lane's b in turn. A penalised bias begins at its optimum for that b.
  void start_from(const double* start) {
    const double squared_constant = problem_.free_bias ? 0 : problem_.constant * problem_.constant;
    const Index width = sweep_.width;
    for (Index v = 0; v < n_; ++v) {
      double* const b = &b_[v * width];
      for (Index l = 0; l < lanes_; ++l) b[l] = start[l * n_ + v];
      if (std::count(b, b + lanes_, 0.0) == lanes_) continue;
      A_.X.for_each_entry(problem_.rows[v], [&](Index j, double x) {
        for (Index l = 0; l < width; ++l) w_[j * width + l] += b[l] * x;
      });
      for (Index l = 0; l < lanes_; ++l) multipliers_[0][l] += squared_constant * b[l];
    }
    std::copy_n(multipliers_[0], lanes_, sweep_.biases[0]);
  }

  // Another method takes over once the sweeps have cost a share of what it would, unless their rate promises an end
  // sooner. It must be left half of the steps.
  bool is_worth_going_on(double visits, double error, const LinearLimits& limits) {
    if (std::isnan(error)) return false;
    if (limits.max_steps >= 0 && 2 * solutions_[0].steps >= limits.max_steps) return false;
    // Unshrinking raises the error for a few sweeps, which says nothing of the rate.
    const double log_error = std::min(std::log(error), history_.empty() ? kInfinity : history_.back().log_error);
    history_.push_back({visits, log_error});
    // The error must fall to 1. Its logarithm is taken to go on falling as it has in the second half of the run.
    const Milestone halfway = history_[history_.size() / 2];
    const double fall = halfway.log_error - log_error;
    const double visits_left = fall > 0 ? (visits - halfway.visits) * std::max(log_error, 0.0) / fall : kInfinity;

    const double free = std::accumulate(sweep_.free, sweep_.free + lanes_, 0.0) / lanes_;
    const double support = problem_.free_bias ? n_ - std::count(b_.data(), b_.data() + n_, 0.0) : 0;
    const double other_cycles = std::min(newton_cycles(A_, free, limits), decomposition_cycles(A_, support));
    const double other_visits = other_cycles / visit_cycles(A_.X, lanes_);
    return visits < kShareOfNewton * other_visits || (visits_left < other_visits && visits < 2 * other_visits);
  }

  void unshrink() {
    active_ = movable_;
    if (sweep_.worst[0] == 0) std::fill_n(sweep_.reach, lanes_, kInfinity);
  }

  // Visits the active variables in the given order, and shrinks them.
  void sweep(Indices order, double relaxation) {
    sweep_.relaxation = relaxation;
    for (double* sums : {sweep_.worst, sweep_.loss, sweep_.gap, sweep_.free, sweep_.scores})
      std::fill_n(sums, sweep_.width, 0.0);
    const Index step = 1e7 / (visit_cycles(A_.X, lanes_) * lanes_) + 1;
    std::vector<Index> kept(std::min(step, order.size()));
    for (Index first = 0; first < order.size(); first += step) {
      if (first > 0) A_.pool.monitor().check();
      A_.X.matrix().with_rows([&](const auto& X) {
        const Indices some = order.slice(first, step);
        const Index count = loops_for(X).sweep(X, sweep_, some.begin(), some.size(), kept.data(), &gains_[first]);
        for (Index k = 0; k < count; ++k) is_kept_[kept[k]] = true;
      });
    }
    Index size = 0;
    for (const Index v : active_) {
      active_[size] = v;
      size += is_kept_[v];
      is_kept_[v] = false;
    }
    active_.resize(size);
    for (Index l = 0; l < lanes_; ++l) sweep_.reach[l] = kReach * sweep_.worst[l];
  }

  // A sweep that moves the active variables. Returns those to revisit.
  std::vector<Index> descend(Index seed) {
    const std::vector<Index> order = shuffled_runs(active_, seed);
    sweep(order, problem_.squared ? kSquaredRelaxation : kRelaxation);
    return largest_gains(order, gains_.data());
  }

  // What a sweep of a few variables measures says nothing of the others, so the last whole sweep's measures stay.
  std::vector<Index> descend_on(std::vector<Index>& few, Index seed) {
    A_.pool.monitor().note("partial_sweeps");
    const Sweep whole = sweep_;
    few.swap(active_);
    std::vector<Index> fewer = descend(seed);
    few.swap(active_);
    std::copy_n(whole.reach, lanes_, sweep_.reach);
    std::copy_n(whole.free, lanes_, sweep_.free);
    std::copy_n(whole.worst, lanes_, sweep_.worst);
    return fewer;
  }

  void update_biases() {
    worst_excess_ = 0;
    for (int g = 0; g < problem_.groups(); ++g) {
      for (Index l = 0; l < lanes_; ++l) {
        const double excess = lagrangian_.update(sweep_.biases[g][l], multipliers_[g][l]);
        worst_excess_ = std::max(worst_excess_, excess);
      }
    }
  }

  // As a multiple of what is allowed, for the worst lane.
  double estimated_error() const {
    if (problem_.free_bias) return 2 * std::max(sweep_.worst[0], lagrangian_.mean_norm * worst_excess_) / problem_.tol;
    double error = 0;
    for (Index l = 0; l < lanes_; ++l) {
      if (sweep_.gap[l] == 0) continue;
      const double allowed = problem_.gap_tol * size_shares_[l] * std::abs(sweep_.gain[l]);
      error = std::max(error, sweep_.gap[l] / allowed);
    }
    return error;
  }

  // |w|^2 in each lane, without the constant's weight.
  std::array<double, kMaxWidth> squared_norms() const {
    std::array<double, kMaxWidth> norms = {};
    if (lanes_ == 1) return {loops<double>().dot(w_.data(), w_.data(), d_)};
    for (Index j = 0; j < d_; ++j) {
      for (Index l = 0; l < lanes_; ++l) norms[l] += w_[j * sweep_.width + l] * w_[j * sweep_.width + l];
    }
    return norms;
  }

  double model_size(Index l, double squared_norm) const {
    const double weight = constant_weight(0, l);
    const L2Model model = {squared_norm, weight * weight, scores_[l], targets_[l]};
    return model.size(lagrangian_.mean_norm, problem_.constant);
  }

  void update_size_shares(const std::array<double, kMaxWidth>& norms) {
    for (Index l = 0; l < lanes_; ++l)
      size_shares_[l] = std::fmin(model_size(l, norms[l]) / std::abs(sweep_.gain[l]), 1.0);
  }

  // Finds each lane's objectives by a sweep that moves nothing. It also undoes shrinking where that was wrong.
  bool certify() {
    unshrink();
    sweep(movable_, 0);
    const auto norms = squared_norms();
    double sums[kMaxWidth] = {}, scales[kMaxWidth] = {}, targets[kMaxWidth] = {};
    for (Index v = 0; v < n_; ++v) {
      for (Index l = 0; l < lanes_; ++l) {
        sums[l] += b_[v * sweep_.width + l];
        const double p = sweep_.p[v * sweep_.width + l];
        const double scale = problem_.scale(v) * either(p > 0, sweep_.own_weights[l], sweep_.rest_weights[l]);
        scales[l] += scale;
        targets[l] += scale * p * p;
      }
    }
    bool are_all_within = true;
    for (Index l = 0; l < lanes_; ++l) {
      const double weight = problem_.free_bias ? 0 : constant_weight(0, l);
      const double mismatch = problem_.free_bias ? 0 : weight - problem_.constant * sums[l];
      const double gap = sweep_.gap[l] + mismatch * mismatch / 2;
      LinearSolution& solution = solutions_[l];
      solution.primal = (norms[l] + weight * weight) / 2 + sweep_.loss[l];
      solution.dual = solution.primal - gap;
      sweep_.gain[l] = solution.dual;
      scores_[l] = sweep_.scores[l] / scales[l];
      targets_[l] = targets[l] / scales[l];
      // A model that is lost in rounding is left to Newton's method.
      const DualityGap measured = {
          {sweep_.gap[l], 0}, {mismatch * mismatch / 2, 0}, solution.primal, solution.dual, model_size(l, norms[l])};
      solution.error = measured.error(kInfinity);
      are_all_within &= solution.error <= problem_.gap_tol;
    }
    update_size_shares(norms);
    return are_all_within;
  }

  double constant_weight(int g, Index l) const {
    return problem_.constant > 0 ? sweep_.biases[g][l] / problem_.constant : 0;
  }

  std::vector<LinearSolution> finish() {
    const LinearSolution progress = solutions_[0];
    for (Index l = 0; l < lanes_; ++l) {
      LinearSolution& solution = solutions_[l];
      solution.steps = progress.steps;
      const bool is_certified = !problem_.free_bias && solution.error <= problem_.gap_tol;
      solution.status = is_certified ? Status::converged : progress.status;
      solution.w.resize(A_.columns());
      for (Index j = 0; j < d_; ++j) solution.w[j] = w_[j * sweep_.width + l];
      for (int g = 0; g < problem_.groups(); ++g) solution.w[d_ + g] = constant_weight(g, l);
      for (Index v = 0; v < n_ && duals_; ++v) duals_[l * n_ + v] = b_[v * sweep_.width + l];
      const bool is_final = solution.status == Status::converged && !problem_.free_bias && !problem_.is_rough;
      if (is_final) continue;
      solution.b.resize(n_);
      for (Index v = 0; v < n_; ++v) solution.b[v] = b_[v * sweep_.width + l];
    }
    return std::move(solutions_);
  }

  const DesignMatrix& A_;
  const LinearProblem& problem_;
  const Index n_, d_, lanes_;
  double* const duals_;  // the first lane's, or null
  std::vector<LinearSolution> solutions_;
  Buffer<double> p_, b_, w_, gains_{n_};
  Sweep sweep_ = {};
  std::vector<Index> movable_, active_;
  std::vector<char> is_kept_ = std::vector<char>(n_);
  std::vector<Milestone> history_;
  // By lane, as last measured: those of `L2Model`, and the model's size over the objective.
  double scores_[kMaxWidth], targets_[kMaxWidth], size_shares_[kMaxWidth];
  double multipliers_[2][kMaxWidth] = {};
  const BiasMultipliers lagrangian_{A_};
  double worst_excess_ = 0;
};

}  // namespace

Index lanes_for(Index problems) {
  // Two vectors do more work for each cache line, and one leaves more for the threads to share.
  const Index lanes = loops<double>().lanes;
  const bool takes_two_vectors = lanes < 8 && problems >= 4 * lanes;
  return std::min<Index>(problems, takes_two_vectors ? 2 * lanes : lanes);
}

std::vector<LinearSolution> coordinate_descent(const DesignMatrix& A, const SomeProblems& problems,
                                               const LinearLimits& limits) {
  Monitor& monitor = A.pool.monitor();
  const PhaseTimer timer(monitor, "coordinate_descent");
  monitor.note("coordinate_descent", problems.count);
  if (problems.count > 1) monitor.note("problems_in_lanes", problems.count);
  return CoordinateDescent(A, problems).run(limits);
}

}  // namespace widemargin
