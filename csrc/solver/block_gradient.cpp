#include "solver/block_gradient.h"

#include "qp/optimality.h"

namespace widemargin {

namespace {

std::vector<Subproblem>& one_set_of(Workspace& workspace) {
  workspace.working_sets.resize(1);
  return workspace.working_sets;
}

void set_to_origin(const Problem& problem, std::vector<double>& r, std::vector<double>& error) {
  r.assign(problem.p, problem.p + problem.size());
  error.resize(problem.size());
  for (Index v = 0; v < problem.size(); ++v) error[v] = kRoundoff<double> * std::abs(r[v]);
}

}  // namespace

void compute_gradient(const Problem& problem, KernelMatrix& matrix, const std::vector<double>& b,
                      std::vector<double>& r, std::vector<double>& error) {
  set_to_origin(problem, r, error);
  const std::vector<Index> support = indices_where(problem.size(), [&](Index v) { return b[v] != 0; });
  const std::vector<Index> columns = gather(problem.rows.begin(), support);
  std::vector<double> weights = gather(b.data(), support);
  for (double& weight : weights) weight = -weight;
  Product product = {problem.rows, columns, weights.data(), r.data(), error.data()};
  product.is_literal = true;
  matrix.add(product, Precision::f64);
}

BlockGradient::BlockGradient(const Problem& problem, KernelMatrix& matrix, std::vector<double> start)
    : problem_(problem), matrix_(matrix), sets_(one_set_of(matrix.workspace())), b_(std::move(start)) {
  matrix.pool().monitor().note("small_problem");
  sub_.assign(problem.size(), problem.split,
              [&](Index v, Index i) { sub_.set(i, problem.rows[v], v, box_of(problem, v), 0, 0, 0); });
  sub_.kind = Subproblem::Kind::all_active;
  matrix.with_blocks(sets_, [&](Index) { compute(); });
}

std::vector<Subproblem>& BlockGradient::select(Method, double) {
  for (Index v = 0; v < problem_.size(); ++v) {
    sub_.r[place_of(v)] = r_[v];
    sub_.error[place_of(v)] = error_[v];
  }
  sub_.initial_b = sub_.b;
  sub_.initial_r = sub_.r;
  return sets_;
}

RoundOutcome BlockGradient::update(Method, double) {
  for (Index v = 0; v < problem_.size(); ++v) b_[v] = sub_.b[place_of(v)];
  compute();
  return {sub_.progress.gain, sub_.discrepancy([&](Index i) { return r_[sub_.positions[i]]; })};
}

Certificate BlockGradient::certify(double tolerance) {
  // A float32 value in the block may be too coarse for a tiny distance, but its error then exceeds the tolerance too.
  const ExactBlock block = [this](Indices variables, double* out) {
    if (sub_.block.lazy) return matrix_.exact_block(gather(problem_.rows.begin(), variables), out);
    const Index count = variables.size();
    for (Index i = 0; i < count; ++i) {
      const double* const row = sub_.block.row<double>(place_of(variables[i]));
      for (Index j = 0; j < count; ++j) out[i * count + j] = row[place_of(variables[j])];
    }
  };
  const bool has_moved = restore_feasibility(problem_, b_, tolerance, block);
  const bool becomes_literal = sub_.block.lazy && matrix_.kernel().may_be_asymmetric() && !is_literal_;
  if (becomes_literal) is_literal_ = true;
  if (has_moved || becomes_literal) compute();
  certified_error_ = error_;
  if (matrix_.is_f32()) {
    // The steps can aim lower to make room for errors of up to this share of the tolerance.
    constexpr double kAffordable = 1.0 / 4;
    matrix_.add_f32_errors(b_.data(), certified_error_.data());
    if (!(largest_size(certified_error_) <= kAffordable * tolerance)) {
      use_f64();
      certified_error_ = error_;
    }
  }
  return {problem_, b_, r_, certified_error_, block, matrix_.pool()};
}

bool BlockGradient::use_f64() {
  if (!matrix_.is_f32()) return false;
  matrix_.pool().monitor().note("float64");
  matrix_.use_f64();
  matrix_.with_blocks(sets_, [&](Index) { compute(); });
  return true;
}

void BlockGradient::finish(Solution& solution) {
  solution.b = std::move(b_);
  solution.gradient = std::move(r_);
  solution.error = std::move(certified_error_);
}

void BlockGradient::compute() {
  set_to_origin(problem_, r_, error_);
  for (Index v = 0; v < problem_.size(); ++v) sub_.b[place_of(v)] = b_[v];
  if (!is_literal_ && largest_size(b_) > 0) compute_from_block();
  // A linear kernel's product through its weights cancels less, which matters once the errors near the tolerance.
  constexpr double kHarmless = 1e-6;
  const bool needs_weights = matrix_.kernel().linear_rows() && !(largest_size(error_) < kHarmless * problem_.tol);
  if (is_literal_ || needs_weights) compute_gradient(problem_, matrix_, b_, r_, error_);
  ranges_ = {};
  for (Index v = 0; v < problem_.size(); ++v) {
    const Box box = box_of(problem_, v);
    ranges_[problem_.group_of(v)].see(r_[v] + box.up(b_[v]), r_[v] + box.down(b_[v]));
  }
}

// By symmetry the rows of the support vectors are their columns too.
void BlockGradient::add_support_rows(const double* magnitudes, double* sums, double* masses) const {
  constexpr Index kAtOnce = 8;
  const double* rows[kAtOnce];
  double weights[kAtOnce], sizes[kAtOnce];
  Index count = 0;
  for (Index v = 0; v < problem_.size(); ++v) {
    if (b_[v] != 0) {
      rows[count] = sub_.block.row<double>(place_of(v));
      weights[count] = b_[v];
      sizes[count] = magnitudes[place_of(v)];
      ++count;
    }
    if (count < kAtOnce && v + 1 < problem_.size()) continue;
    loops<double>().combine_with_mass(rows, weights, sizes, count, 0, sub_.size(), sums, masses);
    count = 0;
  }
}

void BlockGradient::compute_from_block() {
  const Index q = sub_.size();
  const double* const factors = matrix_.small_block_errors();
  std::vector<double> work(3 * q);
  double *const magnitudes = work.data(), *const sums = magnitudes + q, *const masses = sums + q;
  double total_magnitude = 0;
  for (Index i = 0; i < q; ++i) {
    magnitudes[i] = std::abs(sub_.b[i]) * factors[i];
    total_magnitude += magnitudes[i];
  }
  if (matrix_.kernel().may_be_asymmetric() && !sub_.block.lazy) {
    const int rows = place_of(problem_.size() - 1) + 1;
    loops<double>().apply_and_sum({{Shape::identity, 1, 0, 0}, sub_.block.f64, q, rows, nullptr, nullptr}, q,
                                  sub_.b.data(), magnitudes, sums, masses);
  } else {
    add_support_rows(magnitudes, sums, masses);
  }
  const ErrorForm form = matrix_.workspace().f64->error_form();
  for (Index v = 0; v < problem_.size(); ++v) {
    const Index i = place_of(v);
    r_[v] -= sums[i];
    error_[v] += sum_error<double>(factors[i], masses[i], total_magnitude, form);
  }
}

}  // namespace widemargin
