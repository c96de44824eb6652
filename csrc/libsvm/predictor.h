// Predictions as svm-predict makes them.
#pragma once

#include "libsvm/model.h"
#include "libsvm/rows.h"
#include "model/predictor.h"

namespace widemargin::libsvm {

// Applies a model to rows of any width. A feature that only one of them has is zero in the other. Safe to share among
// threads. Each call writes a label, or a regression's value, for each of the rows that `which` lists.
class Predictor {
 public:
  // Throws std::domain_error if float64 cannot hold the kernel's values.
  Predictor(Sums sums, ThreadPool& pool);
  Predictor(const Predictor&) = delete;

  // Without its vectors.
  const Sums& sums() const { return sums_; }
  // The probabilities of one row: none for a regression, and those of normal and outlier for a one-class model.
  Index probability_count() const;

  void predict(const Rows& rows, Indices which, const Constants& constants, double* predictions,
               ThreadPool& pool) const;
  // Also writes each row's score for each output.
  void score(const Rows& rows, Indices which, const Constants& constants, double* predictions, double* scores,
             ThreadPool& pool) const;
  // Also writes each row's probabilities, and predicts a classifier's most probable label.
  void estimate(const Rows& rows, Indices which, const Constants& constants, double* predictions, double* probabilities,
                ThreadPool& pool) const;
  // The prediction that one row's scores give.
  double prediction_from(const double* scores, const Constants& constants) const;

 private:
  struct Work;

  template <class Use>
  void for_each_part(const Rows& rows, Indices which, const Constants& constants, ThreadPool& pool, Use use) const;
  void fold(const Matrix& X, Indices which, bool is_sparse, OwnMatrix& out) const;
  double label_of_sign(bool is_positive, const Constants& constants) const;

  Sums sums_;
  Index width_ = 0;  // of the vectors
  OwnMatrix vectors_;
  std::vector<Index> serial_numbers_, columns_;
  std::optional<widemargin::Predictor> packed_;  // unless there are no vectors
};

}  // namespace widemargin::libsvm
