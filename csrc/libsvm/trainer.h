// Training and cross-validation as svm-train does them.
#pragma once

#include "libsvm/classes.h"
#include "libsvm/model.h"
#include "train/training_rows.h"

namespace widemargin::libsvm {

struct Trained {
  Model model;
  // The vectors' places among the rows. It is empty if weights have taken their place: see train/rescaling.h.
  std::vector<Index> support;
  std::string summary;
  std::string warning;  // empty if the model is certified
};

struct HeldOut {
  std::vector<double> predictions;    // a line of all the rows for each of the parameters
  std::vector<std::string> warnings;  // for each of those, that of its first fold that is not certified
};

// Threads may share it. Its calls throw std::logic_error, with the cause, for a problem that cannot be trained on. The
// seed decides the folds.
class Trainer {
 public:
  // The rows must outlive this, and the parameters must have no bad value.
  Trainer(const Rows& rows, const Parameters& parameters);
  Trainer(const Trainer&) = delete;

  const Classes& classes() const { return classes_; }

  // The model of all the rows.
  Trained train(std::uint64_t seed, ThreadPool& pool) const;
  // Each row's prediction by a model that has not seen it, for each of some parameters. Those may differ from the
  // trainer's in gamma, and among themselves in p and in C, which must rise for each p. With `wants_scores` there are
  // two classes, and a prediction is a score that is positive for the first.
  HeldOut cross_validate(Index folds, const std::vector<Parameters>& path, bool wants_scores, std::uint64_t seed,
                         ThreadPool& pool) const;

 private:
  struct Fold;

  Matrix matrix() const { return dense_.rows > 0 ? dense_.view() : rows_.X; }
  std::unique_ptr<LocalRows> training_rows(const Parameters& parameters) const;
  Settings settings() const;
  OwnMatrix vectors_of(Indices support) const;
  Model model_of(const Fit& fit, const Parameters& parameters) const;
  void predict(Model model, Indices which, bool wants_scores, double* out, ThreadPool& pool) const;
  void add_probabilities(Trained& trained, std::uint64_t seed, ThreadPool& pool) const;

  Rows rows_;
  const Parameters parameters_;
  const Classes classes_;
  std::vector<Index> serial_numbers_;
  OwnMatrix dense_;                  // the rows if they are mostly full, or a precomputed kernel's matrix
  std::vector<double> projections_;  // for a classifier's probabilities: see train/copies.h
};

}  // namespace widemargin::libsvm
