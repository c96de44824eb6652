#include "model/predictor.h"

#include "kernel/linear_rows.h"
#include "model/coupling.h"
#include "model/weights.h"

namespace widemargin {
namespace {

constexpr double kTaskCycles = 1e5;
constexpr double kValuesBytes = 16 << 20;  // for all the threads' strips of kernel values
constexpr double kScoresBytes = 1 << 20;   // for one thread's scores of pairs
// Rows are listed this many at a time.
constexpr Index kBatch = 1 << 16;
// How far two orders of summing given values may differ, beside the sum of their terms' sizes.
constexpr double kSumError = 0x1p-44;
// 1, and more than rounding can add to it.
constexpr double kLargestRadialValue = 1.1;

// Less than a vector of terms is added in order.
double weighted_sum(const double* values, const double* weights, Index count) {
  return count < kPad ? std::inner_product(values, values + count, weights, 0.0)
                      : loops<double>().dot(values, weights, count);
}

// scores[r * outputs + o] = row o of `functions` times line r of the values, for `count` lines that lie `stride` apart.
// The lines go side by side into the lanes of vectors, so each term is one multiply-add for several of them.
void apply_functions(const Matrix& functions, const double* values, Index count, Index stride, double* scores,
                     Buffer<double>& work) {
  const Loops<double>& simd = loops<double>();
  const Index width = round_up(count, kPad), vectors = functions.columns;
  double* const table = count < width ? work.zeros((vectors + 1) * width) : work.reserve((vectors + 1) * width);
  double* const sums = table + vectors * width;
  const double* lines[kStripRows];
  for (Index r = 0; r < count; ++r) lines[r] = values + r * stride;
  for (Index first = 0; first < vectors; first += kPad) {
    double* lanes[kPad];
    for (Index s = first; s < std::min(first + kPad, vectors); ++s) lanes[s - first] = table + s * width;
    simd.transpose(lines, first, count, std::min(kPad, vectors - first), lanes, 0);
  }
  for (Index o = 0; o < functions.rows; ++o) {
    const SparseRow terms = functions.sparse_row(o);
    simd.combine_lines(table, width, terms.columns, terms.values, terms.count, width, sums);
    for (Index r = 0; r < count; ++r) scores[r * functions.rows + o] = sums[r];
  }
}

template <class Use>
void for_each_batch(Index rows, Use use) {
  for (Index first = 0; first < rows; first += kBatch) {
    std::vector<Index> batch(std::min(kBatch, rows - first));
    std::iota(batch.begin(), batch.end(), first);
    use(batch);
  }
}

}  // namespace

// One thread's working memory.
template <class Real>
struct Predictor::Work {
  Scratch<Real> tiles;
  Buffer<Real> values;
  Buffer<double> scores, spare;
  std::vector<Index> opponents;
};

Predictor::Form Predictor::quickest_form(Support support, const Formula& formula, ThreadPool& pool) {
  OwnMatrix own;
  const Matrix& vectors = support.vectors;
  const bool has_weights = is_linear(formula) && support.coefficients;
  // With many classes, the pairs' weights would be larger and slower than the support vectors.
  if (has_weights && support.outputs() <= support.count) {
    own = weights_of(vectors, PairLayout(support.class_sizes), support.coefficients, support.balanced, pool);
    support.coefficients = nullptr;
  } else if (has_weights && support.balanced && is_far_from_origin(vectors)) {
    // Coefficients that sum to zero ignore where the origin is.
    const std::vector<double> centre = sample_mean(vectors);
    own = OwnMatrix::dense_copy(vectors);
    for (Index s = 0; s < own.rows; ++s) own.for_each_entry(s, [&](Index j, double& value) { value -= centre[j]; });
  } else if (is_quicker_dense(vectors, formula)) {
    own = OwnMatrix::dense_copy(vectors);
  } else {
    return {std::move(support)};
  }
  support.vectors = own.view();
  support.count = own.rows;
  return {std::move(support), std::move(own)};
}

Predictor::Predictor(Support support, const Formula& formula, ThreadPool& pool)
    : Predictor(quickest_form(std::move(support), formula, pool), formula, pool) {}

Predictor::Predictor(Form form, const Formula& formula, ThreadPool& pool)
    : own_vectors_(std::move(form.own_vectors)), support_(std::move(form.support)) {
  if (!formula.empty()) tiles_.emplace(support_.vectors, formula, false, pool);
  if (support_.has_pairs() && support_.coefficients) pairs_.emplace(support_.class_sizes, support_.coefficients);
  if (tiles_ && tiles_->f32 && support_.coefficients && !pairs_) {
    tree_ = KdTree::if_worthwhile(tiles_->f32->matrix(), formula, tiles_->f32->traits().cycles, Tuning(), pool);
  }
}

// Packing may poll the caller, so it is done outside the lock. Of two threads that race, the first is kept.
template <class T, class... Arguments>
const T& Predictor::prepared(Arguments&&... arguments) const {
  std::unique_ptr<const T>& kept = std::get<std::unique_ptr<const T>>(prepared_);
  std::unique_lock<std::mutex> lock(mutex_);
  if (kept) return *kept;
  lock.unlock();
  auto made = std::make_unique<const T>(arguments...);
  lock.lock();
  if (!kept) kept = std::move(made);
  return *kept;
}

template <class Real>
const Expansion<Real>& Predictor::expansion(ThreadPool& pool) const {
  const double* const weights = pairs_ ? nullptr : support_.coefficients;
  if constexpr (std::is_same_v<Real, float>) {
    return prepared<Expansion<float>>(*tiles_->f32, weights, pool);
  } else {
    return prepared<Expansion<double>>(*tiles_->f64, weights, pool);
  }
}

const std::vector<double>& Predictor::magnitudes(const double* factors) const {
  const std::lock_guard<std::mutex> lock(mutex_);
  if (magnitudes_.empty()) magnitudes_ = pairs_->magnitudes(factors);
  return magnitudes_;
}

void Predictor::read_values(const Matrix& X, Index row, double* out) const {
  X.with_elements([&](const auto* K) {
    const auto* const line = K + row * X.row_stride;
    const Index *const columns = support_.columns, count = support_.count, stride = X.column_stride;
    for (Index s = 0; s < count; ++s) out[s] = line[columns[s] * stride];
  });
}

// Calls use(some rows, work) for strips that cover `rows`.
template <class Real, class Use>
void Predictor::for_each_strip(Indices rows, ThreadPool& pool, Use use) const {
  const double value_cycles = tiles_ ? tiles_->f64->traits().cycles * sizeof(Real) / 8 : 2;
  const double pair_cycles = sizeof(Real) == 8 && pairs_ ? support_.classes() / 8.0 : 0;
  const double row_cycles = (value_cycles + pair_cycles) * support_.count + 100;
  Index strip = tiles_ ? tiles_->f64->traits().strip_rows : kTileRows;
  // A few costly rows are still spread over the threads.
  strip = std::min(strip, round_up(ceil_div(rows.size() + 1, pool.size()), kTileRows));
  if (support_.outputs() > 1 || support_.functions.sparse()) {
    strip = std::clamp<double>(kValuesBytes / pool.size() / sizeof(Real) / support_.count, 1, strip);
  }
  const Index step = strip * std::max<Index>(kTaskCycles / (row_cycles * strip), 1);
  pool.run_ranges(rows.size(), step, row_cycles * rows.size(), [&](Index first, Index last, int thread) {
    Work<Real>& work = pool.scratch<Work<Real>>(thread);
    for (Index at = first; at < last; at += strip) use(rows.slice(at, strip), work);
  });
}

// For a formula with one output: calls use(row, its sum over every vector, a bound on the error, work).
template <class Real, class Use>
void Predictor::for_each_whole_sum(const Matrix& X, Indices all_rows, ThreadPool& pool, Use use) const {
  const Expansion<Real>& vectors = expansion<Real>(pool);
  for_each_strip<Real>(all_rows, pool, [&](Indices rows, Work<Real>& work) {
    double sums[kStripRows], errors[kStripRows];
    vectors.sums(X, rows, sums, errors, work.tiles);
    for (Index r = 0; r < rows.size(); ++r) use(rows[r], sums[r], errors[r], work);
  });
}

// The same, but without the far vectors if there is a tree.
template <class Real, class Use>
void Predictor::for_each_sum(const Matrix& X, Indices all_rows, ThreadPool& pool, Use use) const {
  if (!tree_) {
    for_each_whole_sum<Real>(X, all_rows, pool, use);
    return;
  }
  pool.monitor().note("pruned_prediction", all_rows.size());
  constexpr Index kRows = PrunedExpansion<Real>::kBatch;
  const auto& vectors = prepared<PrunedExpansion<Real>>(*tree_, support_.coefficients, Tuning(), pool);
  const Index step = std::min(kRows, ceil_div(all_rows.size() + 1, pool.size()));
  const double cycles = tree_->cycles * support_.count * all_rows.size();
  pool.run_ranges(all_rows.size(), step, cycles, [&](Index first, Index last, int thread) {
    const Indices rows = all_rows.slice(first, last - first);
    Work<Real>& work = pool.scratch<Work<Real>>(thread);
    double sums[kRows], errors[kRows];
    vectors.sums(X, rows, sums, errors);
    for (Index r = 0; r < rows.size(); ++r) use(rows[r], sums[r], errors[r], work);
  });
}

// As `for_each_scores`, for a formula with one output. With an intercept of zero, the tiny values that pruning leaves
// out may be all that gives a score its sign. So a row with |score| <= its error bound is summed again, in full.
template <class Use>
void Predictor::for_each_single_score(const Matrix& X, Indices rows, double intercept, ThreadPool& pool,
                                      Use use) const {
  std::vector<Index> doubtful;
  std::mutex mutex;
  for_each_sum<double>(X, rows, pool, [&](Index row, double sum, double error, Work<double>& work) {
    double score = sum + intercept;
    if (!tree_ || std::abs(score) > error) {
      use(row, &score, work);
    } else {
      const std::lock_guard<std::mutex> lock(mutex);
      doubtful.push_back(row);
    }
  });
  if (doubtful.empty()) return;
  for_each_whole_sum<double>(X, doubtful, pool, [&](Index row, double sum, double, Work<double>& work) {
    double score = sum + intercept;
    use(row, &score, work);
  });
}

// Calls use(row, its scores, work). The scores may be overwritten, and read as padded.
template <class Use>
void Predictor::for_each_scores(const Matrix& X, Indices all_rows, const double* intercepts, ThreadPool& pool,
                                Use use) const {
  if (all_rows.empty()) return;
  if (tiles_ && support_.coefficients && !pairs_) {
    for_each_single_score(X, all_rows, intercepts[0], pool, use);
    return;
  }
  const Expansion<double>* const vectors = tiles_ ? &expansion<double>(pool) : nullptr;
  const Index outputs = support_.outputs(), stride = round_up(support_.count, kPad);
  const Index together = std::clamp<Index>(kScoresBytes / (8 * outputs), 1, kTileRows);
  for_each_strip<double>(all_rows, pool, [&](Indices rows, Work<double>& work) {
    const auto finish = [&](Index r, double* scores) {
      for (Index o = 0; o < outputs; ++o) scores[o] += intercepts[o];
      use(rows[r], scores, work);
    };
    double* const values = work.values.reserve(rows.size() * stride);
    if (vectors) {
      vectors->values(X, rows, values, stride, work.tiles);
    } else {
      for (Index r = 0; r < rows.size(); ++r) read_values(X, rows[r], values + r * stride);
    }
    if (support_.functions.sparse()) {
      double* const scores = work.scores.reserve(rows.size() * outputs);
      apply_functions(support_.functions, values, rows.size(), stride, scores, work.spare);
      for (Index r = 0; r < rows.size(); ++r) finish(r, scores + r * outputs);
      return;
    }
    if (!pairs_) {
      for (Index r = 0; r < rows.size(); ++r) {
        double* const own = values + r * stride;
        if (support_.coefficients) own[0] = weighted_sum(own, support_.coefficients, support_.count);
        finish(r, own);
      }
      return;
    }
    for (Index first = 0; first < rows.size(); first += together) {
      const int count = std::min(together, rows.size() - first);
      const double* lines[kTileRows];
      for (int r = 0; r < count; ++r) lines[r] = values + (first + r) * stride;
      double* const scores = work.scores.reserve(together * outputs + kPad);
      pairs_->all_scores(lines, count, scores, work.spare);
      // From the last, since a row's padding lies over the next one's scores.
      for (int r = count - 1; r >= 0; --r) finish(first + r, scores + r * outputs);
    }
  });
}

void Predictor::evaluate(const Matrix& X, Output output, const Readout& readout, double* out, ThreadPool& pool) const {
  const PhaseTimer timer(pool.monitor(), "predict");
  const Index outputs = support_.outputs(), classes = support_.classes();
  for_each_batch(X.rows, [&](Indices rows) {
    for_each_scores(X, rows, readout.intercepts, pool, [&](Index i, double* scores, Work<double>& work) {
      if (output == Output::scores) {
        std::copy_n(scores, outputs, out + i * outputs);
      } else if (output == Output::class_scores) {
        one_vs_rest(scores, classes, out + i * classes, work.spare);
      } else {
        couple(scores, readout.A, readout.B, support_.class_sizes, out + i * classes, work.spare);
      }
    });
  });
}

// Whether scores can be estimated for less than `evaluate` costs: from a formula's float32 values, or for only the
// pairs that the vote needs.
bool Predictor::has_estimates() const {
  return support_.coefficients && (tiles_ ? tiles_->f32 != nullptr : support_.has_pairs());
}

// Calls use(row, output, opponents), where output(i, j, intercept) gives a score and its error bound. Without pairs, i
// and j are unused.
template <class Use>
void Predictor::for_each_estimate(const Matrix& X, Indices all_rows, ThreadPool& pool, Use use) const {
  if (!pairs_) {
    for_each_sum<float>(X, all_rows, pool, [&](Index row, double sum, double error, Work<float>& work) {
      const auto output = [&](Index, Index, double intercept) { return std::pair(sum + intercept, error); };
      use(row, output, work.opponents);
    });
    return;
  }
  const Expansion<float>* const vectors = tiles_ ? &expansion<float>(pool) : nullptr;
  const double* const factors = vectors ? vectors->errors().data() : nullptr;
  const std::vector<double>& of_pair = magnitudes(factors);
  const Index count = support_.count;
  for_each_strip<float>(all_rows, pool, [&](Indices rows, Work<float>& work) {
    if (vectors) vectors->values(X, rows, work.values.reserve(rows.size() * count), count, work.tiles);
    double* const values = work.scores.reserve(count);
    for (Index r = 0; r < rows.size(); ++r) {
      if (vectors) {
        std::copy_n(work.values.data() + r * count, count, values);
      } else {
        read_values(X, rows[r], values);
      }
      const double row_error =
          vectors ? work.tiles.strip.bounds[r].error : kSumError * largest_size(Span<double>(values, count));
      // The first bound costs nothing, and settles nearly every pair. It holds in every ErrorForm, since a radial
      // kernel's computed values are at most kLargestRadialValue.
      const auto output = [&](Index i, Index j, double intercept) {
        const double score = pairs_->score(values, i, j) + intercept;
        const double magnitude = of_pair[pair_index(i, j, support_.classes())];
        const double first_bound = kLargestRadialValue * row_error * magnitude;
        if (std::abs(score) > first_bound || !vectors) return std::pair(score, first_bound);
        const double mass = pairs_->mass(values, factors, i, j);
        return std::pair(score, sum_error<float>(row_error, mass, magnitude, vectors->traits().error_form));
      };
      use(rows[r], output, work.opponents);
    }
  });
}

void Predictor::decisions(const Matrix& X, const Readout& readout, Index* out, ThreadPool& pool) const {
  const PhaseTimer timer(pool.monitor(), "predict");
  const Index classes = support_.classes();
  // sign(i, j, output) gives the sign of a score, or kInDoubt.
  const auto decide = [&](std::vector<Index>& opponents, auto sign) -> Index {
    if (!support_.has_pairs()) return sign(0, 0, 0);
    return winner(classes, readout.rank, opponents, [&](Index i, Index j) {
      const Index found = sign(i, j, pair_index(i, j, classes));
      return found == kInDoubt ? -1 : found > 0;
    });
  };
  for_each_batch(X.rows, [&](std::vector<Index>& rows) {
    if (has_estimates()) {
      for_each_estimate(X, rows, pool, [&](Index row, auto output, std::vector<Index>& opponents) {
        out[row] = decide(opponents, [&](Index i, Index j, Index o) -> Index {
          const auto [score, error] = output(i, j, readout.intercepts[o]);
          const bool is_sure = std::abs(score) > error && std::isfinite(score);
          if (!is_sure) return kInDoubt;
          return score > 0 ? 1 : -1;
        });
      });
      const Index tried = length(rows);
      rows.erase(std::remove_if(rows.begin(), rows.end(), [&](Index row) { return out[row] != kInDoubt; }), rows.end());
      pool.monitor().note(tiles_ ? "float32_labels" : "labels_from_some_pairs", tried - length(rows));
    }
    pool.monitor().note("float64_labels", length(rows));
    for_each_scores(X, rows, readout.intercepts, pool, [&](Index row, const double* scores, Work<double>& work) {
      out[row] =
          decide(work.opponents, [&](Index, Index, Index o) -> Index { return (scores[o] > 0) - (scores[o] < 0); });
    });
  });
}

}  // namespace widemargin
