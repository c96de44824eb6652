#include "libsvm/trainer.h"

#include <stdexcept>

#include "libsvm/predictor.h"
#include "libsvm/probability.h"
#include "libsvm/summary.h"
#include "model/weights.h"
#include "train/folds.h"
#include "train/path.h"

namespace widemargin::libsvm {
namespace {

constexpr Index kLaplaceFolds = 5;

// The model that always gives one class. It has solved no problem, and so has no squared norms.
Fit constant_fit(const TrainingSet& data, Index winner) {
  Fit fit(data);
  fit.support.clear();
  fit.coefficients.shrink(0);
  fit.squared_norms.clear();
  const std::vector<Pair> pairs = pairs_of(data.classes);
  for (Index output = 0; output < length(pairs); ++output) {
    fit.intercepts[output] = pairs[output].i == winner && data.classes > 1 ? 1 : -1;
    if (data.folds) fit.sigmoids[length(pairs) + output] = -kCertain * fit.intercepts[output];
  }
  return fit;
}

}  // namespace

// All the rows, of which some are held out by a weight of zero. So every fold has the same prepared kernel.
struct Trainer::Fold {
  Fold(const Trainer& trainer, Indices held, std::uint64_t seed)
      : data(trainer.classes_.training_set(trainer.rows_)), weights(trainer.classes_.row_weights) {
    for (const Index row : held) weights[row] = 0;
    data.weights = weights.data();
    if (trainer.projections_.empty()) return;
    // Class weights scale C, and leave the priors alone.
    std::vector<double> presence(data.rows);
    for (Index i = 0; i < data.rows; ++i) presence[i] = weights[i] > 0;
    folds.resize(data.rows);
    prior_weights.resize(data.rows);
    const Matrix X = trainer.matrix();
    data.prior_rows =
        assign_folds(trainer.projections_.data(), trainer.serial_numbers_.empty() ? &X : nullptr,
                     trainer.classes_.class_of, presence.data(), seed, folds.data(), prior_weights.data());
    data.folds = folds.data();
    data.prior_weights = prior_weights.data();
  }

  TrainingSet data;
  std::vector<double> weights, prior_weights;
  std::vector<Index> folds;
};

Trainer::Trainer(const Rows& rows, const Parameters& parameters)
    : rows_(rows), parameters_(parameters), classes_(rows, parameters) {
  if (rows.X.rows == 0) throw std::invalid_argument("There are no rows to train on.");
  const Index width = width_of(rows.X);
  rows_.X.columns = std::max<Index>(width, 1);
  if (parameters.kernel.is_precomputed()) {
    serial_numbers_ = rows.serial_numbers(width - 1);
    dense_ = rows.kernel_values(first_indices(rows.X.rows), serial_numbers_);
  } else if (is_mostly_full(rows.X, width)) {
    dense_ = OwnMatrix::dense_copy(rows_.X);
  }
  if (!parameters.probability || classes_.labels.empty()) return;
  projections_.resize(rows.X.rows * kProjections);
  if (parameters.kernel.is_precomputed()) {
    project_kernel(matrix(), projections_.data());
  } else {
    project_rows(matrix(), projections_.data());
  }
}

std::unique_ptr<LocalRows> Trainer::training_rows(const Parameters& parameters) const {
  if (parameters.kernel.is_precomputed()) return std::make_unique<LocalRows>(precomputed_kernel(matrix()));
  return std::make_unique<LocalRows>(matrix(), parameters.kernel.formula(), parameters.formulation.is_balanced());
}

Settings Trainer::settings() const {
  Settings settings;
  settings.shrinking = parameters_.shrinking;
  settings.cache_bytes = parameters_.cache_size * (1 << 20);
  settings.tuning = parameters_.tuning;
  if (classes_.labels.size() > 2) settings.tuning.expect_pairs();
  return settings;
}

OwnMatrix Trainer::vectors_of(Indices support) const {
  if (serial_numbers_.empty()) return OwnMatrix::rows_of(rows_.X, support);
  OwnMatrix vectors = OwnMatrix::sparse_of_width(1);
  for (const Index row : support) {
    vectors.add_entry(0, serial_numbers_[row]);
    vectors.end_row();
  }
  return vectors;
}

Model Trainer::model_of(const Fit& fit, const Parameters& parameters) const {
  Model model;
  Sums& sums = model.sums;
  sums.type = parameters.formulation.type;
  sums.kernel = parameters.kernel;
  if (!fit.rescaled_columns.empty()) {
    WeightsAsVectors halves(fit.weights.view(), length(fit.class_sizes));
    sums.vectors = OwnMatrix::sparse_copy(halves.vectors.view());
    sums.class_sizes = std::move(halves.class_sizes);
    sums.coefficients = std::move(halves.coefficients);
  } else {
    sums.vectors = vectors_of(fit.support);
    sums.class_sizes = fit.class_sizes;
    sums.coefficients.assign(fit.coefficients.data(), fit.coefficients.data() + fit.coefficients.size());
  }
  for (const double intercept : fit.intercepts) model.rho.push_back(-intercept);
  model.labels = classes_.labels;
  model.has_probabilities = !fit.sigmoids.empty();
  const auto middle = fit.sigmoids.begin() + length(fit.sigmoids) / 2;
  model.probA.assign(fit.sigmoids.begin(), middle);
  model.probB.assign(middle, fit.sigmoids.end());
  return model;
}

Trained Trainer::train(std::uint64_t seed, ThreadPool& pool) const {
  const Fold all(*this, {}, seed);
  const Job job{all.data, parameters_.formulation};
  const std::optional<Index> winner = Classes::sole_class(job.data);
  const Fit fit = winner ? constant_fit(job.data, *winner)
                         : std::move(fit_models(*training_rows(parameters_), {job}, 1, settings(), pool)[0]);
  Trained trained{model_of(fit, parameters_)};
  if (fit.rescaled_columns.empty()) trained.support = fit.support;
  trained.summary = summary_of(job, fit, classes_.factors);
  trained.warning = warning_of(fit, job.formulation, settings(), kInfinity);
  if (parameters_.probability && classes_.labels.empty()) add_probabilities(trained, seed, pool);
  return trained;
}

// For a model without classes.
void Trainer::add_probabilities(Trained& trained, std::uint64_t seed, ThreadPool& pool) const {
  Model& model = trained.model;
  const Index n = rows_.X.rows;
  model.has_probabilities = true;
  if (model.sums.type == SvmType::one_class) {
    std::vector<double> labels(n), scores(n);
    Predictor(model.sums, pool).score(rows_, first_indices(n), model.constants(), labels.data(), scores.data(), pool);
    model.density_marks = density_marks(std::move(scores));
    return;
  }
  HeldOut held_out = cross_validate(kLaplaceFolds, {parameters_}, false, seed, pool);
  for (Index i = 0; i < n; ++i) held_out.predictions[i] -= rows_.y[i];
  model.probA = {laplace_scale(held_out.predictions)};
  if (trained.warning.empty()) trained.warning = held_out.warnings[0];
}

HeldOut Trainer::cross_validate(Index folds, const std::vector<Parameters>& path, bool wants_scores, std::uint64_t seed,
                                ThreadPool& pool) const {
  const Index n = rows_.X.rows, steps = length(path);
  if (n < 2) throw std::invalid_argument("Cross-validation needs at least 2 rows.");
  folds = std::min(folds, n);
  // The rows are dealt in turn, one class after another.
  std::vector<Index> order = first_indices(n);
  shuffle(order.data(), n, seed);
  const std::vector<Index>& class_of = classes_.class_of;
  if (!class_of.empty()) {
    std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return class_of[a] < class_of[b]; });
  }
  HeldOut result{std::vector<double>(steps * n), std::vector<std::string>(steps)};
  const std::unique_ptr<LocalRows> training = training_rows(path[0]);
  const Settings settings = this->settings();
  Path fits;
  for (Index f = 0; f < folds; ++f) {
    std::vector<Index> held;
    for (Index k = f; k < n; k += folds) held.push_back(order[k]);
    const Fold fold(*this, held, seed);
    const std::optional<Index> winner = Classes::sole_class(fold.data);
    fits.begin_fold(first_indices(n), n);
    std::vector<double> predictions(held.size());
    for (Index step = 0; step < steps; ++step) {
      pool.monitor().check();
      const Job job{fold.data, path[step].formulation};
      if (!fits.repeats(job.formulation)) {
        const Fit fit = winner ? constant_fit(job.data, *winner)
                               : fits.fit(*training, job, (folds - f) * steps - step, settings, pool);
        if (result.warnings[step].empty())
          result.warnings[step] = warning_of(fit, job.formulation, settings, kInfinity);
        predict(model_of(fit, path[step]), held, wants_scores, predictions.data(), pool);
      }
      for (Index r = 0; r < length(held); ++r) result.predictions[step * n + held[r]] = predictions[r];
    }
  }
  return result;
}

void Trainer::predict(Model model, Indices which, bool wants_scores, double* out, ThreadPool& pool) const {
  const Predictor predictor(std::move(model.sums), pool);
  std::vector<double> unused;
  if (wants_scores) {
    unused.resize(which.size());
    predictor.score(rows_, which, model.constants(), unused.data(), out, pool);
  } else if (model.has_probabilities) {
    unused.resize(which.size() * predictor.probability_count());
    predictor.estimate(rows_, which, model.constants(), out, unused.data(), pool);
  } else {
    predictor.predict(rows_, which, model.constants(), out, pool);
  }
}

}  // namespace widemargin::libsvm
