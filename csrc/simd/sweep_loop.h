// A sweep of dual coordinate descent, for one problem or for one in each lane. See linear_loops.h for the contract.
#pragma once

#include "simd/ramp_loops.h"

namespace widemargin {
namespace {

// The problems in the lanes of V, which is a vector or a plain double.
template <class V>
struct Lanes {
  V own_weight, rest_weight, reach, biases[2], worst, loss, gap, free, gain, scores;

  // Calls move(member, its place in the sweep) for every member.
  template <class Move>
  WM_INLINE void pair_with(Sweep& s, Index first, Move move) {
    V* mine[] = {&own_weight, &rest_weight, &reach, biases, biases + 1, &worst, &loss, &gap, &free, &gain, &scores};
    double* theirs[] = {s.own_weights, s.rest_weights, s.reach, s.biases[0], s.biases[1], s.worst,
                        s.loss,        s.gap,          s.free,  s.gain,      s.scores};
    WM_EACH(k, 11) move(mine[k], theirs[k] + first);
  }

  // Minimises over variable v, whose items of p and b begin at `place`. Returns their change, raises `nearness` to zero
  // or more if the variable is to be kept, and raises `best` to its gain.
  WM_INLINE V step(const Sweep& s, Index v, V score, double curvature, Index place, V& nearness, V& best) {
    constexpr double kHuge = 1e300;
    const V zero{}, epsilon = zero + s.epsilon;
    V p, b;
    __builtin_memcpy(&p, s.p + place, sizeof p);
    __builtin_memcpy(&b, s.b + place, sizeof b);
    const auto is_own = p > (s.mirrors ? 0 : __builtin_inf());
    const V lower = is_own ? -s.upper[v] * own_weight : s.lower[v] * rest_weight;
    const V upper = is_own ? -s.lower[v] * own_weight : s.upper[v] * rest_weight;
    V& bias = biases[v >= s.split];

    const V u = p - score - bias;
    const V inside = min(max(u, -epsilon), epsilon);
    const V excess = u - inside;
    const V scale = max(upper, -lower);
    const V ridge = s.squared ? 0.5 / max(scale, zero + 1 / kHuge) : zero;
    const V floor = s.squared ? lower * kHuge : lower, ceiling = s.squared ? upper * kHuge : upper;
    const V hinge = max(upper * excess, lower * excess), size = max(b, -b);
    const V own_loss = s.squared ? hinge * max(excess, -excess) : hinge;
    loss += own_loss;
    scores += scale * (score + bias) * (score + bias);
    // As LinearProblem::fenchel_young_gap, in each lane.
    const V tube = max((epsilon - inside) * b, (-epsilon - inside) * b);
    const V slack = hinge > 0 ? excess : zero, mismatch = slack - ridge * b;
    gap += tube + (s.squared ? scale * mismatch * mismatch + (slack - excess) * b
                             : max((upper - b) * excess, (lower - b) * excess));

    const V r = u - ridge * b;
    const V up = b < ceiling ? r + (b < 0 ? epsilon : -epsilon) : zero - kHuge;
    const V down = b > floor ? (b > 0 ? epsilon : -epsilon) - r : zero - kHuge;
    const V violation = max(up, down);
    worst = max(worst, violation);
    nearness = max(nearness, violation + reach);

    const V rate = s.relaxation / (curvature + ridge);
    const V next = min(max(shrink(b + r * rate, epsilon * rate), floor), ceiling);
    const V change = next - b;
    const V rise = change * (r - 0.5 * (curvature + ridge) * change) - epsilon * (max(next, -next) - size);
    gain += rise;
    best = max(best, rise);
    free += ((next > floor) & (next < ceiling) & (next != 0)) ? zero + 1 : zero;
    bias += s.bias_rate * change;
    __builtin_memcpy(s.b + place, &next, sizeof next);
    return change;
  }
};

WM_INLINE double largest(double x) { return x; }
WM_INLINE double largest(Doubles x) { return max_of<double>(x); }

template <class V, int Vectors, class Real>
Index sweep_lanes(const DataRows<Real> X, Sweep& state, const Index* variables, Index count, Index* kept,
                  double* gains) {
  constexpr Index kEach = sizeof(V) / sizeof(double), kWidth = Vectors * kEach;
  const Sweep s = state;
  const Doubles mask = tail_mask(X.features);
  Lanes<V> lanes[Vectors];
  WM_EACH(j, Vectors) {
    lanes[j].pair_with(state, j * kEach, [](V* to, double* from) { __builtin_memcpy(to, from, sizeof(V)); });
  }
  Index kept_count = 0;
  for (Index k = 0; k < count; ++k) {
    // A variable gives its row, and the row its entries. So these are prefetched 12, 6 and 3 visits ahead.
    const Index far = variables[min(k + 12, count - 1)], nearer = s.rows[variables[min(k + 6, count - 1)]];
    const void* wanted[] = {s.rows + far,  s.p + far * kWidth, s.lower + far,
                            s.upper + far, s.b + far * kWidth, s.squared_norms + nearer};
    WM_EACH(a, 6) __builtin_prefetch(wanted[a]);
    if (X.starts) __builtin_prefetch(X.starts + nearer);
    prefetch_row(X, s.rows[variables[min(k + 3, count - 1)]]);

    const Index v = variables[k], row = s.rows[v];
    V scores[Vectors], changes[Vectors], nearness = V{} - 1, moved{}, best{};
    if constexpr (kWidth == 1) {
      scores[0] = row_dot(X, row, s.w, mask);
    } else {
      row_times_vectors<Vectors>(X, row, s.w, kWidth, scores);
    }
    const double curvature = max(s.squared_norms[row] + s.bias_rate, 1e-200);
    WM_EACH(j, Vectors) {
      changes[j] = lanes[j].step(s, v, scores[j], curvature, v * kWidth + j * kEach, nearness, best);
      moved = max(moved, max(changes[j], -changes[j]));
    }
    gains[k] = largest(best);
    kept[kept_count] = v;
    kept_count += largest(nearness) >= 0;
    if (largest(moved) == 0) continue;
    if constexpr (kWidth == 1) {
      add_row(X, row, changes[0], s.w);
    } else {
      add_outer_vectors<Vectors>(X, row, changes, kWidth, s.w);
    }
  }
  WM_EACH(j, Vectors) {
    lanes[j].pair_with(state, j * kEach, [](V* from, double* to) { __builtin_memcpy(to, from, sizeof(V)); });
  }
  return kept_count;
}

template <class Real>
Index sweep(const DataRows<Real>& X, Sweep& state, const Index* variables, Index count, Index* kept, double* gains) {
  if (state.width == 1) return sweep_lanes<double, 1>(X, state, variables, count, kept, gains);
  if (state.width == kDoubles) return sweep_lanes<Doubles, 1>(X, state, variables, count, kept, gains);
  return sweep_lanes<Doubles, 2>(X, state, variables, count, kept, gains);
}

}  // namespace
}  // namespace widemargin
