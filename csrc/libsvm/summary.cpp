#include "libsvm/summary.h"

#include "model/weights.h"
#include "text/numbers.h"

namespace widemargin::libsvm {
namespace {

constexpr double kRounding = 1e-9;  // a nu-SVC's bound is known only from the sum of its coefficients

// As %f, but without the sign of a zero.
std::string fixed(double value) { return text::written(std::abs(value) < 5e-7 ? 0 : value, 6, true); }

std::string paragraph_of(const Job& job, const Fit& fit, const PairLayout& layout, Pair pair, Index rows,
                         Span<double> factors) {
  const Formulation& model = job.formulation;
  const Index output = layout.output_of(pair);
  const OutputTerms terms = terms_of(layout, fit.coefficients.data(), pair);
  double total = 0, fitted = 0;  // |b|_1 and y'b
  for (Index t = 0; t < length(terms.vectors); ++t) {
    total += std::abs(terms.coefficients[t]);
    if (is_regression(model.type)) fitted += terms.coefficients[t] * job.data.y[fit.support[terms.vectors[t]]];
  }
  double objective = fit.squared_norms[output] / 2 - fitted;
  double bound = model.has_C() ? model.C : 1;  // for a row of weight 1
  std::string equivalent;
  if (model.type == SvmType::c_svc) {
    objective -= total;
    const double nu = total / (model.C * factors[pair.i] * rows);
    if (factors[pair.i] == factors[pair.j] && nu >= 0) equivalent = "nu = " + fixed(nu) + "\n";
  } else if (model.type == SvmType::nu_svc) {
    bound = total / (model.nu * rows);
    equivalent = "C = " + fixed(bound) + "\n";
  } else if (model.type == SvmType::epsilon_svr) {
    objective += model.epsilon * total;
    equivalent = "nu = " + fixed(total / (model.C * rows)) + "\n";
  } else if (model.type == SvmType::nu_svr) {
    equivalent = "epsilon = " + fixed(fit.report.epsilon) + "\n";
  }
  Index bounded = 0;
  for (Index t = 0; t < length(terms.vectors); ++t) {
    const double weight = job.data.weights[fit.support[terms.vectors[t]]];
    bounded += std::abs(terms.coefficients[t]) > bound * weight * (1 - kRounding);
  }
  return "optimization finished, #iter = " + std::to_string(fit.steps[output]) + "\n" + equivalent +
         "obj = " + fixed(objective) + ", rho = " + fixed(-fit.intercepts[output]) +
         "\nnSV = " + std::to_string(terms.vectors.size()) + ", nBSV = " + std::to_string(bounded) + "\n";
}

}  // namespace

std::string summary_of(const Job& job, const Fit& fit, Span<double> factors) {
  std::vector<Index> rows_of_class(job.data.classes);
  for (Index i = 0; i < job.data.rows; ++i) ++rows_of_class[job.data.labels ? job.data.labels[i] : 0];
  const PairLayout rows(rows_of_class), layout(fit.class_sizes);
  std::string lines;
  for (const Pair pair : pairs_of(job.data.classes)) {
    if (!fit.squared_norms.empty()) lines += paragraph_of(job, fit, layout, pair, rows.size_of(pair), factors);
  }
  return lines + "KKT violation = " + text::written(fit.report.violation, 6) +
         ", duality gap = " + text::written(fit.report.gap, 6) + "\nTotal nSV = " + std::to_string(fit.support.size()) +
         "\n";
}

}  // namespace widemargin::libsvm
