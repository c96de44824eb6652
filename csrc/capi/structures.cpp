#include "capi/structures.h"

#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "text/numbers.h"

namespace widemargin::capi {
namespace {

void require_good(const std::optional<libsvm::BadValue>& bad) {
  if (!bad) return;
  throw std::invalid_argument(std::string(bad->field) + " must be " + bad->wanted + ", but is " +
                              text::written(bad->value, 6));
}

// Sorts the entries that a row has so far, from `first` on.
void sort_row(OwnMatrix& X, Index first) {
  std::vector<std::pair<std::int32_t, double>> entries;
  for (Index k = first; k < length(X.values); ++k) entries.emplace_back(X.column_of[k], X.values[k]);
  std::sort(entries.begin(), entries.end(), [](auto a, auto b) { return a.first < b.first; });
  for (Index k = 0; k < length(entries); ++k) {
    if (k > 0 && entries[k].first == entries[k - 1].first) {
      throw std::invalid_argument("A row has the index " + std::to_string(entries[k].first) + " twice.");
    }
    std::tie(X.column_of[first + k], X.values[first + k]) = entries[k];
  }
}

// Zeros, in a block that `free` takes. It is not null even for no items.
template <class T>
T* allocated(Index count) {
  void* const block = std::calloc(count + 1, sizeof(T));
  if (!block) throw std::bad_alloc();
  return static_cast<T*>(block);
}

template <class T, class Source>
T* copied(const Source* items, Index count) {
  T* const copy = allocated<T>(count);
  std::copy_n(items, count, copy);
  return copy;
}

template <class T>
void release(T*& block) {
  std::free(std::exchange(block, nullptr));
}

void set_own_vectors(const OwnMatrix& vectors, svm_model& model) {
  model.free_sv = 1;
  if (vectors.rows == 0) return;
  svm_node* node = allocated<svm_node>(length(vectors.values) + vectors.rows);
  for (Index s = 0; s < vectors.rows; ++s) {
    model.SV[s] = node;
    vectors.view().for_each_entry(s, [&](Index index, double value) {
      node->index = index;
      node->value = value;
      ++node;
    });
    node->index = -1;
    ++node;
  }
}

}  // namespace

bool add_row(const svm_node* nodes, OwnMatrix& X) {
  const Index first = length(X.values);
  bool is_finite = true, ascends = true;
  for (int previous = -1; nodes->index != -1; ++nodes) {
    if (nodes->index < 0 || nodes->index == libsvm::kMostColumns) {
      throw std::invalid_argument("A row has the index " + std::to_string(nodes->index) +
                                  ", and indices run from 0 to 2147483646.");
    }
    ascends &= nodes->index > previous;
    previous = nodes->index;
    is_finite &= std::isfinite(nodes->value);
    if (nodes->value != 0) X.add_entry(nodes->index, nodes->value);
  }
  if (!ascends) sort_row(X, first);
  X.end_row();
  return is_finite;
}

bool add_kernel_row(const svm_node* nodes, Index last, OwnMatrix& X) {
  bool is_finite = true;
  for (Index k = 0; k <= last && nodes[k].index != -1; ++k) {
    is_finite &= k == 0 || std::isfinite(nodes[k].value);  // a test row's number may be anything
    X.add_entry(k, nodes[k].value);
  }
  X.end_row();
  return is_finite;
}

libsvm::KernelParameters kernel_of(const svm_parameter& param) {
  libsvm::KernelParameters kernel{static_cast<libsvm::KernelType>(param.kernel_type)};
  if (kernel.has_degree()) kernel.degree = param.degree;
  if (kernel.has_gamma()) kernel.gamma = param.gamma;
  if (kernel.has_coef0()) kernel.coef0 = param.coef0;
  require_good(libsvm::bad_value_in(kernel));
  return kernel;
}

libsvm::Parameters parameters_of(const svm_parameter& param) {
  libsvm::Parameters parameters;
  Formulation& formulation = parameters.formulation;
  formulation.type = static_cast<SvmType>(param.svm_type);
  if (formulation.has_C()) formulation.C = param.C;
  if (formulation.has_nu()) formulation.nu = param.nu;
  if (param.svm_type == EPSILON_SVR) formulation.epsilon = param.p;
  formulation.tol = param.eps;
  formulation.needs_margin = false;
  parameters.kernel = kernel_of(param);
  parameters.cache_size = param.cache_size;
  parameters.shrinking = param.shrinking;
  parameters.probability = param.probability;
  for (int k = 0; param.svm_type == C_SVC && k < param.nr_weight; ++k) {
    parameters.weights.push_back({1.0 * param.weight_label[k], param.weight[k]});
  }
  require_good(libsvm::bad_value_in(parameters));
  return parameters;
}

std::vector<double> targets_of(const svm_problem& problem, SvmType type) {
  std::vector<double> y(std::max(problem.l, 0));
  for (Index i = 0; i < problem.l && type != SvmType::one_class; ++i) {
    y[i] = is_classifier(type) ? std::trunc(problem.y[i]) : problem.y[i];
    if (!std::isfinite(y[i])) libsvm::Rows{{}, nullptr, "the problem"}.refuse(i, "its label is NaN or infinite");
  }
  return y;
}

OwnMatrix rows_of(const svm_problem& problem, const libsvm::KernelParameters& kernel) {
  OwnMatrix X = OwnMatrix::sparse_of_width(libsvm::kMostColumns);
  const libsvm::Rows named{{}, nullptr, "the problem"};
  double last = 0;
  for (Index i = 0; i < problem.l && kernel.is_precomputed(); ++i) {
    if (problem.x[i]->index != -1) last = std::max(last, std::min(problem.x[i]->value, 0x1p31 - 2));
  }
  for (Index i = 0; i < problem.l; ++i) {
    const bool is_finite = kernel.is_precomputed() ? add_kernel_row(problem.x[i], last, X) : add_row(problem.x[i], X);
    if (!is_finite) named.refuse(i, "a value is NaN or infinite");
  }
  return X;
}

bool has_classes(const svm_model& model) { return is_classifier(static_cast<SvmType>(model.param.svm_type)); }

Index lines_of(const svm_model& model) { return has_classes(model) ? std::max(model.nr_class, 1) - 1 : 1; }

bool has_arrays(const svm_model& model) {
  if (model.l > 0 && !(model.SV && model.sv_coef)) return false;
  if (has_classes(model) && !(model.nr_class > 0 && model.label && model.nSV)) return false;
  return model.rho || lines_of(model) == 0;
}

bool has_failed(const svm_model& model) {
  return model.l == 0 && model.nr_class == 2 && model.rho && std::isnan(model.rho[0]);
}

libsvm::Sums sums_of(const svm_model& model) {
  libsvm::Sums sums{static_cast<SvmType>(model.param.svm_type), kernel_of(model.param)};
  if (model.param.svm_type < C_SVC || model.param.svm_type > NU_SVR || model.l < 0 || !has_arrays(model)) {
    throw std::invalid_argument("The model has been freed, or lacks a field.");
  }
  sums.class_sizes = {model.l};
  if (has_classes(model)) sums.class_sizes.assign(model.nSV, model.nSV + model.nr_class);
  const bool has_negative = *std::min_element(sums.class_sizes.begin(), sums.class_sizes.end()) < 0;
  if (has_negative || PairLayout(sums.class_sizes).items() != model.l) {
    throw std::invalid_argument("The model's nSV do not add up to its l.");
  }
  sums.vectors = OwnMatrix::sparse_of_width(libsvm::kMostColumns);
  for (Index s = 0; s < model.l; ++s) {
    if (sums.kernel.is_precomputed()) {
      add_kernel_row(model.SV[s], 0, sums.vectors);
    } else if (!add_row(model.SV[s], sums.vectors)) {
      throw std::invalid_argument("A support vector has a value that is NaN or infinite.");
    }
  }
  sums.coefficients.resize(line_count(sums.classes()) * model.l);
  for (Index line = 0; line < lines_of(model) && model.l > 0; ++line) {
    std::copy_n(model.sv_coef[line], model.l, &sums.coefficients[line * model.l]);
  }
  return sums;
}

libsvm::Constants constants_of(const svm_model& model, bool with_probabilities) {
  static constexpr double kUnusedRho = 1;
  libsvm::Constants constants{lines_of(model) > 0 ? model.rho : &kUnusedRho};
  if (has_classes(model)) constants.labels = model.label;
  if (!with_probabilities) return constants;
  if (model.param.svm_type != ONE_CLASS) constants.probA = model.probA;
  if (has_classes(model)) constants.probB = model.probB;
#if LIBSVM_VERSION >= 330
  if (model.param.svm_type == ONE_CLASS) constants.density_marks = model.prob_density_marks;
#endif
  return constants;
}

bool has_probabilities(const svm_model& model) {
  const libsvm::Constants constants = constants_of(model, true);
  return constants.density_marks || (constants.probA && (constants.probB || !has_classes(model)));
}

libsvm::Model model_of(const svm_model& given) {
  libsvm::Model model{sums_of(given)};
  const libsvm::Constants constants = constants_of(given, true);
  const Index pairs = pair_count(lines_of(given) + 1);
  model.rho.assign(constants.rho, constants.rho + pairs);
  if (constants.labels) model.labels.assign(constants.labels, constants.labels + given.nr_class);
  model.has_probabilities = has_probabilities(given);
  if (constants.probA) model.probA.assign(constants.probA, constants.probA + pairs);
  if (constants.probB) model.probB.assign(constants.probB, constants.probB + pairs);
  if (constants.density_marks) {
    model.density_marks.assign(constants.density_marks, constants.density_marks + libsvm::kDensityMarks);
  }
  return model;
}

svm_model* new_model(const libsvm::Model& source, const svm_problem* problem, Indices support) {
  const auto destroy = [](svm_model* unfinished) {
    free_content(*unfinished);
    std::free(unfinished);
  };
  std::unique_ptr<svm_model, decltype(destroy)> owner(allocated<svm_model>(1), destroy);
  svm_model& model = *owner;
  const libsvm::Sums& sums = source.sums;
  model.param.svm_type = static_cast<int>(sums.type);
  model.param.kernel_type = static_cast<int>(sums.kernel.type);
  model.param.degree = sums.kernel.degree;
  model.param.gamma = sums.kernel.gamma;
  model.param.coef0 = sums.kernel.coef0;
  model.nr_class = is_classifier(sums.type) ? sums.classes() : 2;
  model.l = sums.vectors.rows;
  model.SV = allocated<svm_node*>(model.l);
  if (problem) model.sv_indices = allocated<int>(model.l);
  if (problem && support.size() == model.l) {
    for (Index s = 0; s < model.l; ++s) {
      model.SV[s] = problem->x[support[s]];
      model.sv_indices[s] = support[s] + 1;
    }
  } else {
    set_own_vectors(sums.vectors, model);
  }
  model.sv_coef = allocated<double*>(lines_of(model));
  for (Index line = 0; line < lines_of(model); ++line) {
    model.sv_coef[line] = copied<double>(sums.coefficients.data() + line * model.l, model.l);
  }
  model.rho = copied<double>(source.rho.data(), length(source.rho));
  if (has_classes(model)) {
    model.label = copied<int>(source.labels.data(), model.nr_class);
    model.nSV = copied<int>(sums.class_sizes.data(), model.nr_class);
  }
  if (!source.has_probabilities) return owner.release();
  if (sums.type != SvmType::one_class) model.probA = copied<double>(source.probA.data(), length(source.probA));
  if (has_classes(model)) model.probB = copied<double>(source.probB.data(), length(source.probB));
#if LIBSVM_VERSION >= 330
  if (sums.type == SvmType::one_class) {
    model.prob_density_marks = copied<double>(source.density_marks.data(), libsvm::kDensityMarks);
  }
#endif
  return owner.release();
}

svm_model* failed_model(int svm_type) {
  libsvm::Model model;
  if (svm_type >= C_SVC && svm_type <= NU_SVR) model.sums.type = static_cast<SvmType>(svm_type);
  model.sums.class_sizes = {0, 0};
  model.labels = {1, -1};
  model.rho = {std::numeric_limits<double>::quiet_NaN()};
  return new_model(model);
}

void free_content(svm_model& model) {
  if (model.free_sv && model.l > 0 && model.SV) std::free(model.SV[0]);
  for (Index line = 0; line < model.nr_class - 1 && model.sv_coef; ++line) std::free(model.sv_coef[line]);
  release(model.SV);
  release(model.sv_coef);
  release(model.rho);
  release(model.probA);
  release(model.probB);
#if LIBSVM_VERSION >= 330
  release(model.prob_density_marks);
#endif
  release(model.sv_indices);
  release(model.label);
  release(model.nSV);
}

}  // namespace widemargin::capi
