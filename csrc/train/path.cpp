#include "train/path.h"

namespace widemargin {
namespace {

// While fewer than this share of the support vectors are at a bound, a solution changes little with C.
constexpr double kFewBounded = 1.0 / 3;
// While more than this share are, it grows almost in proportion to C.
constexpr double kMostBounded = 3.0 / 4;

}  // namespace

void Path::begin_fold(std::vector<Index> rows, Index count) {
  rows_ = std::move(rows);
  place_of_.assign(count, -1);
  for (Index r = 0; r < length(rows_); ++r) place_of_[rows_[r]] = r;
  last_ = nullptr;
}

Fit Path::fit(TrainingRows& rows, Job job, Index fits_left, const Settings& settings, ThreadPool& pool) {
  const ZeroedArray start = start_of(job);
  job.data.start = start.data();
  last_ = nullptr;
  Fit fit = std::move(fit_models(rows, {job}, fits_left, settings, pool)[0]);
  // With an indefinite kernel the start may decide the model. A stalled fit may have run far off.
  if (fit.status() != Status::stalled && is_always_valid(rows.formula()) && job.formulation.has_C()) record(job, fit);
  return fit;
}

const Path::Seed* Path::last_below(const Formulation& formulation) const {
  const bool is_below =
      last_ && last_->formulation.epsilon == formulation.epsilon && last_->formulation.C < formulation.C;
  return is_below ? last_.get() : nullptr;
}

// Empty for no start.
ZeroedArray Path::start_of(const Job& job) const {
  const Formulation& formulation = job.formulation;
  const Seed* const last = last_below(formulation);
  if (last && !formulation.has_nu() && (last->bounded_share < kFewBounded || formulation.is_hard())) {
    return start_at(*last, 1, job.data);
  }
  const auto same = by_C_and_epsilon_.find({formulation.C, formulation.epsilon});
  if (same != by_C_and_epsilon_.end()) return start_at(*same->second, 1, job.data);
  const auto neighbour = by_C_.find(formulation.C);
  if (neighbour != by_C_.end()) return start_at(*neighbour->second, 1, job.data);
  if (!last) return {};
  const bool grows = formulation.has_nu() || last->bounded_share > kMostBounded;
  return start_at(*last, grows ? formulation.C / last->formulation.C : 1, job.data);
}

ZeroedArray Path::start_at(const Seed& seed, double factor, const TrainingSet& data) const {
  if (seed.lines != line_count(data.classes)) return {};  // one of the folds lacks a class
  ZeroedArray start(seed.lines * data.rows);
  const Index count = length(seed.rows);
  for (Index line = 0; line < seed.lines; ++line) {
    for (Index s = 0; s < count; ++s) {
      const Index place = place_of_[seed.rows[s]];
      if (place >= 0) start[line * data.rows + place] = factor * seed.coefficients[line * count + s];
    }
  }
  return start;
}

void Path::record(const Job& job, const Fit& fit) {
  const Formulation& formulation = job.formulation;
  const Index count = length(fit.support), lines = line_count(job.data.classes);
  Index used = 0, bounded = 0;
  for (Index line = 0; line < lines; ++line) {
    for (Index s = 0; s < count; ++s) {
      const double size = std::abs(fit.coefficients[line * count + s]);
      used += size > 0;
      bounded += size >= formulation.C * job.data.weights[fit.support[s]] * (1 - 1e-12);
    }
  }
  const Span<double> b = fit.coefficients;
  const double bounded_share = 1.0 * bounded / std::max<Index>(used, 1);
  last_ = std::make_shared<Seed>(
      Seed{gather(rows_.data(), fit.support), {b.begin(), b.end()}, lines, formulation, bounded_share});
  by_C_and_epsilon_[{formulation.C, formulation.epsilon}] = last_;
  by_C_[formulation.C] = last_;
  // A nu-SVR's totals grow with C, and a calibration's folds have bounded vectors of their own.
  const bool follows_box = !formulation.has_nu() && !job.data.folds;
  has_ended_ = bounded == 0 && fit.status() == Status::converged && follows_box;
}

}  // namespace widemargin
