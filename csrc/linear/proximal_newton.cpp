// The proximal Newton method (Lee, Sun and Saunders, 2014), on a working set of features. Each step minimises the
// penalty plus the loss's quadratic model, whose Hessian is H = 2 A[F]' S A[F] for the free variables F.
// The dual asks for |A'b| <= 1 in every feature, so b scaled down to that bounds the optimum.
#include "linear/proximal_newton.h"

#include <utility>

#include "common/order_statistics.h"
#include "linear/lasso.h"
#include "linear/linear_systems.h"
#include "linear/normal_matrix.h"
#include "linear/residuals.h"

namespace widemargin {
namespace {

// Limits on the share of the violation that a step's model is left with.
constexpr double kDeepest = 0.01, kShallowest = 0.2;
// Fewer features at a time need more steps. More are mostly sent back to zero.
constexpr Index kLeastJoining = 100;
// Steps in a row that may make no progress.
constexpr int kMaxIdle = 4;
constexpr double kLeastSweeps = 10, kMaxSweeps = 500;
// The path begins at about this multiple of the C at which weights appear, and its first stage is solved to this gap.
// From stage to stage C grows, and the gap falls, by this factor. With more rows for each column the classes overlap,
// and the path only adds steps.
constexpr double kFirstStage = 100, kFirstGap = 0.3, kStageFactor = 3, kMostRowsPerColumn = 4;
constexpr double kLastShare = 0.5;  // of C, from which a stage is too near the end to be of use
constexpr int kMostStages = 30;

double l1_norm(const std::vector<double>& w) {
  return std::accumulate(w.begin(), w.end(), 0.0, [](double sum, double x) { return sum + std::abs(x); });
}

// factor N[features, features], whole.
std::vector<double> submatrix(const NormalMatrix& N, Index side, Indices features, double factor) {
  const Index count = features.size();
  std::vector<double> H(count * count), row(side);
  for (Index i = 0; i < count; ++i) {
    N.read_row(features[i], factor, row.data());
    for (Index j = i; j < count; ++j) H[i * count + j] = H[j * count + i] = row[features[j]];
  }
  return H;
}

class ProximalNewton {
 public:
  ProximalNewton(const DesignMatrix& A, const LinearLimits& limits, LinearSolution& solution)
      : A_(A), limits_(limits), solution_(solution), w_(solution.w), residuals_(A), normal_(A) {}

  void run() {
    w_.resize(A_.columns());
    residuals_.reset(w_, 2, {});
    bool is_fresh = true;         // whether the residuals are free of the rounding of updates
    bool has_exact_zeros = true;  // a step shorter than 1 stops before the zeros that the lasso found
    int idle = 0;
    while (true) {
      const BestBounds before = best_bounds();
      measure();
      idle = best_bounds().improve_on(before) ? 0 : idle + 1;
      const bool is_optimal = solution_.error <= A_.problem.gap_tol;
      if (is_optimal && (has_exact_zeros || idle > 0)) {
        solution_.status = Status::converged;
        if (is_fresh) return;
        residuals_.reset(w_, 2, {});
        solution_.dual = -kInfinity;
        is_fresh = true;
        continue;
      }
      solution_.status = Status::stalled;
      if (idle == kMaxIdle || has_run_out(solution_, limits_, A_.pool.monitor())) return;
      // The lasso is left with the share sqrt(|1 - P / previous P|) of its violation: less as the objective P settles.
      const double depth = std::sqrt(std::abs(1 - solution_.primal / before.primal));
      const double t = step(std::clamp(depth, kDeepest, kShallowest));
      has_exact_zeros = t == 1;
      is_fresh = false;
    }
  }

  const Residuals& residuals() const { return residuals_; }

 private:
  BestBounds best_bounds() const { return {solution_.primal, solution_.dual, least_gap_}; }

  // The dual point is t b, where t makes it feasible: t |A'b| <= 1 in every feature. Its gap is
  //
  //     (1 - t)^2 loss + sum of |w_j| - t w_j (A'b)_j.
  //
  // The weights of an optimum need not be unique, but its slacks are, and the sum of s (slack - optimal slack)^2 is at
  // most the gap. So the model's size is the sum of s (f - mean f)^2, in which the intercept has no part.
  void measure() {
    const Residuals::Totals totals = residuals_.totals();
    const std::vector<double>& image = residuals_.image();
    double largest = 0;
    for (const double item : image) largest = std::max(largest, std::abs(item));
    const double norm = l1_norm(w_);
    const double best_t = totals.loss > 0 ? std::max(1 + dot(w_, image) / (2 * totals.loss), 0.0) : 0;
    const double t = std::min(1 / largest, best_t);
    double gap = (1 - t) * (1 - t) * totals.loss;
    for (Index j = 0; j < length(w_); ++j)
      gap += std::abs(w_[j]) * std::max(1 - t * std::copysign(1.0, w_[j]) * image[j], 0.0);
    solution_.primal = norm + totals.loss;
    solution_.dual = std::max(solution_.dual, solution_.primal - gap);

    const double spread = totals.scores - totals.score_sum * (totals.score_sum / totals.scales);
    const double image_error = std::sqrt(A_.problem.size() * totals.image_rounding);
    const double rounding = image_error * (norm + image_error * totals.loss);
    const DualityGap measured = {{0, 0}, {gap, rounding}, solution_.primal, solution_.dual, spread};
    // A model of the intercept alone has no size, and is common, so a gap that rounding explains is not tried further.
    solution_.error = measured.error(0);
    least_gap_ = std::min(least_gap_, measured.total());
    A_.pool.monitor().report(std::min(solution_.error, 1.0));
  }

  // The support, and half as many again of the features that violate most, or all of them if there is room.
  // An optimum needs no more features than free variables, and more would make the model singular.
  std::vector<Index> working_features() const {
    const std::vector<double>& descent = residuals_.image();
    std::vector<Index> features = indices_where(A_.columns(), [&](Index j) { return w_[j] != 0; });
    std::vector<Index> others =
        indices_where(A_.columns(), [&](Index j) { return (w_[j] == 0) & (std::abs(descent[j]) > 1); });
    const Index height = residuals_.free().size();
    Index joining = length(features) / 2 + std::min<Index>(kLeastJoining, height / 4 + 8);
    if (keeps_matrix_ && A_.columns() <= height) joining = A_.columns();
    const Index count = std::min(length(others), joining);
    sort_greatest_first(others, count, [&](Index j) { return std::abs(descent[j]); });
    features.insert(features.end(), others.begin(), others.begin() + count);
    std::sort(features.begin(), features.end());
    return features;
  }

  // Whether keeping the normal matrix of all the features up to date would cost less than the last step on a block did.
  bool is_whole_matrix_cheaper(Indices free) const {
    const double side = A_.columns();
    if (1.5 * factor_bytes(side) > limits_.bytes) return false;
    return normal_.update_cycles(free) / 3 + 4 * side * side < last_cycles_ + 10 * free.size() * A_.X.row_cycles();
  }

  // Returns the length of the step.
  double step(double depth) {
    const Indices free = residuals_.free();
    if (!keeps_matrix_) keeps_matrix_ = is_whole_matrix_cheaper(free);
    const std::vector<Index> features = working_features();
    const std::vector<double> start = gather(w_.data(), features);
    std::vector<double> x = start, descent = gather(residuals_.image().data(), features);
    double worst = 0;
    for (Index k = 0; k < length(x); ++k) worst = std::max(worst, lasso_violation(x[k], descent[k]));
    if (keeps_matrix_) {
      normal_.update(free, 0);
      lasso_by_matrix(submatrix(normal_, A_.columns(), features, 2), std::min(kDeepest * worst, 0.5), A_.pool, x,
                      descent);
    } else {
      solve_on_block(features, std::clamp(A_.problem.gap_tol / 2, depth * worst, kShallowest * worst), x, descent);
    }

    // The penalty is convex, so the line search may use its chord: |w + t d|_1 <= |w|_1 + t (|w + d|_1 - |w|_1).
    std::vector<double> direction(w_.size());
    double slope = 0;
    for (Index k = 0; k < length(x); ++k) {
      direction[features[k]] = x[k] - start[k];
      // |x| - |start|, in a form that does not cancel.
      const double sign = std::copysign(1.0, x[k] != 0 ? x[k] : start[k]);
      const double crossing = sign * start[k] - std::abs(start[k]);
      slope += (sign - residuals_.image()[features[k]]) * (x[k] - start[k]) + crossing;
    }
    count_cost(keeps_matrix_ ? factor_cycles(length(features)) : last_cycles_, limits_, solution_);
    ++solution_.steps;
    if (!(slope < 0)) return 1;
    const double t = residuals_.move(direction, slope, 0, 1);
    add_scaled(t, direction, w_);
    return t;
  }

  // B = (2S)^(1/2) A[F, features], row by row.
  const SparseLines& block(Indices features) {
    std::vector<std::int32_t> place(A_.columns(), -1);
    for (Index k = 0; k < features.size(); ++k) place[features[k]] = k;
    SparseLines& B = block_;
    B.starts.resize(1);
    Index size = 0;
    for (const Index v : residuals_.free()) {
      const Index room = size + A_.X.entries_of(A_.problem.rows[v]) + 1;
      if (room > length(B.places)) {
        A_.pool.monitor().check();
        B.places.resize(2 * room);
        B.values.resize(2 * room);
      }
      const double root = std::sqrt(2 * A_.problem.scale(v));
      A_.for_each_entry(v, [&, places = B.places.data(), values = B.values.data()](Index j, double x) {
        places[size] = place[j];
        values[size] = root * x;
        size += (place[j] >= 0) & (x != 0);
      });
      B.starts.push_back(size);
    }
    return B;
  }

  // Runs coordinate descent on B's columns until it has cost as much as forming and factoring B'B, and then does that.
  void solve_on_block(Indices features, double goal, std::vector<double>& x, std::vector<double>& descent) {
    const SparseLines& B = block(features);
    const Index side = features.size(), height = B.lines();
    const double entries = B.starts.back();
    const double per_row = entries / std::max<Index>(height, 1);
    const double sweep_cycles = 5 * entries + 60 * side + 1;
    const double by_matrix = entries * std::min(per_row + 12, side * side / (12 * per_row + 1)) + factor_cycles(side);
    const bool fits = height > 0 && 1.5 * factor_bytes(side) <= limits_.bytes;
    Index most = kMaxSweeps;
    if (fits) {
      // Later steps need more sweeps than earlier ones, and gain more from being exact.
      const bool expects_factor = 2 * last_cycles_ > by_matrix;
      most = expects_factor ? 1 : std::min(by_matrix / sweep_cycles + kLeastSweeps, kMaxSweeps);
    }
    const Index sweeps = lasso_by_columns(B.transposed(side), height, goal, most, A_.pool.monitor(), x, descent);
    last_cycles_ = sweeps * sweep_cycles;
    if (sweeps < most || !fits) return;

    Matrix matrix = {height, side, B.values.data()};
    matrix.row_starts = B.starts.data();
    matrix.column_of = B.places.data();
    const LinearRows rows(matrix, false, A_.pool);
    const std::vector<Index> all = first_indices(height);
    const std::vector<double> ones(height, 1.0);
    LinearProblem unweighted;
    unweighted.rows = all;
    unweighted.lower = unweighted.upper = ones.data();
    unweighted.split = height;
    const DesignMatrix design(unweighted, rows, A_.pool);
    NormalMatrix gram(design);
    gram.update(all, 0);
    lasso_by_matrix(submatrix(gram, design.columns(), first_indices(side), 1), goal * kShallowest, A_.pool, x, descent);
    last_cycles_ += by_matrix;
  }

  const DesignMatrix& A_;
  const LinearLimits& limits_;
  LinearSolution& solution_;
  std::vector<double>& w_;
  Residuals residuals_;
  NormalMatrix normal_;
  SparseLines block_;
  bool keeps_matrix_ = false;
  double least_gap_ = kInfinity;
  double last_cycles_ = 0;  // of the last step on a block
};

// The factor on C from which a weight that is now zero would move.
double factor_to_next_feature(const DesignMatrix& A, const Residuals& residuals, const std::vector<double>& w) {
  double largest = 0;
  for (Index j = 0; j < A.X.features(); ++j) {
    if (w[j] == 0) largest = std::max(largest, std::abs(residuals.image()[j]));
  }
  return 1 / largest;
}

// The homotopy method (Xiao and Zhang, 2013): rough solutions along a rising C, each the start of the next. Where the
// rows can nearly be separated, a large C would first bring in far more features than the optimum has.
//
// Each stage is also a step of the method of multipliers, centred on the last stage's b: with the share r of C, its
// targets are p + (1 - r) b / (2 r s). Without that shift the slacks would have to fall as 1 / C, and the steps that
// overshoot them would throw rows out of F, which then return only one or two at a time.
void follow_path(const DesignMatrix& A, const LinearLimits& limits, LinearSolution& solution) {
  solution.w.resize(A.columns());
  Residuals start(A);
  start.reset(solution.w, 2, {});
  double share = kFirstStage * factor_to_next_feature(A, start, solution.w), gap = kFirstGap;
  const Index n = A.problem.size();
  std::vector<double> p(n), lower(n), upper(n), centre(n);
  LinearProblem stage = A.problem;
  stage.p = p.data();
  stage.lower = lower.data();
  stage.upper = upper.data();
  for (int count = 0; share < kLastShare && count < kMostStages; ++count) {
    A.pool.monitor().note("homotopy_stages");
    stage.gap_tol = std::max(gap, A.problem.gap_tol);
    for (Index v = 0; v < n; ++v) {
      lower[v] = share * A.problem.lower[v];
      upper[v] = share * A.problem.upper[v];
      const double shift = centre[v] != 0 ? (1 - share) * centre[v] / (2 * stage.scale(v)) : 0;
      p[v] = A.problem.p[v] + shift;
    }
    LinearSolution found;
    found.w = std::move(solution.w);
    found.steps = solution.steps;
    const DesignMatrix design(stage, A.X, A.pool);
    ProximalNewton method(design, limits, found);
    method.run();
    solution.w = std::move(found.w);
    solution.steps = found.steps;
    if (found.status != Status::converged) return;
    centre = method.residuals().b();
    share *= kStageFactor * std::max(1.0, factor_to_next_feature(A, method.residuals(), solution.w));
    gap /= kStageFactor;
  }
}

}  // namespace

void proximal_newton(const DesignMatrix& A, const LinearLimits& limits, LinearSolution& solution) {
  const PhaseTimer timer(A.pool.monitor(), "proximal_newton");
  A.pool.monitor().note("proximal_newton");
  if (A.problem.size() < kMostRowsPerColumn * A.columns()) follow_path(A, limits, solution);
  ProximalNewton(A, limits, solution).run();
}

}  // namespace widemargin
