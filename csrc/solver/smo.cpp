#include "solver/smo.h"

#include "common/buffer.h"
#include "simd/dispatch.h"

namespace widemargin {
namespace {

// The scans compare positive keys to a few digits, so they work on a copy of r in which the violation starts at 1 and
// each group's greatest key at kTop. A stage ends when the keys have drifted or closed up too far for those digits.
// The scans cut off a key's last bits. At a round kTop, keys of kTop + u and kTop - u would then differ, so it is not
// round.
constexpr double kTop = 4.1373, kLowestTop = 1, kHighestTop = 16;
template <class Real>
constexpr double kStageReduction = sizeof(Real) == 4 ? 0x1p-4 : 0x1p-13;  // a key keeps 11 or 22 bits
constexpr Index kStepsPerStage = 1 << 14;                                 // the monitor is checked between stages
constexpr Index kUncheckedWork = 1 << 14;  // steps times variables, below which reading the clock would show

template <class Real>
class Smo {
 public:
  Smo(Subproblem& sub, double relaxation)
      : sub_(sub), relaxation_(relaxation), q_(sub.size()), storage_(4 * q_), shift_(q_), kink_(q_) {
    for (Index i = 0; i < q_; ++i) diagonal_[i] = sub.block.diagonal(i);
  }

  void run_stage(const Ranges& ranges, double target, Index max_steps, Progress& progress) {
    begin_stage(ranges);
    // A little inside the target, so that rounding in the copy of r does not call for another stage.
    const Real goal = std::max(0.98 * target / unit_, kStageReduction<Real>);
    Pair pair = scan(nullptr, nullptr, 0);
    do {
      const Index first = sub_.first_of(pair.group), i = pair.i;
      const Real* row_i = sub_.block.row<Real>(i);
      const Index partner =
          simd_.best_partner(r_ + first, down_ + first, diagonal_ + first, row_i + first, r_[i] + up_[i], diagonal_[i],
                             kFlat * std::abs(diagonal_[i]) + kTiny, sub_.end_of(pair.group) - first);
      ++progress.steps;
      if (partner < 0) break;
      const Index j = first + partner;
      pair = scan(row_i, sub_.block.row<Real>(j), step(i, j, row_i[j], progress.gain));
    } while (pair.violation > goal && progress.steps < max_steps);
    for (Index i = 0; i < q_; ++i) sub_.r[i] = r_[i] * unit_ + shift_[i];
  }

 private:
  struct Pair {
    int group = 0;
    Index i = 0;
    Real violation = 0;
  };

  // Curvature below this share of the diagonal is rounding. Taking it as larger only shortens a step.
  static constexpr Real kFlat = 4 * kRoundoff<Real>;
  static constexpr Real kTiny = sizeof(Real) == 4 ? 1e-30 : 1e-250;

  void begin_stage(const Ranges& ranges) {
    unit_ = violation_of(ranges);
    per_unit_ = 1 / unit_;
    for (const int g : {0, 1}) {
      is_live_[g] = std::isfinite(ranges[g].violation());
      const double top = is_live_[g] ? ranges[g].max_up : 0;
      for (Index i = sub_.first_of(g); i < sub_.end_of(g); ++i) {
        // The nearer side of the kink is folded into r, or a small violation would be lost beside epsilon.
        const double b = sub_.b[i], epsilon = sub_.boxes[i].epsilon;
        kink_[i] = either((b > 0) | ((b == 0) & (sub_.r[i] > top)), epsilon, -epsilon);
        shift_[i] = top + kink_[i] - kTop * unit_;
        r_[i] = std::clamp<double>((sub_.r[i] - kink_[i] - top) * per_unit_ + kTop, -1 / kTiny, 1 / kTiny);
        set_offsets(i);
      }
    }
  }

  void set_offsets(Index i) {
    up_[i] = (sub_.boxes[i].up(sub_.b[i]) + kink_[i]) * per_unit_;
    down_[i] = (sub_.boxes[i].down(sub_.b[i]) + kink_[i]) * per_unit_;
  }

  // Applies a step to r, and finds the variable to raise next. A violation of zero ends the stage.
  Pair scan(const Real* row_i, const Real* row_j, Real step) {
    Pair best;
    bool drifted = false;
    for (const int g : {0, 1}) {
      const Index first = sub_.first_of(g), count = sub_.end_of(g) - first;
      if (count == 0) continue;
      const Extremes<Real> found =
          simd_.step_and_scan(r_ + first, row_i ? row_i + first : nullptr, row_j ? row_j + first : nullptr, step,
                              up_ + first, down_ + first, count);
      if (!is_live_[g]) continue;
      const Index i = first + found.best_up;
      const Real top = found.best_up < 0 ? 0 : r_[i] + up_[i];
      drifted = drifted || !(top >= kLowestTop && top <= kHighestTop);
      if (found.best_up >= 0 && top - found.min_down > best.violation) best = {g, i, top - found.min_down};
    }
    return drifted && row_i ? Pair{} : best;
  }

  // Raises b_i and lowers b_j by the best amount that their boxes allow, which is returned in units of r.
  Real step(Index i, Index j, double K_ij, double& gain) {
    double &b_i = sub_.b[i], &b_j = sub_.b[j];
    const double K_ii = diagonal_[i], K_jj = diagonal_[j];
    const double slope = ((r_[i] + up_[i]) - (r_[j] + down_[j])) * unit_;
    const double curvature = std::max(K_ii + K_jj - 2 * K_ij, kFlat * (std::abs(K_ii) + std::abs(K_jj)) + kTiny);
    const double ceiling = sub_.boxes[i].ceiling(b_i), floor = sub_.boxes[j].floor(b_j);
    const double t = std::min(relaxation_ * slope / curvature, std::min(ceiling - b_i, b_j - floor));
    b_i = step_towards(b_i, t, ceiling);
    b_j = step_towards(b_j, -t, floor);
    set_offsets(i);
    set_offsets(j);
    gain += t * (slope - t * curvature / 2);
    return t * per_unit_;
  }

  const Loops<Real>& simd_ = loops<Real>();
  Subproblem& sub_;
  const double relaxation_;
  const Index q_;
  Buffer<Real> storage_;
  Real* const r_ = storage_.data();
  Real* const up_ = r_ + q_;
  Real* const down_ = up_ + q_;
  Real* const diagonal_ = down_ + q_;
  std::vector<double> shift_, kink_;
  bool is_live_[2] = {};
  double unit_ = 1, per_unit_ = 1;
};

template <class Real>
Progress run(Subproblem& sub, double relaxation, double target, Index max_steps, Monitor& monitor) {
  Smo<Real> method(sub, relaxation);
  Progress progress;
  Ranges ranges = sub.ranges();
  const double first_violation = violation_of(ranges);
  while (true) {
    progress.reached = !(violation_of(ranges) > std::max(target, std::numeric_limits<double>::min()));
    if (progress.reached || progress.steps >= max_steps) return progress;
    if (violation_of(ranges) > first_violation && sub.resolution(sub.initial_b.data()) > first_violation)
      return progress;
    if (progress.steps * sub.size() > kUncheckedWork) monitor.check();
    method.run_stage(ranges, target, std::min(max_steps, progress.steps + kStepsPerStage), progress);
    if (monitor.seconds_left() <= 0) return progress;
    ranges = sub.ranges();
  }
}

}  // namespace

// Only float32 is over-relaxed. Small problems are solved in float64, and there an exact step often ends the solve.
Progress smo(Subproblem& sub, double target, Index max_steps, const Tuning& tuning, Monitor& monitor) {
  return sub.block.f64 ? run<double>(sub, 1, target, max_steps, monitor)
                       : run<float>(sub, tuning.over_relaxation, target, max_steps, monitor);
}

}  // namespace widemargin
