#pragma once

#include "cluster/cluster_kernel.h"
#include "cluster/product.h"
#include "cluster/round.h"
#include "solver/gradient.h"
#include "solver/kernel_matrix.h"

namespace widemargin::cluster {

// The gradient of a problem whose rows are in shards. Each keeps r for its own variables, with its own active set, and
// this keeps b. A round is one request: the coefficients that have moved go out, and the next working set comes back.
//
// While working sets are neighbourhoods, which hardly interact, the shards run one round ahead. They then choose the
// next set while this one is being solved, and its r is corrected here for the moves that they have yet to see.
class ShardedGradient final : public Gradient {
 public:
  ShardedGradient(const Problem& problem, KernelMatrix& matrix, const ClusterKernel& kernel,
                  const std::vector<double>& start);

  // While the shards are ahead, these are the extremes of the next working set.
  Ranges ranges() const override { return ranges_; }
  Subproblem& candidates(bool all_free) override;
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
  void open();
  std::string opening(bool with_start_gradient);
  void find_first_gradient(const std::vector<double>& start);
  Round round_of(Action action) const;
  Round round_to(const std::vector<double>& b, Action action) const;
  void wish(Round& round, bool is_ahead);
  RowList choose_centre();
  void add_product(const RowList& rows, const RowList& list, Indices columns, const double* weights, double* sums,
                   double* errors);
  void send(Round& round);
  void receive();
  void ask(Round round);
  void drain();
  void correct(const Change& change);
  void unshrink_all(const std::vector<double>& b);
  void recompute_doubtful(double scale);

  Index size_for(bool all_free) const;
  bool may_run_ahead() const;
  Index shrunk() const { return problem_.size() - census_.active - census_.waiting; }
  Index values_computed() const { return workspace_.values_computed(); }

  const Problem& problem_;
  KernelMatrix& matrix_;
  const ClusterKernel& kernel_;
  Channel& channel_ = kernel_.channel;
  Workspace& workspace_ = matrix_.workspace();
  const Settings& settings_ = workspace_.settings;
  const Tuning& tuning_ = settings_.tuning;
  Monitor& monitor_ = workspace_.pool.monitor();
  KernelTraits traits_;

  Coefficients b_;
  Index free_ = 0;
  bool is_f32_ = matrix_.is_f32();  // as the shards were last told
  Census census_;                   // of the latest reply
  Ranges ranges_;
  std::deque<Orders> sent_;  // the requests that have had no reply
  Offer next_;               // the next working set, with all its rows
  bool has_next_ = false, wants_all_free_ = false;
  Subproblem& sub_ = workspace_.subproblem;
  bool has_sub_ = false;
  std::vector<double> r_, error_;  // of all variables, at the last certificate

  RowList centres_;  // of the latest neighbourhoods
  bool has_neighbourhoods_ = false;
  int rounds_to_wait_ = 0;  // before one is sought again
  std::uint64_t wishes_ = 0;

  bool is_settled_ = false, has_given_up_ = false;
  double refined_at_ = kInfinity, unshrunk_at_ = 0, cycles_since_check_ = 0;  // as in LocalGradient
  Index moves_since_check_ = 0;
  const double started_ = monitor_.seconds_used();
  const Index values_before_ = values_computed();
};

}  // namespace widemargin::cluster
