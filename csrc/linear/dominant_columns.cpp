#include "linear/dominant_columns.h"

#include "common/order_statistics.h"
#include "linear/costs.h"

namespace widemargin {
namespace {

constexpr Index kMaxDominant = 16;
// From this dominance on, the sweeps gain more from a copy than Newton's last steps cost.
constexpr double kSlowingDominance = 4;
// A scaled column has this share of the others' sum of squares. More slows the sweeps, and less gives a worse start.
constexpr double kScaledShare = 0.25;
constexpr double kMostCopiedEntries = 1 << 24;

// Sweeps are slow where rows are nearly parallel, so a column that is large in only one row does no harm.
bool slows_sweeps(const DominantColumns& dominant, const DesignMatrix& A) {
  const auto is_feature = [&](Index j) { return j < A.X.features(); };
  const Index features = std::count_if(dominant.columns.begin(), dominant.columns.end(), is_feature);
  if (features == 0 || !(dominant.rest > 0)) return false;
  std::vector<double> marks(A.columns());
  for (const Index j : dominant.columns) marks[j] = is_feature(j);
  const double usual = dominant.rest / A.problem.size();
  Index dominated = 0;
  for (Index v = 0; v < A.problem.size() && dominated <= features; ++v) {
    double square = 0;
    A.for_each_entry(v, [&](Index j, double x) { square += marks[j] * x * x; });
    dominated += A.problem.scale(v) * square > usual;
  }
  return dominated > features;
}

}  // namespace

DominantColumns::DominantColumns(const DesignMatrix& A, double dominance)
    : squares(A.column_squares(first_indices(A.problem.size()))),
      columns(indices_where(A.columns(), [&](Index j) { return squares[j] > 0; })) {
  Index count = std::min(kMaxDominant, length(columns));
  sort_greatest_first(columns, count, [&](Index j) { return squares[j]; });
  for (Index k = count; k < length(columns); ++k) rest += squares[columns[k]];
  while (count > 0 && squares[columns[count - 1]] < dominance * rest) {
    --count;
    rest += squares[columns[count]];
  }
  columns.resize(count);
}

Equilibration::Equilibration(const DesignMatrix& A) : given_(A), problem_(A.problem) {
  // Where no row is long beside 1 / C, the sweeps are quick as it is.
  if (iteration_growth(A) == 1 || A.X.row_entries() * problem_.size() > kMostCopiedEntries) return;
  const DominantColumns dominant(A, kSlowingDominance);
  if (!slows_sweeps(dominant, A)) return;
  A.pool.monitor().note("equilibration");
  factors_.assign(A.X.features(), 1);
  for (const Index j : dominant.columns) {
    if (j < A.X.features()) factors_[j] = std::sqrt(kScaledShare * dominant.rest / dominant.squares[j]);
  }
  copy_ = OwnMatrix::rows_of(A.X.matrix(), problem_.rows);
  for (Index v = 0; v < copy_.rows; ++v) copy_.for_each_entry(v, [&](Index j, double& x) { x *= factors_[j]; });
  rows_.emplace(copy_.view(), false, A.pool);
  numbers_ = first_indices(problem_.size());
  problem_.rows = numbers_;
  problem_.is_rough = true;
}

void Equilibration::undo(LinearSolution& solution) const {
  if (!rows_) return;
  for (Index j = 0; j < length(factors_); ++j) solution.w[j] *= factors_[j];
  // The copy's bounds say nothing of the given problem.
  solution.primal = kInfinity;
  solution.dual = -kInfinity;
  solution.error = kInfinity;
  solution.status = Status::stalled;
}

}  // namespace widemargin
