#include "solver/block_gradient.h"

#include "qp/optimality.h"

namespace widemargin {

BlockGradient::BlockGradient(const Problem& problem, KernelMatrix& matrix, std::vector<double> start)
    : problem_(problem), matrix_(matrix), b_(std::move(start)), r_(b_.size()), error_(b_.size()) {
  sub_.assign(problem.size(), problem.split, [&](Index v, Index i) { sub_.set(i, v, v, box_of(problem, v), 0, 0, 0); });
  sub_.block = matrix.small_block(sub_.variables, sub_.split);
  sub_.has_all_active = true;
  compute();
}

Subproblem& BlockGradient::candidates(bool) {
  for (Index v = 0; v < problem_.size(); ++v) sub_.r[place_of(v)] = r_[v], sub_.error[place_of(v)] = error_[v];
  sub_.initial_b = sub_.b;
  sub_.initial_r = sub_.r;
  return sub_;
}

double BlockGradient::update(const Subproblem& solved, double) {
  for (Index v = 0; v < problem_.size(); ++v) b_[v] = solved.b[place_of(v)];
  compute();
  return solved.discrepancy([&](Index i) { return r_[solved.variables[i]]; });
}

Certificate BlockGradient::certify(double tolerance) {
  if (restore_feasibility(problem_, b_, tolerance, matrix_.exact())) compute();
  return {problem_, b_, r_, error_, matrix_.exact()};
}

void BlockGradient::finish(Solution& solution) {
  solution.b = std::move(b_);
  solution.gradient = std::move(r_);
  solution.error = std::move(error_);
}

void BlockGradient::compute() {
  const auto reset = [&] {
    for (Index v = 0; v < problem_.size(); ++v) r_[v] = problem_.p[v], error_[v] = kRoundoff<double> * std::abs(r_[v]);
  };
  reset();
  for (Index v = 0; v < problem_.size(); ++v) sub_.b[place_of(v)] = b_[v];
  if (largest_size(b_) > 0) compute_from_block();
  // A linear kernel's product through its weights cancels less, which matters once the errors near the tolerance.
  constexpr double kHarmless = 1e-6;
  if (matrix_.workspace().kernel.linear_rows() && !(largest_size(error_) < kHarmless * problem_.tol)) {
    reset();
    matrix_.exact().subtract(first_indices(problem_.size()), Change::from_zero(b_), r_.data(), error_.data());
  }
  ranges_ = {};
  for (Index v = 0; v < problem_.size(); ++v) {
    const Box box = box_of(problem_, v);
    ranges_[problem_.group_of(v)].see(r_[v] + box.up(b_[v]), r_[v] + box.down(b_[v]));
  }
}

void BlockGradient::compute_from_block() {
  const Index q = sub_.size();
  const double* const factors = matrix_.small_block_errors();
  std::vector<double> work(3 * q);
  double *const magnitudes = work.data(), *const sums = magnitudes + q, *const masses = sums + q;
  double total_magnitude = 0;
  for (Index i = 0; i < q; ++i) total_magnitude += magnitudes[i] = std::abs(sub_.b[i]) * factors[i];
  const int rows = place_of(problem_.size() - 1) + 1;
  loops<double>().apply_and_sum({{Shape::identity, 1, 0, 0}, sub_.block.f64, q, rows, nullptr, nullptr}, q,
                                sub_.b.data(), magnitudes, sums, masses);
  const bool relative = matrix_.workspace().f64->has_relative_errors();
  for (Index v = 0; v < problem_.size(); ++v) {
    const Index i = place_of(v);
    r_[v] -= sums[i];
    error_[v] += sum_error<double>(factors[i], masses[i], total_magnitude, relative);
  }
}

}  // namespace widemargin
