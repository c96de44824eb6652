// Each model as an instance of the one problem: its dual, and the decision function that a solution gives.
#pragma once

#include "qp/problem.h"

namespace widemargin {

// In the order of LIBSVM's numbers.
enum class SvmType { c_svc, nu_svc, one_class, epsilon_svr, nu_svr };

constexpr bool is_classifier(SvmType type) { return type == SvmType::c_svc || type == SvmType::nu_svc; }
constexpr bool is_regression(SvmType type) { return type == SvmType::epsilon_svr || type == SvmType::nu_svr; }

// A model ignores the parameters that it does not have.
struct Formulation {
  // Whether the coefficients sum to zero.
  bool is_balanced() const { return type != SvmType::one_class; }
  bool has_C() const { return type != SvmType::nu_svc && type != SvmType::one_class; }
  bool has_nu() const { return type != SvmType::c_svc && type != SvmType::epsilon_svr; }
  // Whether it allows no errors, and so may have no solution.
  bool is_hard() const { return has_C() && std::isinf(C); }
  // On the coefficient of a row of weight 1, as far as that is known beforehand.
  double bound() const { return has_C() ? C : kInfinity; }

  SvmType type = SvmType::c_svc;
  double C = 1, nu = 0.5, epsilon = 0, tol = 1e-3;
  // Whether a problem that float64 cannot solve is tried again with a smaller C: see stalls.h.
  bool may_reduce_C = true;
  // Whether a nu-SVC with a margin of zero is an error. If not, that pair's scores stay near zero.
  bool needs_margin = true;
};

// The rows of one decision function, with an item for each.
struct Sample {
  std::vector<Index> rows;
  std::vector<double> y;        // the targets; for classification +1 or -1, with the positive rows first
  std::vector<double> weights;  // positive factors on C
  std::vector<double> start;    // coefficients to begin at, or empty
};

// A problem that owns its arrays. They keep their memory from one `pose` to the next.
class Dual : public Problem {
 public:
  Dual() = default;
  Dual(const Dual&) = delete;

  void pose(const Formulation& formulation, const Sample& sample);
  // Turns a nu-SVC with this margin into the C-SVC that has the same solution.
  void to_c_svc(double margin);

  double offset = 0;  // what was taken off the targets to give p, and belongs to the bias

 private:
  std::vector<Index> rows_;
  std::vector<double> p_, lower_, upper_, start_;
};

// f(x) = sum of coefficients[i] K(rows[i], x) + bias over a sample's rows, and how near the optimum it is.
struct DecisionFunction {
  std::vector<double> coefficients;
  double bias = 0;
  double violation = kInfinity, gap = kInfinity;  // in the units of f
  bool has_margin = true;                         // false for a nu-SVC whose scores are noise, and stay near zero
  double epsilon = 0;                             // that a nu-SVR has found
};

// For a nu-SVC, this also turns the dual and the solution into those of the C-SVC that it equals.
DecisionFunction decision_function(SvmType type, Dual& dual, Solution& solution);

}  // namespace widemargin
