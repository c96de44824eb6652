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
// A variable is shrunk if it presses against its bound by this share of the worst violation. Less must be undone more.
constexpr double kReach = 0.25;
// Shrunk variables are visited again after this much work, in case they were shrunk wrongly.
constexpr double kPassesPerWaking = 6;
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

class CoordinateDescent {
 public:
  CoordinateDescent(const DesignMatrix& A, const OwnClasses& classes)
      : A_(A), problem_(A.problem), n_(problem_.size()), d_(A.X.features()), count_(classes.count), solutions_(count_) {
    const Index width = count_ == 1 ? 1 : round_up(count_, loops<double>().lanes);
    s_ = {width,
          problem_.rows.begin(),
          problem_.p,
          problem_.lower,
          problem_.upper,
          classes.labels,
          b_.zeros(n_ * width),
          problem_.split,
          A.X.squared_norms(),
          w_.zeros(d_ * width),
          problem_.epsilon,
          problem_.squared};
    for (Index l = 0; l < count_; ++l) {
      s_.classes[l] = classes.first + l;
      s_.own_weights[l] = classes.labels ? classes.weights[classes.first + l] : 1;
      s_.rest_weights[l] = 1;
      scores_[l] = targets_[l] = size_shares_[l] = 1;
    }
    movable_ = indices_where(n_, [&](Index v) { return problem_.lower[v] < problem_.upper[v]; });
    s_.bias_rate = lagrangian_.rate;
    if (problem_.start) {
      std::copy_n(problem_.start, n_, b_.data());
      for (Index v = 0; v < n_; ++v) {
        if (b_[v] != 0) A.X.add(problem_.rows[v], b_[v], w_.data());
      }
    }
  }

  std::vector<LinearSolution> run(const LinearLimits& limits) {
    LinearSolution& progress = solutions_[0];
    double visits = 0, woken_at = 0, last_error = 0;
    bool has_sizes = false;
    wake();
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
        if (problem_.free_bias ? swept == length(movable_) : certify()) {
          progress.status = Status::converged;
          break;
        }
        if (problem_.free_bias) wake();
        woken_at = visits += n_;
      } else {
        visits += revisit(std::move(few), swept, round, [&](auto& some, Index seed) { return descend_on(some, seed); });
        if (visits > woken_at + kPassesPerWaking * n_) {
          wake();
          woken_at = visits;
        }
      }
      if (!is_worth_going_on(visits, error, limits)) break;
    }
    if (progress.status != Status::converged) certify();
    return finish();
  }

 private:
  // Another method takes over once the sweeps have cost a share of what it would, unless their rate promises an end
  // sooner. It must be left half of the steps.
  bool is_worth_going_on(double visits, double error, const LinearLimits& limits) {
    if (std::isnan(error) || (limits.max_steps >= 0 && 2 * solutions_[0].steps >= limits.max_steps)) return false;
    // Woken variables raise the error for a few sweeps, which says nothing of the rate.
    const double least = std::min(std::log(error), history_.empty() ? kInfinity : history_.back().second);
    history_.push_back({visits, least});
    const auto [earlier_visits, earlier] = history_[history_.size() / 2];
    const double fall = earlier - least;
    const double left = fall > 0 ? (visits - earlier_visits) * std::max(least, 0.0) / fall : kInfinity;
    const double free = std::accumulate(s_.free, s_.free + count_, 0.0) / count_;
    const double support = problem_.free_bias ? n_ - std::count(b_.data(), b_.data() + n_, 0.0) : 0;
    const double rival =
        std::min(newton_cycles(A_, free, limits), decomposition_cycles(A_, support)) / visit_cycles(A_.X, count_);
    return visits < kShareOfNewton * rival || (left < rival && visits < 2 * rival);
  }

  void wake() {
    active_ = movable_;
    if (s_.worst[0] == 0) std::fill_n(s_.reach, count_, kInfinity);
  }

  // Visits the active variables in the given order, and shrinks them.
  void sweep(Indices order, double relaxation) {
    s_.relaxation = relaxation;
    for (double* sums : {s_.worst, s_.loss, s_.gap, s_.free, s_.scores}) std::fill_n(sums, s_.width, 0.0);
    const Index step = 1e7 / (visit_cycles(A_.X, count_) * count_) + 1;
    std::vector<Index> kept(std::min(step, order.size()));
    for (Index first = 0; first < order.size(); first += step) {
      if (first > 0) A_.pool.monitor().check();
      A_.X.matrix().with_rows([&](const auto& X) {
        const Indices some = order.slice(first, step);
        const Index count = loops_for(X).sweep(X, s_, some.begin(), some.size(), kept.data(), &gains_[first]);
        for (Index k = 0; k < count; ++k) is_kept_[kept[k]] = true;
      });
    }
    Index size = 0;
    for (const Index v : active_) {
      active_[size] = v;
      size += std::exchange(is_kept_[v], false);
    }
    active_.resize(size);
    for (Index l = 0; l < count_; ++l) s_.reach[l] = kReach * s_.worst[l];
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
    const Sweep whole = s_;
    few.swap(active_);
    std::vector<Index> fewer = descend(seed);
    few.swap(active_);
    std::copy_n(whole.reach, count_, s_.reach);
    std::copy_n(whole.free, count_, s_.free);
    std::copy_n(whole.worst, count_, s_.worst);
    return fewer;
  }

  void update_biases() {
    worst_excess_ = 0;
    for (int g = 0; g < problem_.groups(); ++g) {
      for (Index l = 0; l < count_; ++l)
        worst_excess_ = std::max(worst_excess_, lagrangian_.update(s_.biases[g][l], multipliers_[g][l]));
    }
  }

  // As a multiple of what is allowed, for the worst lane.
  double estimated_error() const {
    if (problem_.free_bias) return 2 * std::max(s_.worst[0], lagrangian_.mean_norm * worst_excess_) / problem_.tol;
    double error = 0;
    for (Index l = 0; l < count_; ++l) {
      if (s_.gap[l] != 0)
        error = std::max(error, s_.gap[l] / (problem_.gap_tol * size_shares_[l] * std::abs(s_.gain[l])));
    }
    return error;
  }

  // |w|^2 in each lane, without the constant's weight.
  std::array<double, kMaxWidth> squared_norms() const {
    std::array<double, kMaxWidth> norms = {};
    if (count_ == 1) return {loops<double>().dot(w_.data(), w_.data(), d_)};
    for (Index j = 0; j < d_; ++j) {
      for (Index l = 0; l < count_; ++l) norms[l] += w_[j * s_.width + l] * w_[j * s_.width + l];
    }
    return norms;
  }

  double model_size(Index l, double squared_norm) const {
    const double weight = constant_weight(0, l);
    return L2Model{squared_norm, weight * weight, scores_[l], targets_[l]}.size(lagrangian_.mean_norm,
                                                                                problem_.constant);
  }

  void update_size_shares(const std::array<double, kMaxWidth>& norms) {
    for (Index l = 0; l < count_; ++l) size_shares_[l] = std::fmin(model_size(l, norms[l]) / std::abs(s_.gain[l]), 1.0);
  }

  // Finds each lane's objectives by a sweep that moves nothing. It also undoes shrinking where that was wrong.
  bool certify() {
    wake();
    sweep(movable_, 0);
    const auto norms = squared_norms();
    double sums[kMaxWidth] = {}, scales[kMaxWidth] = {}, targets[kMaxWidth] = {};
    for (Index v = 0; v < n_; ++v) {
      const double label = s_.labels ? s_.labels[v] : -1;
      for (Index l = 0; l < count_; ++l) {
        sums[l] += b_[v * s_.width + l];
        const double scale = problem_.scale(v) * either(label == s_.classes[l], s_.own_weights[l], 1);
        scales[l] += scale;
        targets[l] += scale * problem_.p[v] * problem_.p[v];
      }
    }
    bool are_all_within = true;
    for (Index l = 0; l < count_; ++l) {
      const double weight = problem_.free_bias ? 0 : constant_weight(0, l);
      const double mismatch = problem_.free_bias ? 0 : weight - problem_.constant * sums[l];
      const double gap = s_.gap[l] + mismatch * mismatch / 2;
      LinearSolution& solution = solutions_[l];
      solution.primal = (norms[l] + weight * weight) / 2 + s_.loss[l];
      solution.dual = s_.gain[l] = solution.primal - gap;
      scores_[l] = s_.scores[l] / scales[l];
      targets_[l] = targets[l] / scales[l];
      // A model that is lost in rounding is left to Newton's method.
      const DualityGap measured = {
          {s_.gap[l], 0}, {mismatch * mismatch / 2, 0}, solution.primal, solution.dual, model_size(l, norms[l])};
      solution.error = measured.error(kInfinity);
      are_all_within &= solution.error <= problem_.gap_tol;
    }
    update_size_shares(norms);
    return are_all_within;
  }

  double constant_weight(int g, Index l) const {
    return problem_.constant > 0 ? s_.biases[g][l] / problem_.constant : 0;
  }

  std::vector<LinearSolution> finish() {
    const LinearSolution progress = solutions_[0];
    for (Index l = 0; l < count_; ++l) {
      LinearSolution& solution = solutions_[l];
      solution.steps = progress.steps;
      solution.status = !problem_.free_bias && solution.error <= problem_.gap_tol ? Status::converged : progress.status;
      solution.w.resize(A_.columns());
      for (Index j = 0; j < d_; ++j) solution.w[j] = w_[j * s_.width + l];
      for (int g = 0; g < problem_.groups(); ++g) solution.w[d_ + g] = constant_weight(g, l);
      if (solution.status == Status::converged && !problem_.free_bias) continue;
      solution.b.resize(n_);
      for (Index v = 0; v < n_; ++v) solution.b[v] = b_[v * s_.width + l];
    }
    return std::move(solutions_);
  }

  const DesignMatrix& A_;
  const LinearProblem& problem_;
  const Index n_, d_, count_;
  std::vector<LinearSolution> solutions_;
  Buffer<double> b_, w_, gains_{n_};
  Sweep s_;
  std::vector<Index> movable_, active_;
  std::vector<char> is_kept_ = std::vector<char>(n_);
  std::vector<std::pair<double, double>>
      history_;  // the visits so far and the log of the least error, after each sweep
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
  return std::min<Index>(problems, problems >= 4 * lanes && lanes < 8 ? 2 * lanes : lanes);
}

std::vector<LinearSolution> coordinate_descent(const DesignMatrix& A, const OwnClasses& classes,
                                               const LinearLimits& limits) {
  Monitor& monitor = A.pool.monitor();
  const PhaseTimer timer(monitor, "coordinate_descent");
  monitor.note("coordinate_descent", classes.count);
  if (classes.count > 1) monitor.note("problems_in_lanes", classes.count);
  return CoordinateDescent(A, classes).run(limits);
}

}  // namespace widemargin
