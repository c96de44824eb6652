#pragma once

#include <cmath>
#include <stdexcept>
#include <vector>

#include "kernel/linear_rows.h"
#include "linear/subgradient.h"

namespace widemargin {

// The values of one feature that are not outliers.
struct InlierRange {
  bool excludes(double x) const { return std::abs(x - centre) > radius; }

  double centre = 0, radius = kInfinity;
};

// What the models of one descent share: the rows, and the scales that the steps are measured in.
class SubgradientSample {
 public:
  // Merges the rows into the running totals, means and variances of `state`. There an outlier counts as the centre of
  // its feature's range.
  SubgradientSample(const LabelledRows& data, const SubgradientSettings& settings, const SubgradientState& state,
                    ThreadPool& pool);

  // What X has subtracted from feature j.
  double origin(Index j) const { return X.centre().empty() ? 0 : X.centre()[j]; }

  // Calls visit(i) for each of `rows`, and looks for Ctrl-C if they are many.
  template <class Visit>
  void for_each_row(Indices rows, Visit visit) const {
    for (Index first = 0; first < rows.size(); first += rows_per_check) {
      if (first > 0) monitor.check();
      for (const Index i : rows.slice(first, rows_per_check)) visit(i);
    }
  }

  const LabelledRows& data;
  const SubgradientSettings& settings;
  Monitor& monitor;
  const LinearRows X;
  const Index rows_per_check;
  std::vector<double> mean;       // of the rows as X gives them
  std::vector<double> metric;     // each feature's variance, kept above zero
  std::vector<Index> used;        // the features that have ever been other than zero
  std::vector<Index> outlying;    // the rows that hold an outlier
  std::vector<bool> is_outlying;  // by row of X
  double mean_weight;
  double lambda;           // 1 / (C sum(s)), over the whole objective
  double steps_per_sweep;  // this many steps pay for one sweep over the used features and the outlying rows

 private:
  std::vector<InlierRange> find_inlier_ranges(const SubgradientState& state, double nonzeros) const;
  void find_outlying_rows(const std::vector<InlierRange>& ranges);
  // Also sets `mean`.
  void update_moments(const SubgradientState& state, const std::vector<InlierRange>& ranges);
};

inline void require_no_overflow(double value) {
  if (std::isfinite(value)) return;
  throw std::domain_error("The descent overflowed float64. Scale the features, or bring C and learning_rate nearer 1.");
}

}  // namespace widemargin
