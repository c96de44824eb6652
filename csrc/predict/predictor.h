#pragma once

#include <memory>
#include <mutex>

#include "predict/expansion.h"

namespace widemargin {

// A fitted model made ready to meet rows, which must have the form (dense or sparse) and width of its vectors.
// Safe to share among threads.
class Predictor {
 public:
  // Throws std::domain_error if float64 cannot hold the kernel values.
  Predictor(Support support, const Formula& formula, ThreadPool& pool);

  // out[i * outputs + o] = output o for row i, plus its intercept, in float64.
  void scores(const Matrix& X, const double* intercepts, double* out, ThreadPool& pool) const;

  // With pairs, the class with the most votes: a pair votes for its first class if its score is positive, and a tie
  // goes to the earlier class. Otherwise the sign of the one score. Float32 decides wherever its error bound shows that
  // `scores` would agree.
  void decisions(const Matrix& X, const double* intercepts, Index* out, ThreadPool& pool) const;

 private:
  template <class Real>
  const Expansion<Real>& expansion(ThreadPool& pool) const;
  // Returns the rows that this precision leaves in doubt.
  template <class Real>
  std::vector<Index> decide(const Matrix& X, Indices rows, const double* intercepts, Index* out,
                            ThreadPool& pool) const;

  const Support support_;
  const TilePair tiles_;
  // Each precision is packed when it is first needed.
  mutable std::shared_ptr<const Expansion<float>> f32_;
  mutable std::shared_ptr<const Expansion<double>> f64_;
  mutable std::mutex mutex_;
};

}  // namespace widemargin
