// Coordinate descent (Friedman, Hastie and Tibshirani, 2010). With the whole matrix at hand it only finds the signs,
// and an active-set method then minimises over them exactly.
#include "linear/lasso.h"

#include "linear/linear_systems.h"
#include "linear/revisits.h"

namespace widemargin {
namespace {

// Over-relaxation saves sweeps where columns are alike, once the first large steps are over.
constexpr double kRelaxation = 1.5;
// A squared pivot below this share of its diagonal item is due to the ridge alone. A slope below the second, beside the
// penalty's slope of 1, is due to rounding.
constexpr double kDependentPivot = 1e3 * kRidge, kLevelSlope = 1e-10;

double minimise_along(double x, double descent, double curvature) {
  return curvature > 0 ? LinearProblem::shrink(x * curvature + descent, 1) / curvature : 0;
}

// Goes towards the minimum over the present signs. A weight that reaches zero on the way leaves, and the rest go on.
// x and its descent are those of the support alone.
std::vector<double> minimum_on_signs(const std::vector<double>& H, Index side, Indices support, std::vector<double> x,
                                     std::vector<double> descent, ThreadPool& pool) {
  const Index count = support.size();
  for (Index k = 0; k < count; ++k) descent[k] -= std::copysign(1.0, x[k]);
  Buffer<double> storage;
  std::optional<Cholesky> factor = factorise(count, storage, pool, [&](Index i, double* row) {
    for (Index k = i; k < count; ++k) row[k] = H[support[i] * side + support[k]];
  });
  if (!factor) return x;
  double* const solved[] = {descent.data()};
  factor->solve_transposed({solved, 1});
  // Where a column is a combination of those before it, and the objective is level along that combination, the minimum
  // is not unique. The step there would be a slope of rounding over a curvature of `kRidge`, so that weight is held.
  std::vector<Index> held = indices_where(count, [&](Index k) {
    const double pivot = factor->row(k)[k];
    return pivot * pivot < kDependentPivot * H[support[k] * side + support[k]] &&
           std::abs(pivot * descent[k]) < kLevelSlope;
  });
  std::reverse(held.begin(), held.end());
  if (!held.empty()) factor->remove(held, {solved, 1});
  for (;;) {
    pool.monitor().check();
    std::vector<double> step = descent;
    factor->solve(step.data());
    double t = 1;
    Index leaving = -1;
    for (Index k = 0; k < count; ++k) {
      if (x[k] != 0 && x[k] * (x[k] + t * step[k]) <= 0) {
        t = -x[k] / step[k];
        leaving = k;
      }
    }
    add_scaled(t, step, x);
    if (leaving < 0) return x;
    x[leaving] = 0;
    for (double& item : descent) item *= 1 - t;
    factor->remove({&leaving, 1}, {solved, 1});
  }
}

}  // namespace

SparseLines SparseLines::transposed(Index width) const {
  SparseLines other = {std::vector<Index>(width + 2), std::vector<std::int32_t>(starts.back()),
                       std::vector<double>(starts.back())};
  // A counting sort. starts[j + 1] is the next free place of line j, and so ends as the start of line j + 1.
  for (Index k = 0; k < starts.back(); ++k) ++other.starts[places[k] + 2];
  std::partial_sum(other.starts.begin(), other.starts.end(), other.starts.begin());
  for (Index line = 0; line < lines(); ++line) {
    for (Index k = starts[line]; k < starts[line + 1]; ++k) {
      const Index to = other.starts[places[k] + 1]++;
      other.places[to] = line;
      other.values[to] = values[k];
    }
  }
  other.starts.pop_back();
  return other;
}

Index lasso_by_columns(const SparseLines& columns, Index height, double goal, Index most, Monitor& monitor,
                       std::vector<double>& x, std::vector<double>& descent) {
  monitor.note("lasso_by_columns");
  const DataRows<double> B = {columns.values.data(), height, 0, columns.starts.data(), columns.places.data(), 1};
  const LinearLoops<double>& simd = loops_for(B);
  std::vector<double> curvatures(x.size()), image(height), products(x.size());  // image = B(x - w)
  simd.squared_norms(B, 0, length(x), curvatures.data());
  std::vector<Index> order = first_indices(length(x));
  std::vector<double> gains(x.size());
  double worst = kInfinity, relaxation = 1;
  const auto sweep = [&](std::vector<Index>& some, Index seed) {
    const bool is_whole = &some == &order;
    shuffle(some.data(), length(some), seed);
    for (Index k = 0; k < length(some); ++k) {
      const Index j = some[k];
      simd.dots(B, &j, 1, image.data(), &products[j]);
      const double slope = descent[j] - products[j];
      if (is_whole) worst = std::max(worst, lasso_violation(x[j], slope));
      const double next = minimise_along(x[j], slope, curvatures[j] / relaxation);
      const double change = next - x[j];
      if (change != 0) simd.add_rows(B, &j, &change, 1, image.data());
      x[j] = next;
      gains[k] = curvatures[j] * change * change;
    }
    return largest_gains(some, gains.data());
  };
  Index sweeps = 0;
  for (; worst > goal && sweeps < most; ++sweeps) {
    if (sweeps > 0 && monitor.seconds_left() <= 0) break;
    monitor.check();
    worst = 0;
    if (sweeps == 2) relaxation = kRelaxation;
    std::vector<Index> few = sweep(order, sweeps);
    if (worst > goal) revisit(std::move(few), length(order), sweeps, sweep);
  }
  std::sort(order.begin(), order.end());
  simd.dots(B, order.data(), length(order), image.data(), products.data());
  add_scaled(-1, products, descent);
  return sweeps;
}

void lasso_by_matrix(const std::vector<double>& H, double goal, ThreadPool& pool, std::vector<double>& x,
                     std::vector<double>& descent) {
  pool.monitor().note("lasso_by_matrix");
  const Index side = length(x);
  const auto set = [&](Index j, double value) {
    const double* row = &H[j * side];
    const double fall = x[j] - value;
    if (fall != 0) loops<double>().combine(&row, &fall, 1, 0, side, descent.data());
    x[j] = value;
  };
  // These sweeps cost about as much as a factor.
  for (Index sweep = 0; sweep < 4 + side / 64; ++sweep) {
    pool.monitor().check();
    double worst = 0;
    for (Index j = 0; j < side; ++j) worst = std::max(worst, lasso_violation(x[j], descent[j]));
    if (worst <= goal) return;
    for (Index j = 0; j < side; ++j) set(j, minimise_along(x[j], descent[j], H[j * side + j]));
  }
  const std::vector<Index> support = indices_where(side, [&](Index j) { return x[j] != 0; });
  const std::vector<double> found =
      minimum_on_signs(H, side, support, gather(x.data(), support), gather(descent.data(), support), pool);
  for (Index k = 0; k < length(support); ++k) set(support[k], found[k]);
}

}  // namespace widemargin
