#pragma once

#include <functional>
#include <vector>

#include "solver/active_set.h"

namespace widemargin {

// Brings up to date those shrunk variables that may have come to violate, judged by how far the nearest ones have
// drifted. That is a guess, so it can show that work remains but never that none does.
class PartialUnshrinking {
 public:
  explicit PartialUnshrinking(const Problem& problem) : problem_(problem), drift_when_seen_(problem.size()) {}

  // The lazy gradient must have the active variables' r. Returns, in ascending order, the variables that are now up to
  // date.
  std::vector<Index> check(const ActiveSet& active, const Coefficients& b, const LazyGradient& lazy,
                           const std::function<void(Indices)>& catch_up);
  // Notes that every variable is up to date.
  void reset() { std::fill(drift_when_seen_.begin(), drift_when_seen_.end(), drift_); }

 private:
  const Problem& problem_;
  double drift_ = 0;  // the sum, over the checks so far, of the largest change seen in r
  std::vector<double> drift_when_seen_;
};

}  // namespace widemargin
