// The functions of svm.h that predict one row.
#include <stdexcept>

#include "capi/messages.h"
#include "capi/packed_models.h"

namespace widemargin::capi {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

enum class Wanted { prediction, scores, probabilities };

// A thread's working memory, which lasts from one row to the next.
struct Work {
  Monitor monitor;
  ThreadPool pool{1, monitor};
  OwnMatrix row;
  std::vector<double> scores;
};

double predict(const svm_model& model, const svm_node* x, Wanted wanted, double* out) {
  thread_local Work work;
  const std::shared_ptr<const PackedModel> found = packed(model, work.pool);
  const libsvm::Predictor& predictor = found->predictor();
  const libsvm::Constants constants = constants_of(model, wanted == Wanted::probabilities);
  work.row.clear_rows(libsvm::kMostColumns);
  const bool is_finite = model.param.kernel_type == PRECOMPUTED
                             ? add_kernel_row(x, found->last_serial_number(), work.row)
                             : add_row(x, work.row);
  const libsvm::Rows rows{work.row.view()};
  const Index first = 0;
  const Indices which(&first, 1);
  double prediction = kNaN;
  work.scores.resize(predictor.sums().outputs());
  if (!is_finite || has_failed(model)) {
    // As in LIBSVM, a row with a NaN loses each vote of the first class, and is no error.
    std::fill(work.scores.begin(), work.scores.end(), kNaN);
    if (!has_failed(model)) prediction = predictor.prediction_from(work.scores.data(), constants);
    if (wanted == Wanted::probabilities) std::fill_n(out, predictor.probability_count(), kNaN);
  } else if (wanted == Wanted::prediction) {
    predictor.predict(rows, which, constants, &prediction, work.pool);
  } else if (wanted == Wanted::scores) {
    predictor.score(rows, which, constants, &prediction, work.scores.data(), work.pool);
  } else {
    predictor.estimate(rows, which, constants, &prediction, out, work.pool);
  }
  if (wanted == Wanted::scores) std::copy_n(work.scores.begin(), pair_count(lines_of(model) + 1), out);
  return prediction;
}

// After an error, `count` items of `out` are NaN too.
double predict_or_nan(const char* function, const svm_model& model, const svm_node* x, Wanted wanted, double* out,
                      Index count) {
  std::fill_n(out, count, kNaN);
  return guarded(function, kNaN, [&] { return predict(model, x, wanted, out); });
}

}  // namespace
}  // namespace widemargin::capi

using namespace widemargin::capi;

double svm_predict(const svm_model* model, const svm_node* x) {
  return predict_or_nan(__func__, *model, x, Wanted::prediction, nullptr, 0);
}

double svm_predict_values(const svm_model* model, const svm_node* x, double* dec_values) {
  return predict_or_nan(__func__, *model, x, Wanted::scores, dec_values, widemargin::pair_count(lines_of(*model) + 1));
}

double svm_predict_probability(const svm_model* model, const svm_node* x, double* prob_estimates) {
  const bool is_regression = !has_classes(*model) && model->param.svm_type != ONE_CLASS;
  if (is_regression || !has_probabilities(*model))
    return predict_or_nan(__func__, *model, x, Wanted::prediction, nullptr, 0);
  return predict_or_nan(__func__, *model, x, Wanted::probabilities, prob_estimates, lines_of(*model) + 1);
}
