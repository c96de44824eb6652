#pragma once

#include "solver/gradient.h"
#include "solver/selection.h"
#include "solver/shrinking.h"

namespace widemargin {

// The driver's half of a gradient that is kept in shards, whether those are in this process or on a cluster. It has b,
// and takes every decision. A round is one exchange: the coefficients that have moved go out, and the next round's
// candidates come back.
class ShardedGradient final : public Gradient {
 public:
  // Finds r at `start`, or as much of it as there is time for.
  ShardedGradient(const Problem& problem, KernelMatrix& matrix, Shards& shards, const std::vector<double>& start);

  Ranges ranges() const override { return reply_.ranges; }
  std::vector<Subproblem>& select(Method method, double least_violation) override;
  RoundOutcome update(Method method, double cycles) override;
  void unshrink_if_due() override;
  bool unshrink(double tolerance) override;
  void give_up() override;
  Certificate certify(double tolerance) override;
  void finish(Solution& solution) override;
  bool refine(double violation) override;
  bool use_f64() override;
  double cycles_to_f64() const override;
  double seconds_to_finish() const override;

 private:
  // How far the variables have been brought up to date since the last step.
  enum class Coverage { active, near, recomputed, all, given_up };

  // Of a variable, in the solution of a working set.
  struct Move {
    Index variable;
    double old_b, new_b, old_r;
    const Subproblem* set;
    Index place;  // in that set
  };

  Request request_to(Action action) const;
  Request request_to(Action action, const std::vector<double>& b) const;
  void exchange(Request request, std::optional<Method> next_round = std::nullopt);
  void find_first_gradient(const std::vector<double>& start);
  void stop_caching_if_slow(Index moved);
  Request request_for_round(Method method) const;
  std::vector<Move> moves_of_sets() const;
  RoundOutcome outcome_of(const std::vector<Move>& moves) const;
  bool may_add_near() const;
  void add_near();
  void recompute_doubtful(double scale);
  ExactBlock exact_block();

  Index shrunk() const { return problem_.size() - reply_.active - reply_.waiting(); }

  const Problem& problem_;
  KernelMatrix& matrix_;
  Shards& shards_;
  const Settings& settings_ = matrix_.settings();
  const Tuning& tuning_ = settings_.tuning;
  Monitor& monitor_ = matrix_.pool().monitor();
  const double term_cycles_ = matrix_.kernel().cycles();

  std::vector<double> b_;
  Index support_size_ = 0;
  Selection selection_{problem_, b_, matrix_, shards_};
  std::vector<Subproblem>& sets_ = matrix_.workspace().working_sets;
  Reply reply_;
  BoundedCounts counts_{reply_, tuning_};
  std::optional<Method> candidates_for_;  // if that reply has a round's candidates
  std::uint64_t exchanges_ = 0;
  Index slow_rounds_ = 0;  // in a row
  Coverage coverage_ = Coverage::active;
  std::vector<double> r_, error_;  // of all the variables, at the last certificate

  // The violation that float64 last found before a full pass, or zero once that has failed to halve.
  double recomputed_at_ = kInfinity;
  double refined_at_ = kInfinity;  // the violation at the last refinement
  int futile_refinements_ = 0;
  double checked_at_ = 0;                    // the violation when none was shrunk, or just after they were last checked
  double cycles_since_check_ = 0;            // spent while some were shrunk
  double terms_ = 0, seconds_on_terms_ = 0;  // of all the exchanges
  double seconds_per_turn_ = 0;              // of one waiting variable
};

}  // namespace widemargin
