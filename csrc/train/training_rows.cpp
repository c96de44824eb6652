#include "train/training_rows.h"

namespace widemargin {
namespace {

// Lower than for the linear models, since a kernel's blocks are quicker on dense rows.
constexpr double kSparseShare = 1.0 / 8;

}  // namespace

const Kernel& LocalRows::kernel(const Tuning& tuning, ThreadPool& pool) {
  if (kernel_) return *kernel_;
  Matrix X = X_;
  if (is_linear(formula())) {
    const bool is_copied = copy_if_mostly_zeros(X_, kSparseShare, sparse_) && !is_far_from_origin(X_);
    X = used_columns_.emplace(is_copied ? sparse_ : X_).matrix();
  } else if (is_quicker_dense(X_, formula())) {
    dense_ = OwnMatrix::dense_copy(X_);
    X = dense_.view();
  }
  kernel_ = formula_kernel(X, formula(), balanced_, tuning, pool);
  return *kernel_;
}

std::vector<Fit> LocalRows::solve(const std::vector<Job>& jobs, Index fits_left, const Settings& settings,
                                  ThreadPool& pool) {
  const Kernel& source = kernel(settings.tuning, pool);
  std::vector<Fit> fits;
  while (fits.size() < jobs.size()) {
    if (values_per_fit > 0 && !stored_) {
      const double values_to_come = 1.0 * (fits_left - length(fits)) * values_per_fit;
      stored_ = stored_kernel(source, jobs[0].data.rows, values_to_come, settings.cache_bytes, settings.tuning, pool);
    }
    // The very first fit goes alone, to show what storing the values would save.
    const auto first = jobs.begin() + length(fits);
    const std::vector<Job> together(first, values_per_fit == 0 && fits.empty() ? first + 1 : jobs.end());
    for (Fit& fit : train(together, stored_ ? *stored_ : source, settings, pool)) fits.push_back(std::move(fit));
    if (!stored_) values_per_fit = fits.back().report.kernel_values;
  }
  return fits;
}

void LocalRows::read_stored(Indices rows, double* out, ThreadPool& pool) const {
  std::vector<double*> lines(rows.size());
  for (Index r = 0; r < rows.size(); ++r) lines[r] = out + r * X_.rows;
  stored_->f64_evaluator(pool)->block(rows, first_indices(X_.rows), lines.data());
}

Fit LocalRows::solve_rescaled(const Rescaling& rescaling, const Job& job, const Settings& settings, ThreadPool& pool) {
  const OwnMatrix X = rescaling.apply(X_);
  return std::move(LocalRows(X.view(), formula(), balanced_).solve({job}, 1, settings, pool)[0]);
}

std::vector<Fit> RemoteRows::solve(const std::vector<Job>& jobs, Index, const Settings&, ThreadPool&) {
  std::vector<Fit> fits(1);
  if (!call_back(solve_, context_, nullptr, jobs[0].formulation.may_reduce_C, &fits[0])) throw Interrupted();
  return fits;
}

Fit RemoteRows::solve_rescaled(const Rescaling& rescaling, const Job& job, const Settings&, ThreadPool&) {
  Fit fit;
  if (!call_back(solve_, context_, &rescaling, job.formulation.may_reduce_C, &fit)) throw Interrupted();
  return fit;
}

Matrix RemoteRows::sample() {
  if (!call_back(fetch_, context_, nullptr, &sample_)) throw Interrupted();
  return sample_.view();
}

OwnMatrix RemoteRows::copy(Indices rows) {
  OwnMatrix X;
  if (!call_back(fetch_, context_, &rows, &X)) throw Interrupted();
  return X;
}

}  // namespace widemargin
