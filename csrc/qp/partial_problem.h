#pragma once

#include <algorithm>
#include <vector>

#include "qp/problem.h"

namespace widemargin {

// A problem on some of another's variables, which ascend. It has the same totals and tolerance, and no start.
class PartialProblem : public Problem {
 public:
  PartialProblem(const Problem& whole, const std::vector<Index>& variables)
      : Problem(whole),
        rows_(gather(whole.rows.begin(), variables)),
        p_(gather(whole.p, variables)),
        lower_(gather(whole.lower, variables)),
        upper_(gather(whole.upper, variables)) {
    rows = rows_;
    p = p_.data();
    lower = lower_.data();
    upper = upper_.data();
    split = std::lower_bound(variables.begin(), variables.end(), whole.split) - variables.begin();
    start = nullptr;
    start_gradient = nullptr;
    start_error = nullptr;
  }
  PartialProblem(const PartialProblem&) = delete;

  void scale_box(Index v, double factor) {
    lower_[v] *= factor;
    upper_[v] *= factor;
  }

 private:
  std::vector<Index> rows_;
  std::vector<double> p_, lower_, upper_;
};

}  // namespace widemargin
