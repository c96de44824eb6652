// The proximal point method on the dual of Crammer and Singer's problem, as semismooth_newton.h has for the hinge.
// With a centre c, a row has beta = project(c + sigma u). Each pair of its m free classes adds to the Hessian
// sigma s / m times the square of a . (w_c - w_e).
#include <utility>

#include "linear/crammer_singer.h"
#include "linear/line_search.h"
#include "linear/linear_systems.h"
#include "linear/normal_matrix.h"

namespace widemargin {
namespace {

// Sigma starts at the usual size of beta, within these limits, and grows by this factor. Faster growth needs fewer
// subproblems, and more steps for each.
constexpr double kLeastSigma = 1e-7, kFirstSigma = 0.25, kLastSigma = 1e8, kGrowth = 2.5;
// Tiny features need more: sigma may go on until sigma s |x|^2 is this.
constexpr double kResolvingStiffness = 1e4;
// Sigma grows by kFastGrowth while it is far too small to move beta: while the rows' part of the gap keeps
// kUnmovedShare of its size from one subproblem to the next, although the relative gap is below kNearGap.
constexpr double kFastGrowth = 20, kUnmovedShare = 0.98, kNearGap = 1e-3;
// A subproblem is solved once the Newton decrement is this share of the sum of s |beta - c|^2 / sigma at its start.
constexpr double kLooseness = 0.01;
constexpr int kMaxIdle = 6, kMaxSubproblemSteps = 30;

class MulticlassSystem {
 public:
  MulticlassSystem(const MulticlassProblem& problem, double bytes)
      : problem_(problem), A_(problem.A), k_(problem.classes), bytes_(bytes) {}

  // Replaces g by the Hessian's inverse times g, or by something near it. Returns the cost in cycles.
  double solve(const std::vector<double>& beta, double sigma, std::vector<double>& g) {
    const Index n = A_.problem.size();
    tied_.assign(k_, {});
    shares_.resize(n);
    double entries = 0, pairs = 0;
    for (Index v = 0; v < n; ++v) {
      Index count = 0;
      for (Index c = 0; c < k_; ++c) count += problem_.is_free(v, c, beta[v * k_ + c]);
      if (count < 2) continue;
      for (Index c = 0; c < k_; ++c) {
        if (problem_.is_free(v, c, beta[v * k_ + c])) tied_[c].push_back(v);
      }
      shares_[v] = sigma * A_.problem.scale(v) / count;
      entries += count;
      pairs += count * (count - 1) / 2;
    }
    const double iteration = 2 * entries * (A_.X.row_cycles() + 4) + 4 * length(g);
    double factor = kInfinity;
    if (factor_bytes(length(g)) <= bytes_) {
      factor = factor_cycles(length(g)) + pairs * NormalMatrix::cycles_per_variable(A_.X);
    }
    if (iterations_.favours_factor(factor, iteration) && solve_directly(g)) return factor;
    return iterations_.run(factor, iteration, [&](Index most) { return iterate(sigma, iteration, most, g); });
  }

 private:
  bool solve_directly(std::vector<double>& g) {
    A_.pool.monitor().note("normal_matrix");
    const Index d = A_.columns(), side = length(g);
    LinearProblem weighted = A_.problem;
    weighted.lower = weighted.upper = shares_.data();
    const DesignMatrix A(weighted, A_.X, A_.pool);
    std::vector<double> H(side * side), row(d);
    std::vector<Index> both;
    for (Index c = 0; c < k_; ++c) {
      for (Index e = c + 1; e < k_; ++e) {
        both.clear();
        std::set_intersection(tied_[c].begin(), tied_[c].end(), tied_[e].begin(), tied_[e].end(),
                              std::back_inserter(both));
        if (both.empty()) continue;
        NormalMatrix N(A);
        N.update(both, 0);
        const auto at = [&](Index a, Index i, Index b, Index j) -> double& {
          return H[(a * d + i) * side + b * d + j];
        };
        for (Index i = 0; i < d; ++i) {
          N.read_row(i, 1, row.data());
          for (Index j = i; j < d; ++j) {
            at(c, i, c, j) += row[j];
            at(e, i, e, j) += row[j];
            at(c, i, e, j) = at(c, j, e, i) = -row[j];
          }
        }
      }
    }
    return solve_by_cholesky(g, storage_, A_.pool, [&](Index i, double* out) {
      std::copy_n(&H[i * side + i], side - i, out + i);
      out[i] += 1;
    });
  }

  Index iterate(double sigma, double cycles, Index most, std::vector<double>& g) const {
    const Index d = A_.columns();
    // One diagonal for all the classes keeps their weights adding up to zero.
    std::vector<double> diagonal(d), sums(A_.problem.size());
    std::vector<std::vector<double>> scores(k_);
    for (Index c = 0; c < k_; ++c) {
      scores[c].resize(tied_[c].size());
      for (const Index v : tied_[c])
        A_.for_each_entry(v, [&](Index j, double x) { diagonal[j] += shares_[v] * x * x; });
    }
    for (double& item : diagonal) item = 1 / (1 + kDiagonalShare * item / k_);
    const auto multiply = [&](const std::vector<double>& x) {
      A_.pool.run(k_, cycles / 2, [&](Index c, int) { A_.dots(tied_[c], &x[c * d], scores[c].data()); });
      for (Index c = 0; c < k_; ++c) {
        for (const Index v : tied_[c]) sums[v] = 0;
      }
      for (Index c = 0; c < k_; ++c) {
        for (Index r = 0; r < length(tied_[c]); ++r) sums[tied_[c][r]] += scores[c][r];
      }
      std::vector<double> product = x;
      A_.pool.run(k_, cycles / 2, [&](Index c, int) {
        for (Index r = 0; r < length(tied_[c]); ++r) {
          const Index v = tied_[c][r];
          scores[c][r] = sigma * A_.problem.scale(v) * scores[c][r] - shares_[v] * sums[v];
        }
        A_.add(tied_[c], scores[c].data(), &product[c * d]);
      });
      return product;
    };
    return conjugate_gradients(g, diagonal, most, A_.pool, multiply);
  }

  const MulticlassProblem& problem_;
  const DesignMatrix& A_;
  const Index k_;
  const double bytes_;
  std::vector<std::vector<Index>> tied_;  // for each class, the rows in which it is one of several that are free
  std::vector<double> shares_;            // sigma s / m
  Buffer<double> storage_;
  IterationCount iterations_;
};

class MulticlassNewton {
 public:
  MulticlassNewton(const MulticlassProblem& problem, const LinearLimits& limits, LinearSolution& solution)
      : problem_(problem),
        A_(problem.A),
        n_(A_.problem.size()),
        k_(problem.classes),
        limits_(limits),
        solution_(solution),
        system_(problem, limits.bytes),
        w_(solution.w),
        beta_(std::move(solution.b)),
        x_(beta_.size()),
        along_(beta_.size()) {}

  void run() {
    choose_first_sigma();
    solution_.primal = kInfinity;
    solution_.dual = 0;
    image_ = problem_.image(beta_);
    double measured_sigma = sigma_;
    int idle = 0;
    for (int round = 0;; ++round) {
      const BestBounds before = best_bounds();
      const double misfit = measure();
      // While sigma grows, the steps may be too short for either bound to improve.
      const bool has_progressed = best_bounds().improve_on(before) || measured_sigma < sigma_;
      measured_sigma = sigma_;
      idle = has_progressed ? 0 : idle + 1;
      solution_.status = solution_.error <= A_.problem.gap_tol ? Status::converged : Status::stalled;
      if (solution_.status == Status::converged || idle == kMaxIdle) return;
      if (has_run_out(solution_, limits_, A_.pool.monitor())) return;
      // Once the rows' part of the gap is small the centre stays, and only the gradient's part is left to reduce.
      if (round > 0 && misfit <= 0.8 * measured_.rows_aim(A_.problem.gap_tol)) {
        solve_subproblem(0, 0.3 * measured_.weights_aim(A_.problem.gap_tol));
      } else {
        const double first_move = recentre(misfit);
        solve_subproblem(kLooseness * first_move, 0);
      }
    }
  }

 private:
  BestBounds best_bounds() const { return {solution_.primal, solution_.dual, least_gap_}; }

  // Takes Newton steps until their decrement or the squared gradient is small.
  void solve_subproblem(double small_decrement, double small_square) {
    for (int k = 0; k < kMaxSubproblemSteps; ++k) {
      if (has_run_out(solution_, limits_, A_.pool.monitor())) return;
      const double decrement = step();
      if (decrement <= small_decrement || dot(descent_, descent_) <= small_square) return;
    }
  }

  // Sigma is the mean of the positive beta_y, over the root of the start's relative gap. Also measures the rows.
  void choose_first_sigma() {
    double used = 0, support = 0, stiffness = 0;
    for (Index v = 0; v < n_; ++v) {
      const double own = beta_[v * k_ + problem_.labels[v]];
      used += own;
      support += own > 0;
      const double norm = A_.X.squared_norm(A_.problem.rows[v]);
      stiffness = std::max(stiffness, A_.problem.scale(v) * norm);
      mean_norm_ += norm / n_;
    }
    if (stiffness > 0) {
      score_size_ = std::min(n_ * stiffness, 1.0);
      last_sigma_ = std::clamp(kResolvingStiffness / stiffness, kLastSigma, 1e300);
    }
    const double accuracy = std::max(solution_.relative_gap(), 1e-8);
    // With no more rows than columns the margin may be hard, and beta is then as small as 1 / (s |x|^2).
    const double least_sigma = n_ <= A_.columns() ? std::min(kLeastSigma, 1 / stiffness) : kLeastSigma;
    const double usual_beta = used > 0 ? std::clamp(used / support, least_sigma, kFirstSigma) : kFirstSigma;
    sigma_ = usual_beta / std::sqrt(accuracy);
  }

  // Keeps the best bounds, from fresh scores. Leaves u - min u in `along_`, whose items are small where classes tie.
  // Returns the rows' part of the duality gap: the sum of s ([c = y] - beta_c) (u_c - min u).
  double measure() {
    problem_.scores(w_, along_.data());
    double loss = 0, own = 0, misfit = 0, scores = 0, scales = 0, misfit_rounding = 0, image_rounding = 0;
    for (Index v = 0; v < n_; ++v) {
      double* u = &along_[v * k_];
      const double* beta = &beta_[v * k_];
      const Index y = problem_.labels[v];
      const double scale = A_.problem.scale(v), squares = loops<double>().dot(u, u, k_);
      for (Index c = 0; c < k_; ++c) u[c] = (c == y) - u[c];
      const double least = *std::min_element(u, u + k_);
      Index free = 0;
      for (Index c = 0; c < k_; ++c) {
        u[c] -= least;
        misfit += scale * ((c == y) - beta[c]) * u[c];
        free += problem_.is_free(v, c, beta[c]);
      }
      loss += scale * u[y];
      own += scale * beta[y];
      scores += scale * squares;
      scales += scale;
      if (free > 1) misfit_rounding += scale * kRounding * (std::sqrt(squares) + score_size_);
      const double b_error = kRounding * scale * (free > 1 ? 1 : beta[y]);
      image_rounding += b_error * b_error * A_.squared_norm(v);
    }
    descent_ = image_;
    add_scaled(-1, w_, descent_);
    L2Model model = {0, 0, scores / scales, MulticlassProblem::kSquaredTargets};
    for (Index c = 0; c < k_; ++c) {
      const double* w = &w_[c * A_.columns()];
      model.coef += loops<double>().dot(w, w, A_.X.features());
      model.bias += w[A_.X.features()] * w[A_.X.features()];
    }

    const double primal = dot(w_, w_) / 2 + loss;
    solution_.dual = std::max(solution_.dual, own - dot(image_, image_) / 2);
    measured_ = {{misfit, misfit_rounding},
                 {dot(descent_, descent_) / 2, n_ * image_rounding},
                 primal,
                 solution_.dual,
                 model.size(mean_norm_, A_.problem.constant)};
    const double error = measured_.error(least_gap_);
    least_gap_ = std::min(least_gap_, measured_.total());
    solution_.keep_if_better(w_, primal, error, error <= A_.problem.gap_tol);
    A_.pool.monitor().report(std::min(solution_.error, 1.0));
    return misfit;
  }

  // Returns the size of beta's first move, in the units of the objective. Sigma grows unless the gap is falling fast.
  double recentre(double misfit) {
    const double share = misfit / last_misfit_;
    last_misfit_ = misfit;
    const bool is_unmoved = kUnmovedShare < share && share < 1 / kUnmovedShare && solution_.relative_gap() < kNearGap;
    if (share > 1.0 / 30) sigma_ = std::min((is_unmoved ? kFastGrowth : kGrowth) * sigma_, last_sigma_);
    const std::vector<double> centre = beta_;
    x_ = centre;
    add_scaled(sigma_, along_, x_);
    project(first_indices(n_));
    double distance = 0;
    for (Index v = 0; v < n_; ++v) {
      for (Index k = v * k_; k < (v + 1) * k_; ++k)
        distance += A_.problem.scale(v) * (beta_[k] - centre[k]) * (beta_[k] - centre[k]);
    }
    return std::min(distance / sigma_, measured_.total());
  }

  void project(Indices variables) {
    A_.pool.run_ranges(variables.size(), 256, 10.0 * k_ * variables.size(), [&](Index first, Index last, int) {
      for (const Index v : variables.slice(first, last - first)) {
        std::copy_n(&x_[v * k_], k_, &beta_[v * k_]);
        problem_.project(v, &beta_[v * k_]);
      }
    });
    image_ = problem_.image(beta_);
    descent_ = image_;
    add_scaled(-1, w_, descent_);
  }

  // Returns the Newton decrement.
  double step() {
    A_.pool.monitor().note("crammer_singer_newton");
    std::vector<double> direction = descent_;
    count_cost(system_.solve(beta_, sigma_, direction), limits_, solution_);
    ++solution_.steps;
    const double decrement = dot(descent_, direction), curvature = dot(direction, direction);
    if (!(decrement > 0 && std::isfinite(decrement))) return 0;
    problem_.scores(direction, along_.data());

    // A row whose beta is the same at both ends of the step has it all the way, and is not visited again.
    std::vector<Index> moving = first_indices(n_);
    std::vector<char> has_moved(n_);
    const double t = line_search(-decrement, 1, [&](double t) {
      const std::vector<double> sums =
          sum_in_parts(length(moving), 10 * k_, 2, A_.pool, [&](Index first, Index last, double* sum) {
            std::vector<double> scratch(k_);
            for (const Index v : Indices(moving).slice(first, last - first))
              has_moved[v] = add_slope(v, t, scratch.data(), sum);
          });
      if (t == 1) moving = indices_where(n_, [&](Index v) { return has_moved[v]; });
      return std::pair(t * curvature - decrement + sums[0], curvature + sums[1]);
    });
    add_scaled(t, direction, w_);
    add_scaled(-t * sigma_, along_, x_);
    project(moving);
    return decrement;
  }

  // Adds a row's part of the first and second derivatives at t. Returns whether its beta differs there.
  bool add_slope(Index v, double t, double* next, double* sums) const {
    const double *along = &along_[v * k_], *beta = &beta_[v * k_];
    for (Index c = 0; c < k_; ++c) next[c] = x_[v * k_ + c] - t * sigma_ * along[c];
    problem_.project(v, next);
    if (std::equal(beta, beta + k_, next)) return false;
    double slope = 0, count = 0, sum = 0, squares = 0;
    for (Index c = 0; c < k_; ++c) {
      const double is_free = problem_.is_free(v, c, next[c]);
      slope += along[c] * (beta[c] - next[c]);
      count += is_free;
      sum += is_free * along[c];
      squares += is_free * along[c] * along[c];
    }
    sums[0] += A_.problem.scale(v) * slope;
    sums[1] += A_.problem.scale(v) * sigma_ * (squares - sum * sum / std::max(count, 1.0));
    return true;
  }

  const MulticlassProblem& problem_;
  const DesignMatrix& A_;
  const Index n_, k_;
  const LinearLimits& limits_;
  LinearSolution& solution_;
  MulticlassSystem system_;
  std::vector<double> w_;
  std::vector<double> image_;             // the sum of s beta_c a, for each class c
  std::vector<double> descent_;           // image - w, which is minus the gradient
  std::vector<double> beta_, x_, along_;  // by row and class. x = c + sigma u.
  double sigma_ = 0, last_sigma_ = kLastSigma, last_misfit_ = 0, least_gap_ = kInfinity;
  double mean_norm_ = 0;
  double score_size_ = 1;  // of the scores that the features can give, up to the margin of 1
  DualityGap measured_ = {};
};

}  // namespace

void multiclass_newton(const MulticlassProblem& problem, const LinearLimits& limits, LinearSolution& solution) {
  const PhaseTimer timer(problem.A.pool.monitor(), "crammer_singer_newton");
  MulticlassNewton(problem, limits, solution).run();
}

}  // namespace widemargin
