#pragma once

#include "solver/active_set.h"
#include "solver/gradient.h"
#include "solver/kernel_matrix.h"
#include "solver/partial_pricing.h"
#include "solver/partial_unshrinking.h"
#include "solver/working_set.h"

namespace widemargin {

// The gradient of a problem whose rows are all in this process, where the workspace's threads share each product.
// A variable is active, waiting for its turn under partial pricing, or shrunk. The last two kinds lag behind b.
class LocalGradient final : public Gradient {
 public:
  LocalGradient(const Problem& problem, KernelMatrix& matrix, const std::vector<double>& start);

  Ranges ranges() const override { return active_.ranges; }
  Subproblem& candidates(bool all_free) override;
  bool goes_by_neighbourhoods() const override { return selection_.goes_by_neighbourhoods(); }
  double update(const Subproblem& solved, double cycles) override;
  void shrink() override;
  bool unshrink(double tolerance) override;
  void give_up() override;
  Certificate certify(double tolerance) override;
  void finish(Solution& solution) override;
  bool refine(double violation) override;
  bool use_f64() override;
  double cycles_to_f64() const override;
  double seconds_to_finish() const override;

 private:
  void find_first_gradient();
  Change accept(const Subproblem& solved);
  void accept_and_rotate(const Subproblem& solved, Index part);
  double discrepancy(const Subproblem& solved) const;
  bool is_time_to_unshrink() const;
  bool unshrink_nearest();
  void unshrink_all();
  void recompute_doubtful(double scale);
  void recompute(Indices variables, double negligible);
  void catch_up(Indices variables);
  void activate(std::vector<Index> variables);
  void focus();

  Index shrunk() const { return problem_.size() - active_.size() - pricing_.waiting(); }
  LazyGradient& lazy() { return matrix_.is_f32() ? f32_gradient_ : f64_gradient_; }

  const Problem& problem_;
  KernelMatrix& matrix_;
  Workspace& workspace_ = matrix_.workspace();
  const Settings& settings_ = workspace_.settings;
  const Tuning& tuning_ = settings_.tuning;
  const Monitor& monitor_ = workspace_.pool.monitor();
  const double value_cycles_ = workspace_.kernel.cycles();

  Coefficients b_;
  LazyGradient f64_gradient_{problem_};  // from float64 values alone
  LazyGradient f32_gradient_;            // from any values; empty once float64 has taken over
  ActiveSet active_;
  WorkingSetSelection selection_{problem_, matrix_, active_};
  PartialPricing pricing_{tuning_};
  PartialUnshrinking unshrinking_{problem_};
  Subproblem& sub_ = workspace_.subproblem;

  bool is_focused_ = false;   // whether the matrix knows the active set
  bool uses_whole_ = false;   // whether every round is on the whole Gram matrix
  bool has_checked_ = false;  // whether the nearest shrunk variables have been checked since the last step
  bool is_settled_ = false;   // whether every variable is active, and feasibility restored, since the last step
  Index rounds_ = 0;
  double refined_at_ = kInfinity;  // the violation at the last refinement
  double unshrunk_at_ = 0;         // the violation when shrunk variables were last checked
  double cycles_since_check_ = 0;  // spent while some were shrunk
  Index values_before_round_ = 0;
  double seconds_per_turn_ = 0;  // of one waiting variable
  const double started_ = monitor_.seconds_used();
  const Index work_before_ = workspace_.values_computed() + matrix_.cache_hits();
};

}  // namespace widemargin
