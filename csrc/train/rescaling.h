// A linear model on columns that are too large for the dual, such as Unix timestamps.
//
// The weight of such a column is a sum of huge terms that cancel, so float64 cannot find it from the coefficients. Its
// penalty is negligible too. Shrinking the column leaves that penalty negligible, and gives a problem that can be
// solved. The model keeps the weights of that solution, in the units of the original columns.
#pragma once

#include <optional>

#include "train/training.h"

namespace widemargin {

// x -> (x - centres) * factors, in `columns`, which ascend.
struct Rescaling {
  // Whether a coefficient of this size would leave the scores on the original columns as noise.
  bool is_needed(double coefficient) const;
  OwnMatrix apply(const Matrix& X) const;
  // Turns a fit on the rescaled rows into the same functions of the original ones, whose support vectors are given.
  // The fit is then not certified.
  void undo(Fit& fit, const Matrix& vectors, ThreadPool& pool) const;

  std::vector<Index> columns;
  std::vector<double> centres, factors;
  double rounding = 0;  // of the scores, beside the spread of y, for each unit of a coefficient
};

// What a job's rescaling follows from. X has the rows, or a sample of them.
class ColumnScales {
 public:
  ColumnScales(const Matrix& X, const Job& job);

  // False if no rescaling is needed for a coefficient at its bound. It costs far less than the columns' spreads do.
  bool may_need_rescaling() const;
  // None if no column is too large.
  std::optional<Rescaling> rescaling() const;

 private:
  const Matrix X_;
  const double bound_, largest_entry_;
  double unit_ = 1;  // the spread of y
};

}  // namespace widemargin
