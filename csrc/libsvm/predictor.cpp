#include "libsvm/predictor.h"

#include <utility>

#include "libsvm/probability.h"
#include "model/coupling.h"
#include "model/weights.h"

namespace widemargin::libsvm {
namespace {

constexpr Index kPartItems = 1 << 20;  // of scores, or of rows made dense, at a time

}  // namespace

// The calling thread's working memory.
struct Predictor::Work {
  OwnMatrix X;
  std::vector<double> intercepts;
  std::vector<Index> decisions;
};

Predictor::Predictor(Sums sums, ThreadPool& pool) : sums_(std::move(sums)) {
  const OwnMatrix given = std::exchange(sums_.vectors, {});
  if (given.rows == 0) return;
  Support support;
  support.count = given.rows;
  support.class_sizes = sums_.class_sizes;
  support.coefficients = sums_.coefficients.data();
  if (sums_.kernel.is_precomputed()) {
    serial_numbers_ = Rows{given.view(), nullptr, "the support vectors"}.serial_numbers(kMostColumns);
    columns_ = first_indices(given.rows);
    support.columns = columns_.data();
  } else {
    width_ = width_of(given.view());
    fold(given.view(), first_indices(given.rows), !is_mostly_full(given.view(), width_), vectors_);
    support.vectors = vectors_.view();
    // Another program's coefficients may be rounded, and then do not quite sum to zero.
    support.balanced = sums_.kernel.type == KernelType::linear &&
                       is_balanced(PairLayout(sums_.class_sizes), support.coefficients, kScoreRounding);
  }
  packed_.emplace(std::move(support), sums_.kernel.formula(), pool);
}

// A row's values beyond the vectors' width are replaced by their norm, in one more column. That changes no kernel's
// value.
void Predictor::fold(const Matrix& X, Indices which, bool is_sparse, OwnMatrix& out) const {
  constexpr double kFar = 1e140;  // a value whose squares can still be summed
  out.clear_rows(std::min(width_ + 1, kMostColumns));
  if (!is_sparse) {
    out.rows = which.size();
    out.row_starts.clear();
    out.values.resize(out.rows * out.columns);
  }
  for (Index r = 0; r < which.size(); ++r) {
    const auto put = [&](Index index, double value) {
      if (is_sparse) return out.add_entry(index, value);
      out.values[r * out.columns + index] = value;
    };
    double squares = 0;
    X.for_each_entry(which[r], [&](Index index, double value) {
      if (index < width_) return put(index, value);
      const double size = std::min(std::abs(value), kFar);
      squares += size * size;
    });
    if (squares > 0) put(width_, std::sqrt(squares));
    if (is_sparse) out.end_row();
  }
}

// Calls use(the place of its first row, a part of the rows as `packed_` takes them, the readout).
template <class Use>
void Predictor::for_each_part(const Rows& rows, Indices which, const Constants& constants, ThreadPool& pool,
                              Use use) const {
  Work& work = pool.scratch<Work>(0);
  work.intercepts.resize(sums_.outputs());
  for (Index o = 0; o < sums_.outputs(); ++o) work.intercepts[o] = -constants.rho[o];
  const bool is_sparse = packed_->takes_sparse_rows();
  const Index step = ceil_div(kPartItems, std::max(length(columns_), is_sparse ? 1 : width_ + 1));
  for (Index first = 0; first < which.size(); first += step) {
    if (sums_.kernel.is_precomputed()) {
      work.X = rows.kernel_values(which.slice(first, step), serial_numbers_);
    } else {
      fold(rows.X, which.slice(first, step), is_sparse, work.X);
    }
    use(first, work.X.view(), Readout{work.intercepts.data()});
  }
}

Index Predictor::probability_count() const {
  if (is_classifier(sums_.type)) return sums_.classes();
  return sums_.type == SvmType::one_class ? 2 : 0;
}

double Predictor::label_of_sign(bool is_positive, const Constants& constants) const {
  if (sums_.type == SvmType::one_class) return is_positive ? 1 : -1;
  return constants.labels[is_positive ? 0 : sums_.classes() - 1];
}

double Predictor::prediction_from(const double* scores, const Constants& constants) const {
  if (is_regression(sums_.type)) return scores[0];
  if (sums_.classes() <= 2) return label_of_sign(scores[0] > 0, constants);
  Index winner;
  winners(scores, 1, sums_.classes(), &winner);
  return constants.labels[winner];
}

void Predictor::predict(const Rows& rows, Indices which, const Constants& constants, double* predictions,
                        ThreadPool& pool) const {
  if (is_regression(sums_.type)) return score(rows, which, constants, predictions, predictions, pool);
  if (!packed_ && !which.empty()) {
    std::vector<double> scores(sums_.outputs());
    score(rows, which.slice(0, 1), constants, predictions, scores.data(), pool);
    std::fill_n(predictions, which.size(), double{predictions[0]});
  }
  if (!packed_) return;
  for_each_part(rows, which, constants, pool, [&](Index first, const Matrix& X, const Readout& readout) {
    std::vector<Index>& decisions = pool.scratch<Work>(0).decisions;
    decisions.resize(X.rows);
    packed_->decisions(X, readout, decisions.data(), pool);
    for (Index r = 0; r < X.rows; ++r) {
      const bool has_pairs = sums_.classes() > 2;
      predictions[first + r] = has_pairs ? constants.labels[decisions[r]] : label_of_sign(decisions[r] > 0, constants);
    }
  });
}

void Predictor::score(const Rows& rows, Indices which, const Constants& constants, double* predictions, double* scores,
                      ThreadPool& pool) const {
  const Index outputs = sums_.outputs();
  if (packed_) {
    for_each_part(rows, which, constants, pool, [&](Index first, const Matrix& X, const Readout& readout) {
      packed_->evaluate(X, Output::scores, readout, scores + first * outputs, pool);
    });
  } else {
    for (Index k = 0; k < which.size() * outputs; ++k) scores[k] = -constants.rho[k % outputs];
  }
  for (Index r = 0; r < which.size(); ++r) predictions[r] = prediction_from(scores + r * outputs, constants);
}

void Predictor::estimate(const Rows& rows, Indices which, const Constants& constants, double* predictions,
                         double* probabilities, ThreadPool& pool) const {
  const Index count = probability_count(), step = ceil_div(kPartItems, sums_.outputs());
  std::vector<double> scores(std::min(step, which.size()) * sums_.outputs());
  for (Index first = 0; first < which.size(); first += step) {
    const Indices part = which.slice(first, step);
    double* const of_part = probabilities + first * count;
    score(rows, part, constants, predictions + first, scores.data(), pool);
    if (count > 1 && is_classifier(sums_.type)) {
      couple_as_libsvm(scores.data(), part.size(), constants.probA, constants.probB, count, of_part);
    }
    for (Index r = 0; r < part.size(); ++r) {
      double* const p = of_part + r * count;
      if (count == 1) p[0] = 1;
      if (is_classifier(sums_.type)) predictions[first + r] = constants.labels[std::max_element(p, p + count) - p];
      if (sums_.type != SvmType::one_class) continue;
      p[0] = inlier_probability(scores[r], constants.density_marks);
      p[1] = 1 - p[0];
    }
  }
}

}  // namespace widemargin::libsvm
