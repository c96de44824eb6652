// Between the structures of svm.h and the core's own. Whatever cannot be converted throws std::invalid_argument.
#pragma once

#include "capi/svm.h"
#include "libsvm/rows.h"
#include "libsvm/trainer.h"

namespace widemargin::capi {

constexpr bool kHasDensityMarks = LIBSVM_VERSION >= 330;

// Appends a row, in the order of its indices and without its zeros. Returns whether all its values are finite.
bool add_row(const svm_node* nodes, OwnMatrix& X);
// The same for a precomputed kernel. As in LIBSVM an item's place is its index, and no item after `last` is read.
bool add_kernel_row(const svm_node* nodes, Index last, OwnMatrix& X);

// Those that are not used have their defaults.
libsvm::KernelParameters kernel_of(const svm_parameter& param);
libsvm::Parameters parameters_of(const svm_parameter& param);

// A copy of a problem's labels, as the model reads them.
std::vector<double> targets_of(const svm_problem& problem, SvmType type);
OwnMatrix rows_of(const svm_problem& problem, const libsvm::KernelParameters& kernel);

bool has_classes(const svm_model& model);
// The lines of `sv_coef`, of which a classifier of one class has none.
Index lines_of(const svm_model& model);
// Whether none of the arrays that prediction reads is null.
bool has_arrays(const svm_model& model);
bool has_probabilities(const svm_model& model);
// Whether the model is one that `failed_model` has made.
bool has_failed(const svm_model& model);
libsvm::Sums sums_of(const svm_model& model);
// Only with probabilities does it read their fields.
libsvm::Constants constants_of(const svm_model& model, bool with_probabilities);
libsvm::Model model_of(const svm_model& model);

// A model that owns its vectors, unless they are these rows of a problem.
svm_model* new_model(const libsvm::Model& model, const svm_problem* problem = nullptr, Indices support = {});
// What svm_train returns after an error, since few programs look for a null pointer: no vectors, and a rho of NaN.
svm_model* failed_model(int svm_type);
void free_content(svm_model& model);

}  // namespace widemargin::capi
