// The proximal point method on the dual, with each subproblem solved in the primal by a semismooth Newton method
// (after Li, Sun and Toh, 2018). With residuals u = p - Xw - bias, a centre c and a step sigma, let
//
//     b(u) = shrink_into_box(c + sigma u, sigma epsilon).
//
// The subproblem is to find w and the biases at which w = X'b and b meets its totals. That is the minimum of a convex,
// piecewise quadratic function, whose Hessian needs only the rows with b(u) free. Its b is the next centre.
// Newton steps do not feel the scale of the features, and b reaches its bounds exactly.
#include "linear/linear_start.h"
#include "linear/normal_matrix.h"
#include "qp/cholesky.h"

namespace widemargin {
namespace {

// A faster growth of sigma needs fewer subproblems, and more Newton steps for each.
constexpr double kSigmaGrowth = 4;
// Limits on sigma |x|^2, by which the rounding of u is multiplied on its way back to the scores.
constexpr double kFirstStiffness = 1e9, kLastStiffness = 1e12;
constexpr int kMaxSubproblems = 40, kMaxNewtonSteps = 100, kMaxLineSteps = 60;
constexpr double kRidge = 0x1p-44;

class PrimalNewton {
 public:
  PrimalNewton(const Problem& problem, const LinearRows& X, ThreadPool& pool, std::vector<double>& b)
      : problem_(problem),
        X_(X),
        pool_(pool),
        n_(problem.size()),
        d_(X.features()),
        b_(b),
        centre_(b),
        u_(problem.p, problem.p + n_),
        along_(n_),
        w_(d_),
        image_(X.weighted_sum(problem.rows, b.data(), pool)) {}

  Index run(Index max_steps) {
    double width = 0, largest_norm = 0;
    for (Index v = 0; v < n_; ++v) {
      width += (problem_.upper[v] - problem_.lower[v]) / n_;
      largest_norm = std::max(largest_norm, X_.squared_norm(problem_.rows[v]));
    }
    if (largest_norm == 0 || width == 0) return 0;
    // At first a variable crosses its box as its residual crosses a good part of the targets' range.
    const auto [least, greatest] = std::minmax_element(problem_.p, problem_.p + n_);
    sigma_ =
        std::min(kSigmaGrowth * width / (*greatest > *least ? *greatest - *least : 1), kFirstStiffness / largest_norm);

    Index steps = 0;
    for (int subproblem = 0; subproblem < kMaxSubproblems; ++subproblem) {
      bool solved = false;
      update_b();
      for (int k = 0; k < kMaxNewtonSteps && !solved; ++k, ++steps) {
        pool_.monitor().check();
        if (steps == max_steps || pool_.monitor().seconds_left() <= 0) break;
        solved = !step();
      }
      // b is a good dual point only at a subproblem's solution.
      if (!solved) {
        b_ = centre_;
        break;
      }
      double moved = 0;
      for (Index v = 0; v < n_; ++v) moved = std::max(moved, std::abs(b_[v] - centre_[v]));
      pool_.monitor().report(2 * moved / sigma_);
      if (2 * moved / sigma_ <= problem_.tol / 2) break;
      centre_ = b_;
      sigma_ = std::min(sigma_ * kSigmaGrowth, kLastStiffness / largest_norm);
    }
    return steps;
  }

 private:
  double b_at(Index v, double u) const {
    return shrink_into_box(centre_[v] + sigma_ * u, sigma_ * problem_.epsilon, problem_.lower[v], problem_.upper[v]);
  }
  bool is_free(Index v, double b) const { return box_of(problem_, v).is_free(b); }

  // Brings b, X'b and the free set in line with u. Returns whether any variable has left its piece.
  bool update_b() {
    next_.resize(n_);
    for (const int g : {0, 1}) {
      double sum = 0;
      for (Index v = g ? problem_.split : 0; v < (g ? n_ : problem_.split); ++v) sum += next_[v] = b_at(v, u_[v]);
      excess_[g] = sum - problem_.totals[g];
    }
    free_ = indices_where(n_, [&](Index v) { return is_free(v, next_[v]); });
    std::vector<Index> rows = indices_where(n_, [&](Index v) { return next_[v] != b_[v]; });
    std::vector<double> amounts(rows.size());
    bool switched = false;
    for (Index k = 0; k < length(rows); ++k) {
      const Index v = rows[k];
      const double next = next_[v];
      switched = switched || !is_free(v, next) || !is_free(v, b_[v]) || (problem_.epsilon > 0 && next * b_[v] < 0);
      rows[k] = problem_.rows[v];
      amounts[k] = next - b_[v];
      b_[v] = next;
    }
    const std::vector<double> change = X_.weighted_sum(rows, amounts.data(), pool_);
    for (Index k = 0; k < d_; ++k) image_[k] += change[k];
    return switched;
  }

  // One Newton step with an exact line search. Returns false once the subproblem is solved.
  bool step() {
    const Index side = d_ + 2;
    const std::vector<double> normal = normal_matrix(problem_, X_, free_, pool_);
    factor_.clear();
    for (Index i = 0; i < side; ++i) {
      double* row = factor_.row(i);
      for (Index j = i; j < side; ++j) row[j] = sigma_ * normal[i * side + j];
      // A bias with no free variable has no curvature. The line search finds how far it should go.
      row[i] = i < d_ ? (row[i] + 1) * (1 + kRidge) : std::max(row[i] * (1 + kRidge), sigma_);
    }
    if (!factor_.extend(side, pool_)) return false;
    std::vector<double> downhill(side);
    for (Index k = 0; k < d_; ++k) downhill[k] = image_[k] - w_[k];
    std::copy_n(excess_, 2, &downhill[d_]);
    std::vector<double> direction = downhill;
    double* const vectors[] = {direction.data()};
    factor_.solve_transposed({vectors, 1});
    factor_.solve(direction.data());

    const Loops<double>& simd = loops<double>();
    const double slope = -simd.dot(downhill.data(), direction.data(), side);
    if (!(slope < 0)) return false;
    X_.times(problem_.rows, direction.data(), along_.data(), pool_);
    double longest = 0;
    for (Index v = 0; v < n_; ++v) {
      along_[v] += direction[d_ + problem_.group_of(v)];
      longest = std::max(longest, std::abs(along_[v]));
    }
    const double t = line_search(slope, simd.dot(direction.data(), direction.data(), d_));
    for (Index k = 0; k < d_; ++k) w_[k] += t * direction[k];
    for (Index v = 0; v < n_; ++v) u_[v] -= t * along_[v];
    return update_b() && t * longest > problem_.tol * kRidge;
  }

  // The zero of the derivative along the step, which is piecewise linear and rising, by regula falsi (Illinois form).
  double line_search(double slope, double curvature) const {
    // A variable whose b is the same at both ends of the bracket adds a constant within it, and is not visited again.
    std::vector<Index> changing;
    const auto term = [&](Index v, double t) { return along_[v] * (b_[v] - b_at(v, u_[v] - t * along_[v])); };
    double low = 0, high = 1, at_low = slope, at_high;
    for (int k = 0;; ++k, low = high, at_low = at_high, high *= 4) {
      changing.resize(n_);
      Index count = 0;
      at_high = slope + high * curvature;
      for (Index v = 0; v < n_; ++v) {
        const double value = term(v, high);
        at_high += value;
        changing[count] = v;
        count += value != 0;
      }
      changing.resize(count);
      if (at_high >= kFlat * slope) break;
      if (k == kMaxLineSteps) return high;
    }
    double t = high, value = at_high;
    for (int k = 0, last_side = 0; k < kMaxLineSteps && std::abs(value) > -kFlat * slope; ++k) {
      t = (low * at_high - high * at_low) / (at_high - at_low);
      value = slope + t * curvature;
      for (const Index v : changing) value += term(v, t);
      const int side = value < 0 ? -1 : 1;
      if (side == last_side) (side < 0 ? at_high : at_low) /= 2;
      (side < 0 ? low : high) = t;
      (side < 0 ? at_low : at_high) = value;
      last_side = side;
    }
    return t;
  }

  static constexpr double kFlat = 1e-2;  // the line search ends at this share of the first slope

  const Problem& problem_;
  const LinearRows& X_;
  ThreadPool& pool_;
  const Index n_, d_;
  std::vector<double>& b_;
  std::vector<double> centre_, u_, along_;
  std::vector<double> w_, image_;  // the primal point, and X'b
  std::vector<double> next_;       // room for the next b
  std::vector<Index> free_;
  double excess_[2] = {0, 0};
  double sigma_ = 0;
  Buffer<double> storage_{Cholesky::storage_size(d_ + 2)};
  Cholesky factor_{d_ + 2, storage_.data()};
};

}  // namespace

Index primal_newton(const Problem& problem, const LinearRows& X, Index max_steps, ThreadPool& pool,
                    std::vector<double>& b) {
  return PrimalNewton(problem, X, pool, b).run(max_steps);
}

}  // namespace widemargin
