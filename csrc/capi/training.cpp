// The functions of svm.h that take a problem.
#include <cstdlib>
#include <stdexcept>

#include "capi/messages.h"
#include "capi/structures.h"
#include "parallel/cores.h"

#ifdef __linux__
#include <sched.h>
#endif

namespace widemargin::capi {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// As many as OMP_NUM_THREADS, the affinity and a cgroup's quota allow.
int thread_count() {
  static std::atomic<int> quota{0};
  if (quota == 0) quota = cgroup_cores();
#ifdef __linux__
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
#else
  const int cores = std::thread::hardware_concurrency();
#endif
  const char* const variable = std::getenv("OMP_NUM_THREADS");
  const long asked = variable ? std::strtol(variable, nullptr, 10) : 0;
  return std::min<long>({cores, quota, asked > 0 ? asked : cores});
}

// Programs that skip svm_check_parameter often leave these as LIBSVM's training tolerates them.
svm_parameter tolerated(svm_parameter param) {
  param.shrinking = param.shrinking != 0;
  param.probability = param.probability != 0 && (param.svm_type != ONE_CLASS || kHasDensityMarks);
  if (!(param.cache_size > 0)) param.cache_size = libsvm::Parameters().cache_size;
  return param;
}

// One call's copy of a problem, and its threads.
struct Training {
  Training(const svm_problem& problem, const svm_parameter& param)
      : parameters(parameters_of(tolerated(param))),
        y(targets_of(problem, parameters.formulation.type)),
        X(rows_of(problem, parameters.kernel)),
        trainer({X.view(), y.data(), "the problem"}, parameters) {
    for (const std::string& warning : trainer.classes().warnings) warn(warning);
  }

  static void warn(const std::string& warning) {
    if (!warning.empty()) print("WARNING: " + warning + "\n");
  }

  const libsvm::Parameters parameters;
  const std::vector<double> y;
  const OwnMatrix X;
  const libsvm::Trainer trainer;
  Monitor monitor;
  ThreadPool pool{thread_count(), monitor};
};

svm_model* train(const svm_problem& problem, const svm_parameter& param) {
  Training training(problem, param);
  // As in LIBSVM, only a fit with folds draws from rand().
  const bool has_folds = training.parameters.probability && param.svm_type != ONE_CLASS;
  const libsvm::Trained trained = training.trainer.train(has_folds ? std::rand() : 0, training.pool);
  Training::warn(trained.warning);
  print(trained.summary);
  svm_model* const model = new_model(trained.model, &problem, trained.support);
  model->param = param;
  return model;
}

void cross_validate(const svm_problem& problem, const svm_parameter& param, int folds, double* target) {
  if (folds < 2) throw std::invalid_argument("nr_fold must be at least 2, but is " + std::to_string(folds) + ".");
  Training training(problem, param);
  const auto held_out =
      training.trainer.cross_validate(folds, {training.parameters}, false, std::rand(), training.pool);
  Training::warn(held_out.warnings[0]);
  std::copy(held_out.predictions.begin(), held_out.predictions.end(), target);
}

// As in LIBSVM, only a nu-SVC's check reads the problem.
void check(const svm_problem* problem, const svm_parameter& param) {
  const libsvm::Parameters parameters = parameters_of(param);
  if (param.svm_type == ONE_CLASS && param.probability && !kHasDensityMarks) {
    throw std::invalid_argument("a one-class model has no place for probabilities in libsvm.so.3");
  }
  if (param.svm_type != NU_SVC || !problem || problem->l <= 0) return;
  const std::vector<double> y = targets_of(*problem, SvmType::nu_svc);
  libsvm::require_feasible_nu({Matrix::dense(problem->l, 0, nullptr), y.data(), "the problem"}, parameters);
}

}  // namespace
}  // namespace widemargin::capi

using namespace widemargin::capi;

svm_model* svm_train(const svm_problem* prob, const svm_parameter* param) {
  svm_model* const model = guarded<svm_model*>(__func__, nullptr, [&] { return train(*prob, *param); });
  return model ? model : guarded<svm_model*>(__func__, nullptr, [&] { return failed_model(param->svm_type); });
}

void svm_cross_validation(const svm_problem* prob, const svm_parameter* param, int nr_fold, double* target) {
  const bool is_done = guarded(__func__, false, [&] {
    cross_validate(*prob, *param, nr_fold, target);
    return true;
  });
  if (!is_done) std::fill_n(target, prob->l, kNaN);
}

const char* svm_check_parameter(const svm_problem* prob, const svm_parameter* param) {
  thread_local char message[512];
  try {
    check(prob, *param);
    return nullptr;
  } catch (const std::exception& error) {
    std::snprintf(message, sizeof message, "%s", error.what());
    return message;
  }
}

void svm_destroy_param(svm_parameter* param) {
  std::free(param->weight_label);
  std::free(param->weight);
}

void svm_set_print_string_function(void (*print_func)(const char*)) { set_print_function(print_func); }
