// Dual block coordinate descent, which minimises over one row's beta at a time (Keerthi et al., 2008). Newton's method
// takes over where that is slow, and gives the certificate.
#include "linear/crammer_singer.h"

#include "linear/bias_multipliers.h"
#include "linear/costs.h"
#include "linear/linear_systems.h"
#include "linear/revisits.h"

namespace widemargin {
namespace {

// As in coordinate_descent.cpp. Newton's method gains more from its start here.
constexpr double kRelaxation = 1.3, kShareOfNewton = 0.3, kPassesPerUnshrinking = 3;
// scikit-learn allows this problem a hundred times the sweeps of the others.
constexpr double kSweepsPerStep = 20;
// After this many sweeps, they go on only if Newton's method cannot factor its systems, and the gap is under this
// multiple of the dual objective.
constexpr double kTrialSweeps = 500, kHopelessGap = 100;
// From this many dense features on, each class's weights lie together, so that a visit reads only its own classes.
constexpr Index kWideRow = 32;

// Weights go from W[j * classes + c], where those of one feature lie together, to w[c * columns + j], and back.
void to_class_major(const double* W, Index columns, Index classes, double* w) {
  for (Index j = 0; j < columns; ++j) {
    for (Index c = 0; c < classes; ++c) w[c * columns + j] = W[j * classes + c];
  }
}

void to_feature_major(const double* w, Index columns, Index classes, double* W) {
  to_class_major(w, classes, columns, W);
}

// beta_c = min(x_c - level, [c = y]), at the level where that adds up to zero. The level falls from an upper bound
// until its free classes stay the same (Michelot, 1986).
void project(double* x, Index classes, Index y) {
  double level = std::min(x[y], *std::min_element(x, x + classes) + 1);
  Index count = classes + 1;  // of the free classes at the last level
  while (true) {
    const bool has_own = x[y] - level < 1;
    double sum = has_own ? x[y] : 1;
    Index found = has_own;
    for (Index c = 0; c < classes; ++c) {
      const bool is_below = (c != y) & (x[c] <= level);
      sum += either(is_below, x[c], 0);
      found += is_below;
    }
    if (found >= count || found == 0) break;
    count = found;
    level = sum / count;
    if (count == 1) {  // a vertex, which rounding must not blur
      const Index free = has_own ? y : std::min_element(x, x + classes) - x;
      for (Index c = 0; c < classes; ++c) x[c] = (c == y) - (c == free);
      return;
    }
  }
  for (Index c = 0; c < classes; ++c) x[c] = std::min<double>(x[c] - level, c == y);
}

class BlockDescent {
 public:
  BlockDescent(const MulticlassProblem& problem, LinearSolution& solution)
      : problem_(problem),
        A_(problem.A),
        k_(problem.classes),
        solution_(solution),
        W_(A_.columns() * k_),
        active_classes_(A_.problem.size() * k_),
        active_counts_(A_.problem.size()),
        u_(k_),
        next_(k_),
        biases_(k_),
        multipliers_(k_) {}

  void run(const LinearLimits& limits) {
    const PhaseTimer timer(A_.pool.monitor(), "crammer_singer_descent");
    A_.pool.monitor().note("crammer_singer_descent");
    const Index n = A_.problem.size(), side = A_.columns() * k_;
    // Newton's method must be left half of the steps.
    const LinearLimits own_limits = {limits.max_steps < 0 ? -1 : limits.max_steps / 2};
    solution_.b.resize(n * k_);
    std::vector<Index> active = unshrink();
    double unshrunk_at = 0;
    // A sweep only estimates the gap. It is measured once the estimate is below aim * gap_tol * size_share * dual.
    double aim = 0.5, size_share = 1;
    for (Index round = 0; !has_run_out(solution_, own_limits, A_.pool.monitor()); ++round) {
      const Index swept = length(active);
      std::vector<Index> few = descend(active, round);
      const double visits = cycles_ / visit_cycles(k_);  // in visits that take every class
      solution_.steps = std::ceil(visits / (n + kSweepOverhead) / kSweepsPerStep);
      update_biases();
      A_.pool.monitor().report(gap_ / gain_);
      const bool seems_optimal = gap_ + mismatch_ <= aim * A_.problem.gap_tol * size_share * gain_;
      if (!(cycles_ < kShareOfNewton * newton_cycles(limits))) break;
      const bool can_factor = factor_bytes(side) <= limits.bytes;
      if (visits > kTrialSweeps * n && (can_factor || gap_ > kHopelessGap * gain_)) break;
      if (!seems_optimal)
        revisit(std::move(few), swept, round, [&](auto& some, Index seed) { return descend_on(some, seed); });
      if (seems_optimal || visits > unshrunk_at + kPassesPerUnshrinking * n) {
        active = unshrink();
        unshrunk_at = visits;
      }
      if (!seems_optimal) continue;
      sweep(active, Pass::measure);
      const double size = std::min(model_size(), gain_);
      if (gap_ + mismatch_ <= 0.9 * A_.problem.gap_tol * size) break;
      size_share = size / gain_;
      aim *= 0.8;
    }
    solution_.w.resize(side);
    if (is_class_major_) {
      solution_.w = W_;
    } else {
      to_class_major(W_.data(), A_.columns(), k_, solution_.w.data());
    }
    for (Index c = 0; c < k_ && A_.problem.constant > 0; ++c) {
      solution_.w[(c + 1) * A_.columns() - 1] = biases_[c] / A_.problem.constant;
    }
    solution_.primal = gain_ + gap_;
    solution_.dual = gain_;
  }

 private:
  enum class Pass { descend, measure };

  double visit_cycles(Index classes) const {
    return 100 + 12 * classes + A_.X.row_entries() * (is_class_major_ ? classes / 3.0 + 1 : k_ / 3.0 + 3);
  }

  // Gives each row all the classes, with its own first. Returns all the rows.
  std::vector<Index> unshrink() {
    for (Index v = 0; v < A_.problem.size(); ++v) {
      std::int32_t* const classes = &active_classes_[v * k_];
      std::iota(classes, classes + k_, 0);
      std::swap(classes[0], classes[problem_.labels[v]]);
      active_counts_[v] = k_;
    }
    return first_indices(A_.problem.size());
  }

  // Newton's method takes some 60 steps. Each passes over the rows, and makes a factor or usually 100 iterations.
  double newton_cycles(const LinearLimits& limits) const {
    const Index side = A_.columns() * k_;
    const double by_iterations = 100 * iteration_growth_ * (4 * free_ * A_.X.row_cycles() + 4 * side);
    const double by_factor = factor_bytes(side) <= limits.bytes ? factor_cycles(side) : kInfinity;
    return 60 * (A_.problem.size() * visit_cycles(k_) / 2 + std::min(by_iterations, by_factor));
  }

  void update_biases() {
    mismatch_ = 0;
    for (Index c = 0; c < k_; ++c) {
      const double difference = A_.problem.constant * lagrangian_.update(biases_[c], multipliers_[c]);
      mismatch_ += difference * difference / 2;
    }
  }

  // After a sweep over all the rows.
  double model_size() const {
    const double constant = A_.problem.constant;
    const double bias = constant > 0 ? dot(biases_, biases_) / (constant * constant) : 0;
    const L2Model model = {dot(W_, W_), bias, scores_ / scales_, MulticlassProblem::kSquaredTargets};
    return model.size(lagrangian_.mean_norm, constant);
  }

  // A sweep that moves these rows. Returns those to revisit.
  std::vector<Index> descend(std::vector<Index>& rows, Index seed) {
    shuffle(rows.data(), length(rows), seed);
    const std::vector<Index> order = rows;
    sweep(rows, Pass::descend);
    return largest_gains(order, gains_.data());
  }

  // What a sweep of a few rows measures says nothing of the others, so the last whole sweep's measures stay.
  std::vector<Index> descend_on(std::vector<Index>& few, Index seed) {
    A_.pool.monitor().note("partial_sweeps");
    const double worst = worst_, free = free_;
    std::vector<Index> fewer = descend(few, seed);
    worst_ = worst;
    free_ = free;
    return fewer;
  }

  // Shrinks the rows whose beta is a vertex, and whose least u is below the next by more than half the worst violation.
  // In the others it shrinks the classes whose u lies that far above those of the free ones.
  void sweep(std::vector<Index>& active, Pass pass) {
    reach_ = worst_ / 2;
    worst_ = gap_ = free_ = scores_ = scales_ = 0;
    Index kept = 0;
    cycles_ += kSweepOverhead * visit_cycles(2);
    for (Index place = 0; place < length(active); ++place) {
      if (place % 256 == 255) A_.pool.monitor().check();
      const Index v = active[place];
      gains_[place] = 0;
      if (!(A_.problem.scale(v) > 0)) continue;
      cycles_ += visit_cycles(active_counts_[v]);
      const double before = gain_;
      const double distance = visit(v, pass);
      gains_[place] = gain_ - before;
      active[kept] = v;
      kept += distance <= reach_;
    }
    active.resize(kept);
  }

  // u_[a] = the row's product with the weights of classes[a].
  void multiply(Index row, const std::int32_t* classes, Index count) {
    if (is_class_major_) {
      for (Index a = 0; a < count; ++a) u_[a] = A_.X.dot(row, &W_[classes[a] * A_.columns()]);
      return;
    }
    A_.X.matrix().with_rows([&](const auto& X) { loops_for(X).row_times(X, row, W_.data(), k_, next_.data()); });
    for (Index a = 0; a < count; ++a) u_[a] = next_[classes[a]];
  }

  void add_to_weights(Index row, Index c, double factor) {
    if (is_class_major_) {
      A_.X.add(row, factor, &W_[c * A_.columns()]);
      return;
    }
    A_.X.for_each_entry(row, [line = &W_[c], k = k_, factor](Index j, double x) { line[j * k] += factor * x; });
  }

  // Returns the distance between the row's two least u if its beta is optimal, and otherwise zero.
  double visit(Index v, Pass pass) {
    const Index row = A_.problem.rows[v];
    const double scale = A_.problem.scale(v);
    double* const beta = &solution_.b[v * k_];
    std::int32_t* const classes = &active_classes_[v * k_];
    Index& count = active_counts_[v];
    multiply(row, classes, count);
    double least = kInfinity, second = kInfinity, highest_free = -kInfinity, squares = 0;
    for (Index a = 0; a < count; ++a) {
      const double bound = a == 0, score = u_[a] + biases_[classes[a]], u = bound - score;
      u_[a] = u;
      squares += score * score;
      second = std::min(second, std::max(least, u));
      least = std::min(least, u);
      highest_free = std::max(highest_free, either(beta[classes[a]] < bound, u, -kInfinity));
    }
    // Only the differences of u matter, and those of classes that nearly tie must keep their digits.
    double misfit = 0;
    Index kept = 0;
    for (Index a = 0; a < count; ++a) {
      const double u = u_[a];
      misfit += ((a == 0) - beta[classes[a]]) * (u - least);
      u_[kept] = u - least;
      classes[kept] = classes[a];
      kept += (a == 0) | (u <= highest_free + reach_);
    }
    count = kept;
    gap_ += scale * misfit;
    scores_ += scale * squares;
    scales_ += scale;
    worst_ = std::max(worst_, highest_free - least);
    if (highest_free == least) return second - least;
    if (pass == Pass::measure) return 0;

    const double curvature = std::max(scale * (A_.X.squared_norm(row) + lagrangian_.rate), 1e-30);
    for (Index a = 0; a < count; ++a) next_[a] = beta[classes[a]] + u_[a] * (kRelaxation / curvature);
    project(next_.data(), count, 0);
    for (Index a = 0; a < count; ++a) {
      const Index c = classes[a];
      const double change = next_[a] - beta[c];
      if (change == 0) continue;
      biases_[c] += lagrangian_.rate * scale * change;
      add_to_weights(row, c, scale * change);
      gain_ += scale * change * (u_[a] - curvature * change / 2);
      beta[c] = next_[a];
    }
    ++free_;
    return 0;
  }

  const MulticlassProblem& problem_;
  const DesignMatrix& A_;
  const Index k_;
  LinearSolution& solution_;
  const bool is_class_major_ = !A_.X.sparse() && A_.X.features() >= kWideRow;
  std::vector<double> W_;
  std::vector<std::int32_t> active_classes_;  // for each row, of which the first few count
  std::vector<Index> active_counts_;
  std::vector<double> gains_ = std::vector<double>(A_.problem.size());  // of the last sweep's visits, in their order
  double cycles_ = 0;                                                   // of all the sweeps
  std::vector<double> u_, next_, biases_, multipliers_;
  const BiasMultipliers lagrangian_{A_};
  const double iteration_growth_ = iteration_growth(A_);
  double worst_ = kInfinity, reach_ = 0, gap_ = 0, free_ = 0, gain_ = 0;
  double mismatch_ = 0;             // the part of the gap that is due to the biases
  double scores_ = 0, scales_ = 0;  // the sums of s |f|^2 and of s
};

}  // namespace

void MulticlassProblem::project(Index v, double* x) const { widemargin::project(x, classes, labels[v]); }

void MulticlassProblem::scores(const std::vector<double>& w, double* out) const {
  constexpr Index kBlock = 32;
  const Index n = A.problem.size();
  A.pool.run_ranges(n, kBlock, n * classes * A.X.row_cycles(), [&](Index first, Index last, int) {
    Index variables[kBlock];
    double column[kBlock];
    std::iota(variables, variables + kBlock, first);
    for (Index c = 0; c < classes; ++c) {
      A.dots({variables, last - first}, &w[c * A.columns()], column);
      for (Index v = first; v < last; ++v) out[v * classes + c] = column[v - first];
    }
  });
}

std::vector<double> MulticlassProblem::image(const std::vector<double>& beta) const {
  std::vector<std::vector<Index>> variables(classes);
  std::vector<std::vector<double>> amounts(classes);
  const std::vector<Index> nonzero = indices_where(length(beta), [&](Index k) { return beta[k] != 0; });
  for (const Index k : nonzero) {
    variables[k % classes].push_back(k / classes);
    amounts[k % classes].push_back(beta[k] * A.problem.scale(k / classes));
  }
  std::vector<double> w(classes * A.columns());
  A.pool.run(classes, length(nonzero) * A.X.row_cycles(),
             [&](Index c, int) { A.add(variables[c], amounts[c].data(), &w[c * A.columns()]); });
  return w;
}

LinearSolution crammer_singer(const MulticlassProblem& problem, const LinearLimits& limits, bool is_warm,
                              double* weights) {
  const Index k = problem.classes, columns = problem.A.columns();
  LinearSolution solution;
  BlockDescent(problem, solution).run(limits);
  // Weights say little of beta, so a start serves only where the sweeps have got nowhere.
  if (!(solution.relative_gap() < 0.5)) {
    if (is_warm) {
      to_class_major(weights, columns, k, solution.w.data());
    } else {
      std::fill(solution.w.begin(), solution.w.end(), 0.0);
    }
  }
  multiclass_newton(problem, limits, solution);
  // The optimum's weights add up to zero over the classes. No loss feels that sum, but huge features carry it into the
  // scores.
  for (Index j = 0; j < columns; ++j) {
    double mean = 0;
    for (Index c = 0; c < k; ++c) mean += solution.w[c * columns + j] / k;
    for (Index c = 0; c < k; ++c) solution.w[c * columns + j] -= mean;
    solution.primal -= k * mean * mean / 2;
  }
  to_feature_major(solution.w.data(), columns, k, weights);
  solution.w.clear();
  solution.b.clear();
  return solution;
}

}  // namespace widemargin
