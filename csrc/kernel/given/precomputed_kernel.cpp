// A kernel whose matrix the user has computed. Its values are taken as exact.
#include "kernel/given/matrix_evaluator.h"
#include "kernel/kernel.h"

namespace widemargin {
namespace {

class PrecomputedKernel final : public Kernel {
 public:
  explicit PrecomputedKernel(const Matrix& K) : K_(K) {}

  std::unique_ptr<Evaluator<double>> f64_evaluator(ThreadPool& pool) const override {
    return std::make_unique<MatrixEvaluator>(K_, pool);
  }
  double cycles() const override { return 2; }
  bool is_stored() const override { return true; }
  bool may_be_asymmetric() const override { return true; }

 private:
  const Matrix K_;
};

}  // namespace

std::unique_ptr<Kernel> precomputed_kernel(const Matrix& K) { return std::make_unique<PrecomputedKernel>(K); }

}  // namespace widemargin
