// The solver's policy. No value here changes the optimum or the certificate, only the way there.
// benchmarks/switch_off.py times each heuristic that `switch_off` knows.
#pragma once

#include <string>
#include <vector>

#include "common/index.h"

namespace widemargin {

struct Tuning {
  // Up to this many variables, a problem is one float64 block. That computes more values, and saves every other cost.
  // It pays up to the second size where pairs of classes can share float32 values, and up to the third for stored
  // values, which are only read.
  Index small_problem = 384, small_costly_problem = 512, small_stored_problem = 1024;
  // Such a block is computed row by row if its steps are expected to read at most this share of the rows. All the
  // others follow at once when the second share is passed, since a row costs the third number times as much alone.
  double lazy_block_share = 0.2, abandoned_lazy_share = 0.3, lone_row_factor = 2.2;
  // Stored values cost no more alone. For them this takes the place of the first share, and counts a certificate's too.
  double stored_block_share = 0.75;
  // Pair steps may run on the cached rows of the whole problem, which saves gathering blocks. Up to the first size,
  // rows whose values cost under this many cycles are computed one by one, as the steps need them.
  Index lazy_problem = 2048;
  double cycles_worth_batching = 6;
  // Up to this size, costlier rows are all computed at once, if this share of the first working set joins the support.
  Index whole_problem = 4096;
  double whole_support = 0.7;
  // The first round on a whole problem takes at most this many steps for each variable. A harder one needs shrinking.
  Index first_whole_steps = 2;

  // A nu model starts from this share of its rows, solved to this tolerance, if that has this many support vectors.
  // A larger sample gives a better start, and costs more.
  double sample_share = 0.125, sample_tolerance = 0.1, least_sampled_support = 32;

  // A linear kernel first tries chunking, from a sample of this many rows.
  Index chunk_size = 64;

  // Kernel values that cost fewer cycles are computed again. A cache would save less than it loses by ruling out
  // partial pricing. Pairs of classes share their values too, so for them the second limit takes the place of the
  // first.
  double cycles_worth_caching = 6, cycles_worth_sharing = 2.5;
  // The cache is given up after this many rounds in a row that move under this share of their sets, while violators
  // abound. Pairs of classes wait for the second number, since they would also lose the values that they share.
  Index slow_rounds = 3, slow_rounds_of_pairs = 16;
  double slow_share = 0.25;
  // If a pass over a row costs this many cycles, a linear kernel's working sets are sized as cached ones are.
  double costly_linear_row = 64;
  // The share of the cache for values within a class, which its pairs share. The rest holds each pair's own rows.
  double class_store_share = 0.5;
  // Many fits on one kernel may read its whole matrix from memory. This is the cost of writing a value, or of reading
  // it.
  double stored_value_cycles = 2.5;
  // Values between small classes are first tried in float32, if that saves this many cycles on each, and the second
  // number on the average pair, whose error bound has a cost of its own.
  double cycles_worth_f32 = 3, pair_cycles_worth_f32 = 5000;
  // That is wasted on a pair that then needs float64. So this share of the pairs goes first, and float32 must be enough
  // for the second share of those.
  double f32_trial_share = 1.0 / 32, least_f32_share = 0.6;
  // A float64 product computes each value once for both its rows, if this share of its values allows that. It then
  // pays for a second set of sums.
  double symmetric_share = 0.2;

  // A narrow radial kernel's float32 sums leave out cells whose values are all under 2 to the minus this, which is
  // about the rounding of the values near 1. Smaller cells leave out more, but each packs its own columns.
  double pruning_exponent = 20;
  Index cell_rows = 384;
  // Rows of small integers are multiplied as such if that costs at most this share, which repays their conversion.
  double integer_share = 0.75;

  // A working set has the free variables, and violators: `base` of them, and one more for every two free variables, up
  // to `max_extra`. A larger set needs fewer rounds, but its block grows with the square, and every step with the
  // length.
  double base = 512, max_extra = 512;
  // It is at least this share of the variables that wait under partial pricing, up to the cap. The very worst of so
  // many are much alike, so a few moves would satisfy them all, and each round would leave a batch with a mark of its
  // own.
  double waiting_share = 1.0 / 48;
  // With a cache the base is this share of the variables, within these limits. Its block costs more than cached rows.
  double cached_base_share = 1.0 / 32, least_cached_base = 48, greatest_cached_base = 256;
  // Without a cache, the size is capped at this multiple of the root of a kernel row's cycles, within these limits.
  // Beyond that, the block costs more than the update. Up to the greatest cap, the free variables are still all taken.
  double cap_factor = 10, least_cap = 1536, greatest_cap = 2560;
  // With pruning an update is cheap, so the cap is lower.
  double pruned_cap = 768;
  // If the free variables do not all fit, they get this share. The rest admits violators.
  double free_share = 0.5;
  // A round instead has neighbourhoods if the kernel is local: if its mean value between far free variables is at most
  // this share of that between near ones.
  double locality = 0.3;
  // The variables in a neighbourhood, unless pruning caps them. Larger ones need fewer rounds, but a block costs the
  // square of its side and a factor the cube. This share of them are the worst violators, wherever those are.
  double neighbourhood = 1280, worst_share = 0.2;
  // They are chosen among the free variables, and this many violators for each of those.
  double violators_per_free = 1.5;
  // The sets of one round. Each neighbourhood costs a kernel value for every candidate.
  Index most_sets = 96;
  // Fewer are solved at once if together they keep less than the first share of their separate gains, and more if they
  // keep over the second.
  double least_efficiency = 0.7, ample_efficiency = 0.9;
  // Scattered sets together have up to this many variables for each free one. They are dealt in runs of this length,
  // which keep near neighbours in one set if the variables follow a tree.
  double scattered_per_free = 0.5;
  Index scattered_run = 32;

  // The share of the violation that a subproblem leaves. Going deeper is wasted on gains that other variables undo, so
  // it goes deeper only if it has every active variable, and to the end if it has every variable.
  double depth = 0.15, depth_with_all_active = 0.03;
  // A neighbourhood leaves this share of its own violation. Its block serves only once.
  double depth_of_neighbourhood = 0.1;
  // Float32 pair steps go this multiple of the way to the pair's optimum, which anticipates the steps to follow.
  double over_relaxation = 1.25;
  // Newton steps take over after this many pair steps for each variable, or more for a large block, which is about what
  // they cost. Sooner helps ill-conditioned problems, and slows the others. A small problem has its float64 block
  // already, and takes the second number.
  Index pair_steps_before_newton = 20, small_steps_before_newton = 4;
  // The share of the blocking variables that a Newton step fixes at once. More needs fewer solves, but may gain
  // nothing.
  double newton_drop_share = 0.25;

  // Shrinking also drops variables that violate by less than this share of the violation. More of them must come back.
  double shrinking_slack = 0.1;
  // It waits until at most this share would remain, since it costs a pass over the active set.
  // Stored values gain nothing until few are left in each cache line.
  double shrinking_share = 0.9, stored_shrinking_share = 0.1;
  // With a cache it also waits until long rows have cost this multiple of the repair of the variables that would go.
  double cached_shrinking_delay = 1;
  // Shrunk variables are checked again once the violation has fallen by this factor, and the work since the last check
  // is this multiple of its cost. Rarer checks waste more steps on a wrongly shrunk set.
  double unshrinking_factor = 4, unshrinking_work = 2;
  // A check begins with the variables nearest to violating, if one variable's gradient costs more cycles than this.
  double partial_unshrinking_cycles = 500;
  // It first reaches this multiple of the violation at the last check, and then this multiple of the drift that it
  // sees.
  double first_reach = 0.25, overreach = 1.25;
  // Partial pricing begins if the bounded variables fill this many parts. With more than `most_parts`, each part would
  // be far behind the others.
  double least_parts = 3, most_parts = 32;

  void expect_pairs() {
    cycles_worth_caching = cycles_worth_sharing;
    slow_rounds = slow_rounds_of_pairs;
  }
  // Throws std::invalid_argument unless the name is one of `heuristics()`.
  void switch_off(const std::string& heuristic);
  static std::vector<std::string> heuristics();
};

}  // namespace widemargin
