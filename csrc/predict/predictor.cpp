#include "predict/predictor.h"

namespace widemargin {
namespace {

constexpr Index kInDoubt = -2;
constexpr double kTaskCycles = 1e5;

// Calls use(some rows, position of the first, scratch) for strips that cover `rows`.
template <class Real, class Use>
void for_each_strip(const Expansion<Real>& expansion, Indices rows, ThreadPool& pool, Use use) {
  const double row_cycles = expansion.row_cycles() + 100;
  // A few costly rows are still spread over the threads.
  const Index strip = std::min(expansion.strip_rows(), round_up(ceil_div(rows.size() + 1, pool.size()), kTileRows));
  const Index step = strip * std::max<Index>(kTaskCycles / (row_cycles * strip), 1);
  std::vector<Scratch<Real>> scratch(rows.size() > step ? pool.size() : 1);
  pool.run_ranges(rows.size(), step, row_cycles * rows.size(), [&](Index first, Index last, int thread) {
    for (Index at = first; at < last; at += strip) use(rows.slice(at, strip), at, scratch[thread]);
  });
}

// `errors` is null if the scores are final.
Index sign_of(const double* sums, const double* errors, const double* intercepts) {
  const double score = sums[0] + intercepts[0];
  if (errors && !(std::abs(score) > errors[0] && std::isfinite(score))) return kInDoubt;
  return (score > 0) - (score < 0);
}

// `votes` has room for two counts for each class: the votes that it surely has, and those that it may have.
Index winner_of(const double* sums, const double* errors, const double* intercepts, Index classes, Index* votes) {
  Index* const possible = votes + classes;
  std::fill_n(votes, 2 * classes, 0);
  for (Index i = 0, pair = 0; i < classes; ++i) {
    for (Index j = i + 1; j < classes; ++j, ++pair) {
      const double score = sums[pair] + intercepts[pair];
      const bool sure = !errors || ((std::abs(score) > errors[pair]) & (std::abs(score) < kInfinity));
      const bool first_wins = score > 0;
      votes[i] += sure & first_wins;
      votes[j] += sure & !first_wins;
      possible[i] += !sure | first_wins;
      possible[j] += !sure | !first_wins;
    }
  }
  const Index winner = std::max_element(votes, votes + classes) - votes;
  for (Index c = 0; c < classes; ++c) {
    if (c != winner && possible[c] + (c < winner) > votes[winner]) return kInDoubt;
  }
  return winner;
}

}  // namespace

Predictor::Predictor(Support support, const Formula& formula, ThreadPool& pool)
    : support_(std::move(support)), tiles_(support_.vectors, formula, false, pool) {}

template <class Real>
const Expansion<Real>& Predictor::expansion(ThreadPool& pool) const {
  // Packing may poll the caller, so it is done outside the lock. Of two threads that race, the first is kept.
  const auto get = [&](auto& kept, const Tiles<Real>& tiles) -> const Expansion<Real>& {
    std::unique_lock<std::mutex> lock(mutex_);
    if (kept) return *kept;
    lock.unlock();
    auto made = std::make_shared<const Expansion<Real>>(support_, tiles, pool);
    lock.lock();
    if (!kept) kept = std::move(made);
    return *kept;
  };
  if constexpr (std::is_same_v<Real, float>) {
    return get(f32_, *tiles_.f32);
  } else {
    return get(f64_, *tiles_.f64);
  }
}

void Predictor::scores(const Matrix& X, const double* intercepts, double* out, ThreadPool& pool) const {
  const Expansion<double>& sums = expansion<double>(pool);
  const Index outputs = support_.outputs();
  for_each_strip(sums, first_indices(X.rows), pool, [&](Indices rows, Index at, Scratch<double>& scratch) {
    sums.evaluate(X, rows, out + at * outputs, nullptr, scratch);
    for (const Index i : rows) {
      for (Index o = 0; o < outputs; ++o) out[i * outputs + o] += intercepts[o];
    }
  });
}

template <class Real>
std::vector<Index> Predictor::decide(const Matrix& X, Indices all_rows, const double* intercepts, Index* out,
                                     ThreadPool& pool) const {
  if (all_rows.empty()) return {};
  const Expansion<Real>& sums = expansion<Real>(pool);
  const Index outputs = support_.outputs(), classes = support_.classes();
  for_each_strip(sums, all_rows, pool, [&](Indices rows, Index, Scratch<Real>& scratch) {
    double* values = scratch.sums.reserve(2 * rows.size() * outputs);
    double* errors = sizeof(Real) == 4 ? values + rows.size() * outputs : nullptr;
    sums.evaluate(X, rows, values, errors, scratch);
    std::vector<Index> votes(2 * classes);
    for (Index r = 0; r < rows.size(); ++r) {
      const double *row = values + r * outputs, *bounds = errors ? errors + r * outputs : nullptr;
      out[rows[r]] = support_.has_pairs() ? winner_of(row, bounds, intercepts, classes, votes.data())
                                          : sign_of(row, bounds, intercepts);
    }
  });
  std::vector<Index> doubtful;
  std::copy_if(all_rows.begin(), all_rows.end(), std::back_inserter(doubtful),
               [&](Index i) { return out[i] == kInDoubt; });
  return doubtful;
}

void Predictor::decisions(const Matrix& X, const double* intercepts, Index* out, ThreadPool& pool) const {
  std::vector<Index> rows = first_indices(X.rows);
  if (tiles_.f32 && support_.coefficients) rows = decide<float>(X, rows, intercepts, out, pool);
  decide<double>(X, rows, intercepts, out, pool);
}

}  // namespace widemargin
