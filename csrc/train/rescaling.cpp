#include "train/rescaling.h"

#include "common/order_statistics.h"
#include "kernel/geometry.h"
#include "model/weights.h"

namespace widemargin {
namespace {

// A column keeps at most this spread, times sqrt(spread of y / C). Its penalty is then about a millionth of an ordinary
// column's, and its rounding a millionth of tol.
constexpr double kLargestSpread = 1e3;
constexpr double kNoisy = 1e-3;          // of the spread of y
constexpr double kOverflowing = 1e100;   // the solver refuses such values, and says why
constexpr double kSpreadQuantile = 0.9;  // of the distances from the median, so that a few wild values do not count

struct MedianAndSpread {
  explicit MedianAndSpread(std::vector<double> values) : median(kth_smallest(values, (length(values) - 1) / 2)) {
    values.erase(std::remove(values.begin(), values.end(), median), values.end());
    for (double& value : values) value = std::abs(value - median);
    if (!values.empty()) spread = kth_smallest(values, kSpreadQuantile * (length(values) - 1));
  }

  double median, spread = 0;
};

// The place of a column among some that ascend, or -1.
Index place_among(const std::vector<Index>& columns, Index column) {
  const auto found = std::lower_bound(columns.begin(), columns.end(), column);
  return found != columns.end() && *found == column ? found - columns.begin() : -1;
}

std::vector<Index> columns_beyond(const Matrix& given, double limit) {
  const UsedColumns used(given);
  const Matrix& X = used.matrix();
  std::vector<char> is_large(X.columns);
  for (Index i = 0; i < X.rows; ++i) {
    X.for_each_entry(i, [&](Index j, double value) { is_large[j] |= std::abs(value) > limit; });
  }
  std::vector<Index> columns = indices_where(X.columns, [&](Index j) { return is_large[j]; });
  for (Index& j : columns) j = used.original(j);
  return columns;
}

std::vector<MedianAndSpread> medians_and_spreads(const Matrix& X, const std::vector<Index>& columns) {
  std::vector<std::vector<double>> entries(columns.size());
  for (Index i = 0; i < X.rows && X.sparse(); ++i) {
    X.for_each_entry(i, [&](Index j, double value) {
      if (const Index c = place_among(columns, j); c >= 0) entries[c].push_back(value);
    });
  }
  std::vector<MedianAndSpread> found;
  for (Index c = 0; c < length(columns); ++c) {
    std::vector<double> values = std::move(entries[c]);
    values.resize(X.rows);  // with a sparse column's zeros
    for (Index i = 0; i < X.rows && !X.sparse(); ++i) values[i] = X.at(i, columns[c]);
    found.emplace_back(std::move(values));
  }
  return found;
}

}  // namespace

bool Rescaling::is_needed(double coefficient) const { return coefficient * rounding > kNoisy; }

OwnMatrix Rescaling::apply(const Matrix& X) const {
  const auto rescaled = [&](Index c, double value) { return (value - centres[c]) * factors[c]; };
  if (!X.sparse()) {
    OwnMatrix copy = OwnMatrix::dense_copy(X);
    for (Index i = 0; i < X.rows; ++i) {
      double* const row = &copy.values[i * X.columns];
      for (Index c = 0; c < length(columns); ++c) row[columns[c]] = rescaled(c, row[columns[c]]);
    }
    return copy;
  }
  // A column whose median is not zero is at least half full, so centring it adds few entries.
  const std::vector<Index> centred = indices_where(length(columns), [&](Index c) { return centres[c] != 0; });
  OwnMatrix copy = OwnMatrix::sparse_of_width(X.columns);
  for (Index i = 0; i < X.rows; ++i) {
    auto next = centred.begin();
    const auto fill_before = [&](Index j) {
      for (; next != centred.end() && columns[*next] <= j; ++next) {
        if (columns[*next] < j) copy.add_entry(columns[*next], rescaled(*next, 0));
      }
    };
    X.for_each_entry(i, [&](Index j, double value) {
      fill_before(j);
      const Index c = place_among(columns, j);
      copy.add_entry(j, c < 0 ? value : rescaled(c, value));
    });
    fill_before(X.columns);
    copy.end_row();
  }
  return copy;
}

void Rescaling::undo(Fit& fit, const Matrix& vectors, ThreadPool& pool) const {
  fit.weights = weights_of(apply(vectors).view(), PairLayout(fit.class_sizes), fit.coefficients.data(), true, pool);
  for (Index output = 0; output < fit.weights.rows; ++output) {
    fit.weights.for_each_entry(output, [&](Index j, double& weight) {
      const Index c = place_among(columns, j);
      if (c < 0) return;
      weight *= factors[c];
      fit.intercepts[output] -= weight * centres[c];
    });
  }
  fit.rescaled_columns = columns;
  fit.report.violation = kInfinity;
  fit.report.gap = kInfinity;
  if (fit.status() == Status::converged) std::fill(fit.statuses.begin(), fit.statuses.end(), Status::stalled);
}

ColumnScales::ColumnScales(const Matrix& X, const Job& job)
    : X_(X), bound_(job.formulation.bound()), largest_entry_(largest_entry(X)) {
  if (!job.data.y) return;
  const double spread = MedianAndSpread({job.data.y, job.data.y + job.data.rows}).spread;
  if (spread > 0) unit_ = spread;
}

bool ColumnScales::may_need_rescaling() const {
  const double size = 3 * largest_entry_;  // which bounds a spread plus a centre
  return !(bound_ * size * size * kRoundoff<double> <= kNoisy * unit_);
}

std::optional<Rescaling> ColumnScales::rescaling() const {
  const double largest = kLargestSpread * (std::isfinite(bound_) ? std::sqrt(unit_ / bound_) : 1);
  if (!(largest < largest_entry_ && largest_entry_ < kOverflowing)) return std::nullopt;
  Rescaling found{columns_beyond(X_, largest)};
  double size = 0;
  for (const MedianAndSpread& column : medians_and_spreads(X_, found.columns)) {
    found.centres.push_back(column.median);
    found.factors.push_back(largest / std::max(column.spread, largest));
    // The solver centres only dense rows.
    size = std::max(size, column.spread + (X_.sparse() ? std::abs(column.median) : 0));
  }
  found.rounding = size * size * kRoundoff<double> / unit_;
  if (size > largest) return found;
  return std::nullopt;
}

}  // namespace widemargin
