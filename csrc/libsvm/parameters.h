// What svm-train's flags set, and the values that they may take.
#pragma once

#include <optional>

#include "common/tuning.h"
#include "kernel/formulas/formula.h"
#include "train/formulation.h"

namespace widemargin::libsvm {

// In the order of LIBSVM's numbers.
enum class KernelType { linear, polynomial, rbf, sigmoid, precomputed };

struct KernelParameters {
  bool has_degree() const { return type == KernelType::polynomial; }
  bool has_gamma() const { return has_coef0() || type == KernelType::rbf; }
  bool has_coef0() const { return type == KernelType::polynomial || type == KernelType::sigmoid; }
  bool is_precomputed() const { return type == KernelType::precomputed; }
  // Empty for a precomputed kernel.
  Formula formula() const;

  KernelType type = KernelType::rbf;
  double degree = 3, gamma = 0, coef0 = 0;
};

struct ClassWeight {
  double label, weight;
};

// As in svm-train, a number may have any value unless the model or the kernel reads it.
struct Parameters {
  Formulation formulation;
  KernelParameters kernel;
  double cache_size = 100;  // in MB
  int shrinking = 1, probability = 0;
  std::vector<ClassWeight> weights;
  Tuning tuning;
};

struct BadValue {
  const char* flag;
  const char* field;  // of svm_parameter
  const char* wanted;
  double value;
};

// The first parameter whose value cannot be used, if there is one.
std::optional<BadValue> bad_value_in(const KernelParameters& kernel);
std::optional<BadValue> bad_value_in(const Parameters& parameters);

}  // namespace widemargin::libsvm
