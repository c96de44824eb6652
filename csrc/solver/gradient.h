// The state that grows with the rows: the coefficients b, and the gradient r = p - Kb with a bound on its error.
// The outer loop sees it only through this interface. No call passes more than one working set, so the rows may be
// spread over threads or machines.
#pragma once

#include "solver/certificate.h"
#include "solver/subproblem.h"

namespace widemargin {

class Gradient {
 public:
  virtual ~Gradient() = default;

  // The extremes over the active variables, which are those whose r is up to date.
  virtual Ranges ranges() const = 0;

  // A working set with both extremes of each violated group, and its block. With `all_free` it has every free variable,
  // as far as memory allows. It is valid until the next call.
  virtual Subproblem& candidates(bool all_free) = 0;
  // Whether `all_free` would give only a neighbourhood of the free variables.
  virtual bool goes_by_neighbourhoods() const { return false; }
  // Takes in that subproblem's solution, which cost about `cycles`. Returns its `discrepancy` from the new r.
  virtual double update(const Subproblem& solved, double cycles) = 0;

  // Sets aside variables that are unlikely to move, and now and then brings back those that were set aside wrongly.
  virtual void shrink() {}
  // Brings back the next part of them, the likeliest to violate first. Returns false if all were active already.
  virtual bool unshrink(double /* tolerance */) { return false; }
  // Brings them all back at no cost, with an infinite error for each r that lags.
  virtual void give_up() {}

  // With every variable active, makes r accurate beside the tolerance wherever that can matter, and reports on it.
  // An infinite tolerance takes r as it is.
  virtual Certificate certify(double tolerance) = 0;
  // Moves b, r and its error into the solution.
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
