#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <tuple>

#include "kernel/own_matrix.h"
#include "model/expansion.h"
#include "model/one_vs_one.h"
#include "model/pruned_expansion.h"

namespace widemargin {

// A model's support vectors and coefficients. The arrays must outlive whatever is made from this.
struct Support {
  Index count = 0;
  // For a kernel formula, the vectors. Otherwise rows hold kernel values, and each vector has a column there.
  Matrix vectors;
  const Index* columns = nullptr;
  // With three or more classes there is one output for each pair: see one_vs_one.h. With fewer there is one output.
  std::vector<Index> class_sizes;
  // Null if the outputs are the kernel values themselves, as when each vector is an output's weights.
  const double* coefficients = nullptr;
  // In place of the coefficients and classes, if it is sparse: each row has one output's coefficients of the vectors.
  Matrix functions;
  bool balanced = false;  // whether each output's coefficients sum to zero

  Index classes() const { return length(class_sizes); }
  bool has_pairs() const { return classes() > 2; }
  Index outputs() const {
    if (functions.sparse()) return functions.rows;
    if (!coefficients) return count;
    return output_count(classes());
  }
};

// What may change between predictions.
struct Readout {
  const double* intercepts = nullptr;
  const double *A = nullptr, *B = nullptr;  // for probabilities
  const Index* rank = nullptr;              // for tied votes; null for the order of the classes
};

enum class Output { scores, class_scores, probabilities };

// A fitted model made ready to meet rows, which must have the width of its vectors, and the form that it asks for.
// A row's results do not depend on the other rows. Safe to share among threads.
class Predictor {
 public:
  // The formula is empty if rows hold kernel values. Throws std::domain_error if float64 cannot hold the values.
  Predictor(Support support, const Formula& formula, ThreadPool& pool);

  bool takes_sparse_rows() const { return support_.vectors.sparse(); }

  // For each row in turn, in float64: each output's score or, only with pairs, an item for each class.
  void evaluate(const Matrix& X, Output output, const Readout& readout, double* out, ThreadPool& pool) const;

  // With pairs, the class with the most votes: a pair votes for its first class if its score is positive.
  // Otherwise the sign of the one score. A cheaper estimate of the scores decides wherever its error bound shows that
  // `evaluate` would agree.
  void decisions(const Matrix& X, const Readout& readout, Index* out, ThreadPool& pool) const;

 private:
  template <class Real>
  struct Work;
  // The same functions, perhaps of other vectors, which it then holds.
  struct Form {
    Support support;
    OwnMatrix own_vectors;
  };

  static Form quickest_form(Support support, const Formula& formula, ThreadPool& pool);
  Predictor(Form form, const Formula& formula, ThreadPool& pool);

  template <class T, class... Arguments>
  const T& prepared(Arguments&&... arguments) const;
  template <class Real>
  const Expansion<Real>& expansion(ThreadPool& pool) const;
  template <class Real, class Use>
  void for_each_whole_sum(const Matrix& X, Indices rows, ThreadPool& pool, Use use) const;
  template <class Use>
  void for_each_single_score(const Matrix& X, Indices rows, double intercept, ThreadPool& pool, Use use) const;
  template <class Real, class Use>
  void for_each_sum(const Matrix& X, Indices rows, ThreadPool& pool, Use use) const;
  template <class Real, class Use>
  void for_each_strip(Indices rows, ThreadPool& pool, Use use) const;
  template <class Use>
  void for_each_scores(const Matrix& X, Indices rows, const double* intercepts, ThreadPool& pool, Use use) const;
  template <class Use>
  void for_each_estimate(const Matrix& X, Indices rows, ThreadPool& pool, Use use) const;
  void read_values(const Matrix& X, Index row, double* out) const;
  bool has_estimates() const;
  const std::vector<double>& magnitudes(const double* factors) const;

  const OwnMatrix own_vectors_;
  const Support support_;
  std::optional<TilePair> tiles_;
  std::unique_ptr<KdTree> tree_;  // only for one output
  std::optional<OneVsOne> pairs_;
  // Each of these is made when it is first needed.
  template <class... T>
  using Kept = std::tuple<std::unique_ptr<const T>...>;
  mutable Kept<Expansion<float>, Expansion<double>, PrunedExpansion<float>, PrunedExpansion<double>> prepared_;
  mutable std::vector<double> magnitudes_;
  mutable std::mutex mutex_;
};

}  // namespace widemargin
