#pragma once

#include "solver/gradient.h"
#include "solver/kernel_matrix.h"

namespace widemargin {

// The gradient of a small problem, which is one working set. It is computed afresh from that block after every round,
// so no kernel value is needed twice. The block is float64, though some of its values may have been found in float32.
class BlockGradient final : public Gradient {
 public:
  BlockGradient(const Problem& problem, KernelMatrix& matrix, std::vector<double> start);

  Ranges ranges() const override { return ranges_; }
  std::vector<Subproblem>& select(Method, double) override;
  RoundOutcome update(Method, double) override;
  Certificate certify(double tolerance) override;
  void finish(Solution& solution) override;
  bool refine(double) override { return use_f64(); }
  bool use_f64() override;

 private:
  void compute();
  void compute_from_block();
  void add_support_rows(const double* magnitudes, double* sums, double* masses) const;
  // Where a variable stands in the padded subproblem.
  Index place_of(Index v) const { return v < problem_.split ? v : sub_.split + v - problem_.split; }

  const Problem& problem_;
  KernelMatrix& matrix_;
  std::vector<Subproblem>& sets_;
  Subproblem& sub_ = sets_[0];
  std::vector<double> b_, r_, error_;
  std::vector<double> certified_error_;  // at the last certificate, with that of any float32 values
  Ranges ranges_;
  // A lazy block has only the support vectors' rows, which stand for their columns. If the kernel may be asymmetric,
  // r comes from the columns themselves from the first certificate on.
  bool is_literal_ = false;
};

// r = p - Kb from fresh float64 values, and a bound on its error.
void compute_gradient(const Problem& problem, KernelMatrix& matrix, const std::vector<double>& b,
                      std::vector<double>& r, std::vector<double>& error);

}  // namespace widemargin
