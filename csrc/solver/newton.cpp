// A face is a set of variables, each on one side of its kink, that move while the others are held. One step admits
// violators to the face and walks to the face's optimum, dropping each member that meets a bound on the way.
//
// The face's matrix is K plus a tiny ridge, so a singular block (duplicate rows, a low-rank kernel) still factors: the
// direction then runs along the null space to the nearest bound. The ridge penalises the step and not b, so it does
// not move the optimum. A constant is added within each group too, which has no effect on a step of zero sum.
#include "solver/newton.h"

#include <utility>

#include "qp/cholesky.h"
#include "simd/dispatch.h"

namespace widemargin {
namespace {

// The ridge, relative to the diagonal. It grows whenever a factor or a step fails. Past the last, K is indefinite.
constexpr double kFirstRidge = 0x1p-47, kRidgeGrowth = 16, kLastRidge = 0x1p-18;
// Violators admitted at once: more need fewer passes over the factor, but more of them are dropped again.
constexpr Index kMinAdmitted = 16, kFacePerAdmitted = 8;
// The share of blocking members dropped at once falls whenever such a step gains nothing. Below this it becomes zero.
constexpr double kLeastDropShare = 0.02;
constexpr int kMaxIdleSteps = 3;

class Newton {
 public:
  Newton(Subproblem& sub, double drop_share, ThreadPool& pool)
      : sub_(sub),
        K_(sub.block.whole()),
        q_(sub.size()),
        factor_(q_, sub.block.factor_storage),
        drop_share_(drop_share),
        pool_(pool) {
    for (Index i = 0; i < q_; ++i) {
      if (diagonal(i) > 0 && (constant_ == 0 || diagonal(i) < constant_)) constant_ = diagonal(i);
    }
    if (constant_ == 0) constant_ = 1;
  }

  std::optional<Progress> run(double target, Index max_steps) {
    const double first_violation = violation_of(sub_.ranges());
    Progress progress;
    for (int idle = 0; idle < kMaxIdleSteps && pool_.monitor().seconds_left() > 0;) {
      const Ranges ranges = sub_.ranges();
      const double resolution = sub_.resolution(nullptr);
      progress.reached = !(violation_of(ranges) > std::max(target, resolution) && resolution < first_violation);
      if (progress.reached || progress.steps >= max_steps) break;
      const Index old_size = length(face_);
      if (!admit(ranges, target)) {
        if (!raise_ridge()) return std::nullopt;
        continue;
      }
      walk(old_size);
      const double gain = commit();
      ++progress.steps;
      if (dropped_several_ && gain <= 0) {
        drop_share_ = drop_share_ > kLeastDropShare ? drop_share_ / 4 : 0;
        clear_face();
        continue;
      }
      if (gain < 0 && !raise_ridge()) break;
      idle = gain == 0 ? idle + 1 : 0;
      progress.gain += std::max(gain, 0.0);
    }
    return progress;
  }

 private:
  struct Member {
    Index i;
    double low, high;  // its side of the kink
    double offset;     // what that side adds to r
    double b = 0;      // its present value during the walk
    double goal = b;
    bool dropped = false;

    double limit() const { return goal > b ? high : low; }
  };

  double diagonal(Index i) const { return K_[i * q_ + i]; }
  int group(Index i) const { return i >= sub_.split; }
  double slope(const Member& m) const { return sub_.r[m.i] + m.offset - levels_[group(m.i)]; }

  void clear_face() {
    face_.clear();
    factor_.clear();
  }

  bool raise_ridge() {
    clear_face();
    ridge_ *= kRidgeGrowth;
    return ridge_ <= kLastRidge;
  }

  // Adds the free variables and the worst violators to the face and its factor.
  bool admit(const Ranges& ranges, double target) {
    const Index old_size = length(face_);
    std::vector<char> inside(q_);
    for (const Member& m : face_) inside[m.i] = true;
    for (Index i = 0; i < q_; ++i) {
      const Box& box = sub_.boxes[i];
      const double b = sub_.b[i];
      if (inside[i] || !box.is_free(b)) continue;
      face_.push_back({i, box.floor(b), box.ceiling(b), box.up(b), b});
      inside[i] = true;
    }
    // Those nearest a bound go last, where they are cheapest to drop.
    const auto room = [](const Member& m) { return std::min(m.high - m.b, m.b - m.low); };
    std::stable_sort(face_.begin() + old_size, face_.end(), [&](auto& a, auto& b) { return room(a) > room(b); });

    const Index quota = std::max(kMinAdmitted, length(face_) / kFacePerAdmitted);
    for (const int g : {0, 1}) {
      Level level;
      for (const Member& m : face_) level.see(group(m.i) == g, sub_.r[m.i] + m.offset);
      levels_[g] = level.value(ranges[g]);
    }
    for (const bool raise : {true, false}) admit_violators(raise, inside, target / 4, quota / 2);
    return extend_factor(old_size);
  }

  void admit_violators(bool raise, const std::vector<char>& inside, double threshold, Index quota) {
    std::vector<std::pair<double, Index>> violators;
    for (Index i = 0; i < q_; ++i) {
      const double r = sub_.r[i] - levels_[group(i)];
      const double excess = raise ? r + sub_.boxes[i].up(sub_.b[i]) : -(r + sub_.boxes[i].down(sub_.b[i]));
      if (!inside[i] && excess > threshold) violators.emplace_back(-excess, i);
    }
    quota = std::min(quota, length(violators));
    std::partial_sort(violators.begin(), violators.begin() + quota, violators.end());
    for (Index k = 0; k < quota; ++k) {
      const Index i = violators[k].second;
      const Box& box = sub_.boxes[i];
      const double b = sub_.b[i];
      face_.push_back(raise ? Member{i, b, box.ceiling(b), box.up(b), b} : Member{i, box.floor(b), b, box.down(b), b});
    }
  }

  bool extend_factor(Index old_size) {
    const Index size = length(face_);
    pool_.run_ranges(size, 32, 2.0 * size * (size - old_size), [&](Index first, Index last, int) {
      for (Index k = first; k < last; ++k) {
        const Index i = face_[k].i;
        double* row = factor_.row(k);
        for (Index c = std::max(k, old_size); c < size; ++c) {
          row[c] = K_[i * q_ + face_[c].i] + (group(i) == group(face_[c].i) ? constant_ : 0);
        }
        // Pivot k is a sum of k + 1 terms, whose rounding grows with the root of that.
        if (k >= old_size) row[k] *= 1 + ridge_ * std::sqrt(k + 1.0);
      }
    });
    return factor_.extend(size - old_size, pool_);
  }

  // Walks to the optimum of the face. z_ and ones_ hold the slopes and each group's indicator, solved with U'.
  void walk(Index old_size) {
    const Index size = length(face_);
    dropped_several_ = false;
    z_.resize(size);
    solved_ = {z_.data()};
    for (Index k = 0; k < size; ++k) z_[k] = slope(face_[k]);
    for (const int g : {0, 1}) {
      ones_[g].resize(size);
      for (Index k = 0; k < size; ++k) ones_[g][k] = group(face_[k].i) == g;
      if (sub_.end_of(g) > sub_.first_of(g)) solved_.push_back(ones_[g].data());
      members_[g] = std::count(ones_[g].begin(), ones_[g].end(), 1.0);
      right_side_[g] = 0;
    }
    factor_.solve_transposed(solved_);
    if (old_size > 0) drop_blocked_newcomers(old_size);
    while (pool_.monitor().seconds_left() > 0) {
      pool_.monitor().check();
      set_goals(0);
      std::vector<std::pair<double, Index>> blockers;
      for (Index k = 0; k < size; ++k) {
        const Member& m = face_[k];
        if (m.goal > m.high || m.goal < m.low) blockers.emplace_back((m.limit() - m.b) / (m.goal - m.b), k);
      }
      std::sort(blockers.begin(), blockers.end());
      const double t = blockers.empty() ? 1 : blockers[0].first;
      for (Member& m : face_) {
        if (m.goal != m.b) m.b = step_towards(m.b, t * (m.goal - m.b), m.limit());
      }
      // The first blocker has met its bound. Sending the next ones to theirs too is a guess that saves most solves.
      blockers.resize(std::min<Index>(length(blockers), 1 + drop_share_ * length(blockers)));
      std::vector<Index> leaving;
      for (const auto& blocker : blockers) leaving.push_back(blocker.second);
      std::sort(leaving.rbegin(), leaving.rend());
      dropped_several_ = dropped_several_ || length(leaving) > 1;
      if (!drop(leaving)) return;
    }
  }

  // New members that would leave their box at once. They come last, so a partial back-substitution serves.
  void drop_blocked_newcomers(Index old_size) {
    std::vector<Index> leaving;
    do {
      set_goals(old_size);
      leaving.clear();
      for (Index k = length(face_) - 1; k >= old_size; --k) {
        const Member& m = face_[k];
        if (!m.dropped && m.goal != m.b && m.b == m.limit()) leaving.push_back(k);
      }
    } while (drop(leaving));
  }

  // Sets the goals of the members from `first` on: the optimum that keeps each group's sum, with the dropped at theirs.
  void set_goals(Index first) {
    const Index size = length(face_);
    std::vector<double> y = z_;
    const auto dot = [&](const std::vector<double>& a, const std::vector<double>& b) {
      return simd_.dot(a.data(), b.data(), size);
    };
    const auto add = [&](double weight, const std::vector<double>& axis, std::vector<double>& x) {
      const double* a = axis.data();
      simd_.combine(&a, &weight, 1, 0, size, x.data());
    };
    if (members_[0] > 0) add((right_side_[0] - dot(ones_[0], y)) / dot(ones_[0], ones_[0]), ones_[0], y);
    if (members_[1] > 0) {
      std::vector<double> axis = ones_[1];
      if (members_[0] > 0) add(-dot(ones_[0], axis) / dot(ones_[0], ones_[0]), ones_[0], axis);
      add((right_side_[1] - dot(ones_[1], y)) / dot(ones_[1], axis), axis, y);
    }
    factor_.solve(y.data(), first);
    if (first == 0) balance(y);
    for (Index k = first; k < size; ++k) {
      if (!face_[k].dropped) face_[k].goal = sub_.b[face_[k].i] + y[k];
    }
  }

  // The solve leaves rounding in each group's sum, which its largest move takes up.
  void balance(std::vector<double>& moves) const {
    double sums[2] = {0, 0};
    Index largest[2] = {-1, -1};
    for (Index k = 0; k < length(face_); ++k) {
      if (face_[k].dropped) continue;
      const int g = group(face_[k].i);
      sums[g] += moves[k];
      if (largest[g] < 0 || std::abs(moves[k]) > std::abs(moves[largest[g]])) largest[g] = k;
    }
    for (const int g : {0, 1}) {
      if (largest[g] >= 0) moves[largest[g]] += right_side_[g] - sums[g];
    }
  }

  // Fixes the goals of the members, given in descending order, at the bounds ahead of them. A group's last member
  // stays, to keep the sum. Returns whether any went.
  bool drop(Indices leaving) {
    std::vector<Index> gone;
    for (const Index k : leaving) {
      Member& m = face_[k];
      if (members_[group(m.i)] == 1) continue;
      m.goal = m.goal > m.high ? m.high : m.low;
      m.dropped = true;
      const double move = m.goal - sub_.b[m.i];
      if (move != 0) {
        for (Index j = 0; j <= k; ++j) {
          if (j == k || !face_[j].dropped) z_[j] -= factor_.row(j)[k] * move;
        }
      }
      right_side_[group(m.i)] -= move;
      --members_[group(m.i)];
      gone.push_back(k);
    }
    factor_.remove(gone, solved_);
    return !gone.empty();
  }

  // Applies the walk to the subproblem and returns the fall of the objective. If that is negative or NaN, it applies
  // nothing and returns -1.
  double commit() {
    std::vector<const double*> rows;
    std::vector<double> weights;
    for (const Member& m : face_) {
      if (m.b == sub_.b[m.i]) continue;
      rows.push_back(K_ + m.i * q_);
      weights.push_back(sub_.b[m.i] - m.b);
    }
    std::vector<double> change(q_);
    constexpr Index kStreams = 8;  // rows read at once: few enough for the hardware to prefetch
    pool_.run_ranges(q_, 512, 0.5 * q_ * length(rows), [&](Index first, Index last, int) {
      for (Index k = 0; k < length(rows); k += kStreams) {
        simd_.combine(&rows[k], &weights[k], std::min(kStreams, length(rows) - k), first, last - first, &change[first]);
      }
    });
    double gain = 0;
    for (const Member& m : face_) gain += (m.b - sub_.b[m.i]) * (slope(m) + change[m.i] / 2);
    if (!(gain >= 0)) return -1;

    for (Index i = 0; i < q_; ++i) sub_.r[i] += change[i];
    std::vector<Index> kept;
    for (Index k = 0; k < length(face_); ++k) {
      sub_.b[face_[k].i] = face_[k].b;
      if (!face_[k].dropped) kept.push_back(k);
    }
    factor_.compact(kept);
    face_ = gather(face_.data(), kept);
    return gain;
  }

  const Loops<double>& simd_ = loops<double>();
  Subproblem& sub_;
  const double* const K_;
  const Index q_;
  Cholesky factor_;
  double drop_share_;
  ThreadPool& pool_;
  double constant_ = 0;
  double ridge_ = kFirstRidge;
  double levels_[2] = {0, 0};
  std::vector<Member> face_;
  std::vector<double> z_, ones_[2];
  Index members_[2] = {0, 0};      // not yet dropped
  double right_side_[2] = {0, 0};  // of each group's equality constraint: what their moves must add up to
  bool dropped_several_ = false;   // in one go, during the last walk
  std::vector<double*> solved_;
};

}  // namespace

std::optional<Progress> newton(Subproblem& sub, double target, Index max_steps, const Tuning& tuning,
                               ThreadPool& pool) {
  return Newton(sub, tuning.newton_drop_share, pool).run(target, max_steps);
}

}  // namespace widemargin
