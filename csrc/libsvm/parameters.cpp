#include "libsvm/parameters.h"

#include "libsvm/rows.h"

namespace widemargin::libsvm {
namespace {

constexpr const char* kTypes = "0, 1, 2, 3 or 4";
constexpr const char* kFromZero = "a finite number from 0 up";
constexpr const char* kPositive = "a finite number above 0";

bool is_from_zero(double value) { return value >= 0 && value < kInfinity; }
bool is_positive(double value) { return value > 0 && value < kInfinity; }

}  // namespace

Formula KernelParameters::formula() const {
  if (is_precomputed()) return {};
  constexpr const char* kNames[] = {"linear", "poly", "rbf", "sigmoid"};
  Term term{1};
  term.multiply(kNames[static_cast<int>(type)], has_gamma() ? gamma : 1, has_coef0() ? coef0 : 0,
                has_degree() ? static_cast<int>(degree) : 1);
  return {term};
}

std::optional<BadValue> bad_value_in(const KernelParameters& kernel) {
  const double type = static_cast<int>(kernel.type);
  if (type < 0 || type > 4) return BadValue{"-t", "kernel_type", kTypes, type};
  if (kernel.has_degree() && !(is_int32(kernel.degree) && kernel.degree >= 0)) {
    return BadValue{"-d", "degree", "an integer from 0 up", kernel.degree};
  }
  if (kernel.has_gamma() && !is_from_zero(kernel.gamma)) return BadValue{"-g", "gamma", kFromZero, kernel.gamma};
  if (kernel.has_coef0() && !std::isfinite(kernel.coef0))
    return BadValue{"-r", "coef0", "a finite number", kernel.coef0};
  return std::nullopt;
}

std::optional<BadValue> bad_value_in(const Parameters& given) {
  const Formulation& model = given.formulation;
  const double type = static_cast<int>(model.type);
  if (type < 0 || type > 4) return BadValue{"-s", "svm_type", kTypes, type};
  if (const auto bad = bad_value_in(given.kernel)) return bad;
  if (model.has_C() && !(model.C > 0)) return BadValue{"-c", "C", "a number above 0", model.C};
  if (model.has_nu() && !(model.nu > 0 && model.nu <= 1))
    return BadValue{"-n", "nu", "above 0 and at most 1", model.nu};
  if (model.type == SvmType::epsilon_svr && !is_from_zero(model.epsilon)) {
    return BadValue{"-p", "p", kFromZero, model.epsilon};
  }
  if (!is_positive(given.cache_size)) return BadValue{"-m", "cache_size", kPositive, given.cache_size};
  if (!is_positive(model.tol)) return BadValue{"-e", "eps", kPositive, model.tol};
  if (given.shrinking & ~1) return BadValue{"-h", "shrinking", "0 or 1", 1.0 * given.shrinking};
  if (given.probability & ~1) return BadValue{"-b", "probability", "0 or 1", 1.0 * given.probability};
  for (const ClassWeight& each : given.weights) {
    if (model.type == SvmType::c_svc && !is_from_zero(each.weight))
      return BadValue{"-w", "weight", kFromZero, each.weight};
  }
  return std::nullopt;
}

}  // namespace widemargin::libsvm
