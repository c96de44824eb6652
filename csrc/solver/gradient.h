// The state that grows with the rows: the coefficients b, and the gradient r = p - Kb with a bound on its error.
// The outer loop sees it only through this interface.
#pragma once

#include "solver/certificate.h"
#include "solver/subproblem.h"

namespace widemargin {

// What a round has really done, as the updated r shows.
struct RoundOutcome {
  double gain = 0;  // the fall in the objective
  // With a single working set, its Subproblem::discrepancy from the new r. Several move one another's r.
  double discrepancy = 0;
};

class Gradient {
 public:
  virtual ~Gradient() = default;

  // The extremes over the active variables, which are those whose r is up to date.
  virtual Ranges ranges() const = 0;

  // Disjoint working sets for this method, without their blocks. The first has the worst violating pair, and any
  // others are about a variable that violates by over half of `least_violation`. They are valid until the next call.
  virtual std::vector<Subproblem>& select(Method method, double least_violation) = 0;
  // Takes in those sets' solutions, which cost about `cycles`. The next round is likely to use this method.
  virtual RoundOutcome update(Method method, double cycles) = 0;

  // Brings back shrunk variables if it is time to check them.
  virtual void unshrink_if_due() {}
  // Brings back the next part of them, the likeliest to violate first. Returns false if all were active already.
  virtual bool unshrink(double /* tolerance */) { return false; }
  // Brings them all back at no cost, with an infinite error for each r that lags.
  virtual void give_up() {}

  // With every variable active, makes r accurate beside the tolerance wherever that can matter, and reports on it.
  // An infinite tolerance takes r as it is.
  virtual Certificate certify(double tolerance) = 0;
  // After `certify`, moves b, r and its error into the solution.
  virtual void finish(Solution& solution) = 0;

  // Makes r more accurate, because rounding hides this violation. Returns false if float64 is already in use.
  virtual bool refine(double /* violation */) { return false; }
  // Goes on in float64. Returns false if it is already in use.
  virtual bool use_f64() { return false; }
  // Estimates of what `use_f64` would cost, and of what must still be done after the last step.
  virtual double cycles_to_f64() const { return 0; }
  virtual double seconds_to_finish() const { return 0; }
};

}  // namespace widemargin
