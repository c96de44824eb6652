// What passes between the driver and the shards, in one process or between several. No message has an item for every
// variable, and a reply does not depend on how the shards are grouped.
#pragma once

#include <cstdint>
#include <vector>

#include "qp/problem.h"

namespace widemargin {

// A variable is active, waiting for its turn under partial pricing, or shrunk. Only an active one's r keeps up with b.
enum class Action : char {
  update,       // keep the active set
  shrink,       // drop the active variables that neither move nor are contenders
  rotate,       // shrink, queue the bounded contenders as a batch, and add the `batches` that have waited longest
  add_slice,    // add one of `slices` equal parts of all the variables
  add_waiting,  // add the whole queue
  add_near,     // and also the shrunk variables whose last r was within `reach` of violating
  add_all,      // add every variable
  give_up,      // likewise at no cost, with an infinite error for each r that lags
  use_f64,      // go on in float64
  recompute_doubtful,  // recompute in float64 the r whose errors matter at this `scale` of violation
  recompute_rest,      // and then those that the narrowest ranges leave in doubt
  recompute_all,       // recompute every r that is known
};

struct Request {
  // Lists the parts, for a message between processes: see remote/archive.h.
  template <class Archive>
  void archive(Archive& items) {
    items(action, ranges, batches, reach, scale, slice, slices, variables, values, kept, worst, seed);
  }

  Action action = Action::update;
  Ranges ranges;       // of all the shards, at their last reply
  double batches = 0;  // which need not be whole
  double reach = 0, scale = 0;
  Index slice = 0, slices = 1;

  // New values for b at these ascending variables. For `update`, `shrink` and `rotate` they must be active.
  std::vector<Index> variables;
  std::vector<double> values;

  // The reply is to have as candidates these ascending, free variables, and the `worst` others at each end of each
  // group. The seed varies the choice among equals.
  std::vector<Index> kept;
  Index worst = 0;
  std::uint64_t seed = 0;
};

struct Candidate {
  Index variable;
  double r, error;
  double key;  // in a list of the worst, the greatest are the worst
};

// Keeps the `count` candidates with the greatest keys, in their order. Of equal ones, the first stay.
void keep_greatest(Index count, std::vector<Candidate>& candidates);
// The item that has `rank` others before it in descending order. Reorders the items.
double nth_greatest(Index rank, std::vector<double>& items);

// The slopes r + up and r + down of an active variable that stands for `weight` of them.
struct SampledSlopes {
  double up, down, weight;
};

struct Reply {
  // Each list ascends by variable.
  struct Group {
    std::vector<Candidate> kept, to_raise, to_lower;
    std::vector<double> moved_r;  // after a round: the r of the variables that it moved
    std::vector<SampledSlopes> sample;
  };

  // Joins the reply of the shards that come next. After the last, `trim` is due.
  void add(const Reply& next);
  void trim(Index worst);
  Index waiting() const { return std::accumulate(batch_sizes.begin(), batch_sizes.end(), Index{0}); }

  template <class Archive>
  void archive(Archive& items) {
    items(ranges, narrowest, active, batch_sizes, drift, terms, kernel_values, cache_cycles, is_journal_long);
    for (Group& group : groups) items(group.kept, group.to_raise, group.to_lower, group.moved_r, group.sample);
  }

  Ranges ranges;     // of the active variables
  Ranges narrowest;  // after `recompute_doubtful`: as if each error lowered the violation
  std::array<Group, 2> groups;
  Index active = 0;
  std::vector<Index> batch_sizes;  // of the variables that began to wait together, oldest first
  double drift = 0;                // after `add_near`: the most that an added variable's r had moved
  // The work of this request: the terms of its products, and the kernel values computed for them.
  Index terms = 0, kernel_values = 0;
  double cache_cycles = 0;  // spent since the last change of the active set, which shorter cached rows would have cut
  bool is_journal_long = false;
};

// Which variables survive shrinking: the free ones, and those that form a violating pair with an extreme of their
// group.
class Contenders {
 public:
  Contenders(const Ranges& ranges, int group, double slack) {
    const Range& range = ranges[group];
    const double excess = std::clamp(range.violation() / 2, 0.0, slack * violation_of(ranges));
    // A group with no violation keeps its extremes, which give its level.
    low_ = std::min(range.min_down + excess, std::nextafter(range.max_up, -kInfinity));
    high_ = std::max(range.max_up - excess, std::nextafter(range.min_down, kInfinity));
  }

  bool include(double slope_up, double slope_down) const {
    return (slope_up > low_) | (slope_down < high_) | (slope_up == slope_down);
  }

 private:
  double low_, high_;
};

// The driver's hold on the shards of one problem, wherever they are. At first no variable is active.
class Shards {
 public:
  virtual ~Shards() = default;

  virtual Reply exchange(const Request& request) = 0;
  // Writes each active variable's r and its error bound, at the variable's place.
  virtual void read_gradient(double* r, double* error) = 0;
  // Makes these rows of the data available to the driver's kernel, until the next call.
  virtual void fetch(Indices /* rows */) {}
};

}  // namespace widemargin
