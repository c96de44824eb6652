#pragma once

#include <vector>

#include "solver/kernel_matrix.h"
#include "solver/messages.h"
#include "solver/neighbourhoods.h"
#include "solver/shrinking.h"

namespace widemargin {

// Chooses each round's working sets from what the shards offer: the free variables, and the worst violators at both
// ends. Usually those make one set. If the free variables are too many for that and the kernel is local, a round has
// several neighbourhoods, which are solved side by side (after Hsieh, Si and Dhillon, 2017).
class Selection {
 public:
  // `b` is the driver's.
  Selection(const Problem& problem, const std::vector<double>& b, KernelMatrix& matrix, Shards& shards);

  Index free_count() const { return length(free_); }
  // To be called whenever the coefficients of these ascending variables have changed.
  void note_change(Indices variables);

  // The variables that the next round is to have in all.
  Index round_size(Method method, const BoundedCounts& counts) const { return plan_for(method, counts).size; }
  bool will_take_whole(Method method, const BoundedCounts& counts) const {
    return plan_for(method, counts).layout == Layout::whole;
  }
  // Has the request, whose change has been noted, ask for that round's candidates.
  void ask(Method method, Index active, const BoundedCounts& counts, Request& request);
  // From the reply to that, whose candidates it uses up. See Gradient::select.
  void choose(Reply& reply, double least_violation, std::vector<Subproblem>& sets);
  // The ascending variables that those sets were made of. A set's positions refer to these.
  const std::vector<Candidate>& candidates() const { return candidates_; }
  // Says how the round's first set has come out, before its change is noted.
  void note_solution(const Subproblem& set);
  bool has_tried_whole() const { return has_tried_whole_; }
  // Says that not every variable is active any longer.
  void note_shrinking() { may_be_whole_ = false; }
  // Says what share of the sets' separate gains remained when they were applied together.
  void note_efficiency(double share);

 private:
  // One set with every variable, with every free one, or with some of those; or several sets, which are
  // neighbourhoods or are each drawn from everywhere.
  enum class Layout { whole, all_free, some_free, neighbourhoods, scattered };
  struct Plan {
    Layout layout;
    Index size;  // of all the candidates
  };

  bool is_free(Index v) const { return box_of(problem_, v).is_free(b_[v]); }
  double cap() const;
  double base() const;
  Index single_size(Method method, const BoundedCounts& counts) const;
  Index neighbourhood_size(Method method) const;
  Index size_of_several(Method method) const;
  bool takes_whole(Method method, Index size) const;
  Plan plan_for(Method method, const BoundedCounts& counts) const;
  Subproblem::Kind kind_of_single_set(Index active) const;
  void gather_candidates(Reply& reply);
  void judge_locality();
  void pose(Indices positions, Subproblem& set) const;
  void pose_several(Indices rows, const Ranges& ranges, double least_violation, std::vector<Subproblem>& sets);

  const Problem& problem_;
  const std::vector<double>& b_;
  KernelMatrix& matrix_;
  Shards& shards_;
  const Tuning& tuning_ = matrix_.settings().tuning;

  std::vector<Index> free_, moved_free_;  // ascending: all, and those of the last change
  bool may_be_whole_ = problem_.split == problem_.size() && !problem_.may_share_rows;  // until a variable is shrunk
  bool has_tried_whole_ = false;
  bool is_support_dense_ = false;  // as a working set that began at zero has shown
  bool is_local_ = false;
  Index judged_at_ = 0;                    // the count of free variables when that was judged
  Layout last_layout_ = Layout::all_free;  // of the last round
  Index last_sets_ = 0;                    // likewise
  Index most_neighbourhoods_ = tuning_.most_sets, most_scattered_ = 1;

  // Of the round that has been asked for.
  Method method_ = Method::pair_steps;
  Plan plan_{};
  std::uint64_t seed_ = 0;
  std::vector<Candidate> candidates_;
};

}  // namespace widemargin
