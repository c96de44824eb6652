// What is known of a point once the gradient of every variable is up to date.
#pragma once

#include <functional>

#include "parallel/thread_pool.h"
#include "qp/problem.h"

namespace widemargin {

// An error below this share of the tolerance is not worth removing.
constexpr double kNegligible = 0.01;

// Writes the kernel values among a few variables, row by row.
using ExactBlock = std::function<void(Indices variables, double* out)>;

struct Certificate {
  Certificate() = default;
  Certificate(const Problem& problem, const std::vector<double>& b, Span<double> r, Span<double> error,
              const ExactBlock& block, ThreadPool& pool);

  // Whether the point is feasible, and its violation within the tolerance whatever rounding has done.
  bool proves(double tolerance) const { return is_feasible && bound <= tolerance; }

  Ranges ranges;
  double violation = kInfinity;  // infinite if some r is unknown
  double bound = kInfinity;      // the violation with every error counted against it
  double objective_error = 0;
  bool is_feasible = false;
  // See tolerance.h. The influence is measured only if the spread is below 1.
  double score_spread = kInfinity, influence = 0;
};

// Removes the rounding that steps have left in the sums, and in coefficients that should be at a bound.
// Returns whether b has changed.
bool restore_feasibility(const Problem& problem, std::vector<double>& b, double tolerance, const ExactBlock& block);

}  // namespace widemargin
