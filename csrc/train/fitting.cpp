#include "train/fitting.h"

#include <stdexcept>

#include "text/numbers.h"
#include "train/hard_margin.h"

namespace widemargin {
namespace {

using text::written;

constexpr int kParameterDigits = 15;  // which give back any number that a user has typed

std::string no_margin(const Formulation& formulation) {
  return "With nu=" + written(formulation.nu, kParameterDigits) +
         " the margin is zero, as far as float64 can tell: the classes overlap too much for so few support vectors, "
         "and the model would be noise. Raise nu, and scale the features if their ranges differ widely.";
}

void require_feasible_nu(double nu, double lightest_class, double heaviest_class) {
  const double largest = 2 * lightest_class / (lightest_class + heaviest_class);
  if (nu <= largest * (1 + 1e-13)) return;
  const double unit = std::pow(10.0, std::floor(std::log10(largest)) - 3);  // for four digits, rounded down
  throw std::invalid_argument(
      "The specified nu is infeasible: with classes of these sizes and weights the largest feasible value is " +
      written(std::floor(largest / unit * (1 + 1e-15)) * unit, 4) + ", but nu=" + written(nu, kParameterDigits) + ".");
}

std::string listed(Indices items) {
  constexpr Index kMostShown = 6;
  std::string list;
  for (const Index item : items.slice(0, kMostShown)) list += (list.empty() ? "" : ", ") + std::to_string(item);
  return "[" + list + (items.size() > kMostShown ? ", ...]" : "]");
}

class Fitter {
 public:
  Fitter(TrainingRows& rows, const Settings& settings, ThreadPool& pool)
      : rows_(rows), settings_(settings), pool_(pool) {}

  std::vector<Fit> fit(const std::vector<Job>& jobs, Index fits_left) {
    const bool may_rescale = is_linear(rows_.formula()) && jobs[0].formulation.is_balanced();
    const auto has_huge_columns = [&](const Job& job) { return ColumnScales(rows_.sample(), job).rescaling(); };
    if (!may_rescale || (jobs.size() > 1 && std::none_of(jobs.begin(), jobs.end(), has_huge_columns))) {
      return solve(jobs, fits_left, nullptr);
    }
    std::vector<Fit> fits;
    for (const Job& job : jobs) fits.push_back(solve_or_rescale(job, fits_left - length(fits)));
    return fits;
  }

 private:
  // The fit on the rows as they are, unless that stalls on their huge columns.
  Fit solve_or_rescale(const Job& job, Index fits_left) {
    const ColumnScales scales(rows_.sample(), job);
    const auto solve_one = [&](const Rescaling* rescaling) { return std::move(solve({job}, fits_left, rescaling)[0]); };
    // A stall takes long, so it is foreseen from the size of the coefficients where that can be done.
    std::optional<Rescaling> rescaling;
    if (scales.may_need_rescaling()) rescaling = scales.rescaling();
    std::optional<Fit> rescaled;
    if (rescaling && rescaling->is_needed(job.formulation.bound())) rescaled = solve_one(&*rescaling);
    if (!rescaled || !rescaling->is_needed(largest_size(rescaled->coefficients))) {
      Fit fit = solve_one(nullptr);
      // Rounding can also make a nu-SVC's margin seem zero.
      if (fit.status() != Status::stalled && fit.status() != Status::no_margin) return fit;
      if (!scales.may_need_rescaling()) rescaling = scales.rescaling();
      if (!rescaling) return fit;
    }
    if (!rescaled) rescaled = solve_one(&*rescaling);
    rescaling->undo(*rescaled, rows_.copy(rescaled->support).view(), pool_);
    return std::move(*rescaled);
  }

  // A stall is first taken as a sign that a hard margin has no solution, and only then as one of rounding.
  std::vector<Fit> solve(std::vector<Job> jobs, Index fits_left, const Rescaling* rescaling) {
    const auto solve_as_posed = [&](const std::vector<Job>& posed) {
      if (!rescaling) return rows_.solve(posed, fits_left, settings_, pool_);
      std::vector<Fit> fits;
      fits.push_back(rows_.solve_rescaled(*rescaling, posed[0], settings_, pool_));
      return fits;
    };
    for (Job& job : jobs) job.formulation.may_reduce_C = !job.formulation.is_hard();
    std::vector<Fit> fits = solve_as_posed(jobs);
    for (Index k = 0; k < length(jobs); ++k) {
      const std::vector<Status>& statuses = fits[k].statuses;
      if (!jobs[k].formulation.is_hard() || !std::count(statuses.begin(), statuses.end(), Status::stalled)) continue;
      require_solutions(rows_, jobs[k], fits[k], settings_, pool_);
      jobs[k].formulation.may_reduce_C = true;
      fits[k] = std::move(solve_as_posed({jobs[k]})[0]);
    }
    return fits;
  }

  TrainingRows& rows_;
  const Settings& settings_;
  ThreadPool& pool_;
};

}  // namespace

void require_trainable(const Job& job) {
  const TrainingSet& data = job.data;
  if (data.classes > kMostClasses) {
    throw std::invalid_argument("y has " + std::to_string(data.classes) + " classes, and one-vs-one takes at most " +
                                std::to_string(kMostClasses) + ". If these are the targets of a regression, use SVR.");
  }
  std::vector<double> totals(data.classes);
  for (Index i = 0; i < data.rows; ++i) {
    const Index c = data.labels ? data.labels[i] : 0;
    if (data.weights[i] > 0) totals[c] += data.weights[i];
  }
  totals.erase(std::remove(totals.begin(), totals.end(), 0.0), totals.end());
  const bool is_nu_svc = job.formulation.type == SvmType::nu_svc;
  const std::string ending = is_nu_svc ? ", so the specified nu is infeasible." : ".";
  if (totals.empty()) throw std::invalid_argument("Invalid input - all samples have zero or negative weights" + ending);
  if (data.labels && totals.size() == 1) {
    throw std::invalid_argument("Invalid input - all samples with positive weights belong to the same class" + ending);
  }
  const auto [lightest, heaviest] = std::minmax_element(totals.begin(), totals.end());
  if (is_nu_svc && std::isfinite(*heaviest)) require_feasible_nu(job.formulation.nu, *lightest, *heaviest);
}

std::vector<Fit> fit_models(TrainingRows& rows, const std::vector<Job>& jobs, Index fits_left, const Settings& settings,
                            ThreadPool& pool) {
  for (const Job& job : jobs) require_trainable(job);
  std::vector<Fit> fits = Fitter(rows, settings, pool).fit(jobs, fits_left);
  for (Index k = 0; k < length(jobs); ++k) {
    const Formulation& formulation = jobs[k].formulation;
    if (formulation.needs_margin && fits[k].status() == Status::no_margin) {
      throw std::domain_error(no_margin(formulation));
    }
  }
  return fits;
}

std::string warning_of(const Fit& fit, const Formulation& formulation, const Settings& settings, double max_seconds) {
  const Status status = fit.status();
  const Report& report = fit.report;
  if (status == Status::converged) return "";
  if (status == Status::no_margin) return no_margin(formulation);
  std::string reached = "The KKT violation could not be measured.";
  if (report.violation != kInfinity) {
    reached = "The KKT violation reached " + written(report.violation, 3) + ", and tol=" + written(formulation.tol, 6) +
              " asks for " + written(report.tolerance, 3) + ".";
  }
  if (status == Status::stalled && !fit.rescaled_columns.empty()) {
    return "Solver stalled: float64 cannot resolve this problem to tol, because the values in columns " +
           listed(fit.rescaled_columns) +
           " (counted from 0) are too large for this C. The model was fitted with them scaled down, which only raises "
           "the tiny penalty on their weights. Scale the features (for example with StandardScaler) to have it "
           "certified.";
  }
  if (status == Status::stalled) {
    return "Solver stalled: float64 cannot resolve this problem to tol. " + reached +
           " Rounding alone may move the violation by " + written(report.rounding, 3) +
           ". The model is the best that was found. Scale the features (for example with StandardScaler), lower C, or "
           "raise tol. A kernel of your own must be symmetric.";
  }
  const bool is_out_of_steps = status == Status::step_limit;
  const std::string limit = is_out_of_steps ? "max_iter" : "max_time";
  const std::string value = is_out_of_steps ? std::to_string(settings.max_steps) : written(max_seconds, 6);
  return "Solver terminated early (" + limit + "=" + value +
         ").  Consider pre-processing your data with StandardScaler or MinMaxScaler. " + reached + " Raise " + limit +
         ", or go on with warm_start=True.";
}

}  // namespace widemargin
