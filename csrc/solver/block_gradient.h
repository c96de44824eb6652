#pragma once

#include "solver/gradient.h"
#include "solver/kernel_matrix.h"

namespace widemargin {

// The gradient of a small problem, which is one working set in float64. It is computed afresh after every round.
class BlockGradient final : public Gradient {
 public:
  BlockGradient(const Problem& problem, KernelMatrix& matrix, std::vector<double> start)
      : problem_(problem), matrix_(matrix), b_(std::move(start)) {
    compute();
  }

  Ranges ranges() const override { return ranges_; }

  Subproblem& candidates(bool) override {
    sub_.assign(problem_.size(), problem_.split,
                [&](Index v, Index i) { sub_.set(i, v, v, box_of(problem_, v), b_[v], r_[v], error_[v]); });
    sub_.block = matrix_.block(sub_.variables);
    sub_.has_all_active = true;
    return sub_;
  }

  double update(const Subproblem& solved, double) override {
    for (Index i = 0; i < solved.size(); ++i) {
      if (solved.positions[i] >= 0) b_[solved.variables[i]] = solved.b[i];
    }
    compute();
    return solved.discrepancy([&](Index i) { return r_[solved.variables[i]]; });
  }

  Certificate certify(double tolerance) override {
    if (restore_feasibility(problem_, b_, tolerance, matrix_.exact())) compute();
    return {problem_, b_, r_, error_, matrix_.exact()};
  }

  void finish(Solution& solution) override {
    solution.b = std::move(b_);
    solution.gradient = std::move(r_);
    solution.error = std::move(error_);
  }

 private:
  void compute() {
    r_.assign(problem_.p, problem_.p + problem_.size());
    error_.resize(r_.size());
    for (Index v = 0; v < problem_.size(); ++v) error_[v] = kRoundoff<double> * std::abs(r_[v]);
    matrix_.exact().subtract(variables_, Change::from_zero(b_), r_.data(), error_.data());
    ranges_ = {};
    for (const Index v : variables_) {
      const Box box = box_of(problem_, v);
      ranges_[problem_.group_of(v)].see(r_[v] + box.up(b_[v]), r_[v] + box.down(b_[v]));
    }
  }

  const Problem& problem_;
  KernelMatrix& matrix_;
  const std::vector<Index> variables_ = first_indices(problem_.size());
  std::vector<double> b_, r_, error_;
  Ranges ranges_;
  Subproblem sub_;
};

}  // namespace widemargin
