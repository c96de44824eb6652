// The rows that models are trained on, with their kernel: in this process, or on a cluster.
#pragma once

#include <optional>

#include "train/rescaling.h"

namespace widemargin {

// It serves one call at a time.
class TrainingRows {
 public:
  virtual ~TrainingRows() = default;

  // Empty for a given kernel.
  const Formula& formula() const { return formula_; }
  virtual const Kernel* given_kernel() const { return nullptr; }
  virtual bool is_remote() const { return false; }

  // As `train`. `fits_left` is how many fits like these are expected, with them.
  virtual std::vector<Fit> solve(const std::vector<Job>& jobs, Index fits_left, const Settings& settings,
                                 ThreadPool& pool) = 0;

  // The rest is only for a formula.
  virtual Fit solve_rescaled(const Rescaling& rescaling, const Job& job, const Settings& settings,
                             ThreadPool& pool) = 0;
  // All the rows, or enough to show the scale of each feature. They stay valid until the next call of this.
  virtual Matrix sample() = 0;
  virtual OwnMatrix copy(Indices rows) = 0;

 protected:
  explicit TrainingRows(Formula formula) : formula_(std::move(formula)) {}

 private:
  const Formula formula_;
};

// The kernel is prepared when it is first needed, and its values are stored once that pays.
class LocalRows final : public TrainingRows {
 public:
  // X must outlive this. See `formula_kernel` for `balanced`.
  LocalRows(const Matrix& X, Formula formula, bool balanced)
      : TrainingRows(std::move(formula)), X_(X), balanced_(balanced) {}
  explicit LocalRows(std::unique_ptr<Kernel> given) : TrainingRows({}), kernel_(std::move(given)) {}

  const Kernel& kernel(const Tuning& tuning, ThreadPool& pool);

  const Kernel* given_kernel() const override { return formula().empty() ? kernel_.get() : nullptr; }
  std::vector<Fit> solve(const std::vector<Job>& jobs, Index fits_left, const Settings& settings,
                         ThreadPool& pool) override;
  Fit solve_rescaled(const Rescaling& rescaling, const Job& job, const Settings& settings, ThreadPool& pool) override;
  Matrix sample() override { return X_; }
  OwnMatrix copy(Indices rows) override { return OwnMatrix::rows_of(X_, rows); }

  bool has_stored_f64() const { return stored_ && stored_->has_stored_f64(); }
  // If so: writes the kernel's values between some rows and all of them, row after row.
  void read_stored(Indices rows, double* out, ThreadPool& pool) const;

  // The kernel values that the last fit computed, if it had to. Zero if that is not known.
  Index values_per_fit = 0;

 private:
  const Matrix X_;
  const bool balanced_ = false;
  std::optional<UsedColumns> used_columns_;
  OwnMatrix dense_;
  SparseCopy sparse_;
  std::unique_ptr<Kernel> kernel_, stored_;
};

// The program reaches the rows, and knows the one job that is solved on them.
class RemoteRows final : public TrainingRows {
 public:
  // Each returns false if it failed, which interrupts the computation. The rescaling is null for none, and the rows for
  // a sample.
  using Solve = bool (*)(void* context, const Rescaling* rescaling, bool may_reduce_C, Fit* fit);
  using Fetch = bool (*)(void* context, const Indices* rows, OwnMatrix* copy);

  RemoteRows(Formula formula, Solve solve, Fetch fetch, void* context)
      : TrainingRows(std::move(formula)), solve_(solve), fetch_(fetch), context_(context) {}

  bool is_remote() const override { return true; }
  std::vector<Fit> solve(const std::vector<Job>& jobs, Index, const Settings&, ThreadPool&) override;
  Fit solve_rescaled(const Rescaling& rescaling, const Job& job, const Settings&, ThreadPool&) override;
  Matrix sample() override;
  OwnMatrix copy(Indices rows) override;

 private:
  const Solve solve_;
  const Fetch fetch_;
  void* const context_;
  OwnMatrix sample_;
};

}  // namespace widemargin
