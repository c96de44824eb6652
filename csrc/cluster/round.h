// What passes between a ShardedGradient and its shards.
#pragma once

#include "cluster/host.h"
#include "solver/lazy_gradient.h"

namespace widemargin::cluster {

// The opening request has a ShardedProblem, this, the Coefficients, and the rows of those that have moved.
// Each shard replies with its KernelTraits.
struct Opening {
  template <class Archive>
  void archive(Archive& items) {
    items(tuning, is_f32, gradient, error);
  }

  Tuning tuning;
  bool is_f32 = false;
  std::vector<double> gradient, error;  // at those coefficients, if they are known
};

enum class Action : char {
  save,        // reply with the state, for a checkpoint
  report,      // reply with every active variable's r, for a certificate
  keep,        // leave the active set alone
  price,       // take the next part under partial pricing, if that pays; otherwise as `keep` or, if due, `shrink`
  end_wait,    // add the variables that wait for their turn
  unshrink,    // add all
  take_slice,  // replace it by one slice of the variables, on the way to the first gradient
  give_up,     // add all, with an unknown r for those that lag
  refine,      // recompute the doubtful variables in float64
  refine_rest  // and then those that the new extremes leave in doubt
};

// How the shards are to choose a working set, each its own share.
struct Wish {
  Index size = 0;  // zero for none
  Index free = 0;  // the free variables of all shards
  bool takes_all = false;
  // Whether the last offer is still being solved. Its variables then stay active, and are not chosen as violators.
  bool is_ahead = false;
  std::uint64_t seed = 0;
};

struct Orders {
  Action action = Action::keep;
  bool is_f32 = false, shrinks = false, may_rotate = false, clears_journal = false;
  Ranges ranges;  // the latest that the driver has of all shards
  Index slice = 0, slices = 1;
  double scale = 0;     // of the violation that a refinement serves
  Index part_size = 0;  // one shard's share of a working set
  Wish wish;
};

// One request: the coefficients that have changed, what to do with the active set, and the next working set.
struct Round {
  template <class Archive>
  void archive(Archive& items) {
    items(orders, variables, values, expected_r, new_rows, centre);
  }

  // Every worker and the driver do this alike, so their journals are the same.
  void apply(Coefficients& b, RowIndex& moved) const {
    moved.add(new_rows);
    for (Index k = 0; k < length(variables); ++k) b.set(variables[k], values[k]);
    b.mark();
  }

  Orders orders;
  std::vector<Index> variables;
  std::vector<double> values;
  std::vector<double> expected_r;  // as the subproblem left it, if the change is its solution
  RowList new_rows;                // of the variables that move for the first time
  RowList centre;                  // one row, if the working set may be its neighbourhood
};

// Of one shard, or of all.
struct Census {
  void add(const Census& other) {
    for (const int g : {0, 1}) {
      ranges[g].see(other.ranges[g].max_up, other.ranges[g].min_down);
      narrowest[g].see(other.narrowest[g].max_up, other.narrowest[g].min_down);
      discrepancy[g].see(other.discrepancy[g].max_up, other.discrepancy[g].min_down);
    }
    active += other.active, waiting += other.waiting, contenders += other.contenders;
    neighbourhoods += other.neighbourhoods, kernel_values += other.kernel_values;
  }

  Ranges ranges;
  Ranges narrowest;    // after `refine`
  Ranges discrepancy;  // of r from what was expected
  Index active = 0, waiting = 0, contenders = 0;
  Index neighbourhoods = 0;  // the shards in which the centre had one
  Index kernel_values = 0;
};

// Some ascending variables with their gradient. From a shard it has only the rows that the driver lacks.
struct Offer {
  template <class Archive>
  void archive(Archive& items) {
    items(variables, r, error, rows);
  }

  std::vector<Index> variables;
  std::vector<double> r, error;
  RowList rows;
};

}  // namespace widemargin::cluster
