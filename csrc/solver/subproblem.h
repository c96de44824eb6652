#pragma once

#include <functional>
#include <vector>

#include "qp/problem.h"
#include "simd/loops.h"

namespace widemargin {

// The padded rows of a block, each of which may be computed only when it is first asked for.
struct CachedRows {
  std::vector<Index> rows;  // of the data
  std::vector<float> diagonal;
  std::function<const float*(Index)> row;
};

// The rows of a float64 block that are written only when they are first read.
struct LazyRows {
  std::vector<char> is_written;
  std::vector<double> diagonal;
  std::function<void(Index)> write;
};

// The kernel values among a subproblem's variables, in one of three forms.
struct Block {
  template <class Real>
  const Real* row(Index i) const {
    if constexpr (std::is_same_v<Real, float>) {
      return cached ? cached->row(i) : f32 + i * stride;
    } else {
      if (lazy && !lazy->is_written[i]) lazy->write(i);
      return f64 + i * stride;
    }
  }
  double diagonal(Index i) const {
    if (cached) return cached->diagonal[i];
    if (lazy) return lazy->diagonal[i];
    return f32 ? f32[i * stride + i] : f64[i * stride + i];
  }

  // All of a float64 block.
  const double* whole() const {
    for (Index i = 0; i < stride && lazy; ++i) row<double>(i);
    return f64;
  }

  float* f32 = nullptr;
  const double* f64 = nullptr;
  double* factor_storage = nullptr;  // with float64: room for a Cholesky factor
  Index stride = 0;                  // between rows; with float64 it is the size
  const CachedRows* cached = nullptr;
  const LazyRows* lazy = nullptr;
};

enum class Method { pair_steps, newton };

// What a method achieved on a subproblem.
struct Progress {
  Index steps = 0;
  double gain = 0;  // the fall in the objective
  bool reached = false;
};

// The problem in the variables of one working set, with all others held fixed.
// Each group is padded with variables that cannot move, so that it is a whole number of vectors.
struct Subproblem {
  // How the variables were chosen. The first two kinds have them all, in the order of the cached rows.
  enum class Kind { first_whole, whole, all_active, worst, neighbourhood };

  // Lays out `count` ascending variables, of which `in_first` are of group 0. `describe(k, i)` must then `set` the
  // k-th of them at place i.
  template <class Describe>
  void assign(Index count, Index in_first, Describe describe) {
    split = round_up(in_first, kPad);
    const Index padded = split + round_up(count - in_first, kPad);
    rows.assign(padded, 0);
    positions.assign(padded, -1);
    boxes.assign(padded, {});
    for (std::vector<double>* items : {&b, &r, &error}) items->assign(padded, 0.0);
    for (Index k = 0; k < count; ++k) describe(k, k < in_first ? k : split + k - in_first);
    for (Index i = 1; i < padded; ++i) {
      if (positions[i] < 0) rows[i] = rows[i - 1];
    }
    initial_b = b;
    initial_r = r;
  }

  void set(Index i, Index row, Index position, const Box& box, double b_i, double r_i, double error_i) {
    rows[i] = row;
    positions[i] = position;
    boxes[i] = box;
    b[i] = b_i;
    r[i] = r_i;
    error[i] = error_i;
  }

  Index size() const { return length(rows); }
  Index first_of(int group) const { return group ? split : 0; }
  Index end_of(int group) const { return group ? size() : split; }
  bool is_free(Index i) const { return boxes[i].is_free(b[i]); }
  double move(Index i) const { return b[i] - initial_b[i]; }

  // With a share, as if every r were off by that share of its error, in the direction that lowers the violation.
  // The last digit of r then counts in full, since less would be lost in the sum.
  Ranges ranges(double error_share = 0) const {
    Ranges ranges;
    for (const int g : {0, 1}) {
      Range range;
      for (Index i = first_of(g); i < end_of(g); ++i) {
        const double doubt = error_share > 0 ? error_share * error[i] + kRoundoff<double> * std::abs(r[i]) : 0;
        range.see(r[i] + boxes[i].up(b[i]) - doubt, r[i] + boxes[i].down(b[i]) + doubt);
      }
      ranges[g] = range;
    }
    return ranges;
  }

  // How far the moved variables' r lies from the true one, which is `true_r(i)`.
  template <class TrueR>
  double discrepancy(TrueR true_r) const {
    Ranges ranges;
    for (Index i = 0; i < size(); ++i) {
      if (move(i) == 0) continue;
      const double difference = true_r(i) - r[i];
      ranges[i >= split].see(difference, difference);
    }
    return violation_of(ranges);
  }

  // About how far rounding in the block moves r when b moves from `origin`.
  // A rounded block is slightly indefinite, so a method that goes on past this can chase the noise without end.
  double resolution(const double* origin) const {
    double sum = 0, largest = 0;
    for (Index i = 0; i < size(); ++i) {
      const double moved = b[i] - (origin ? origin[i] : 0);
      if (moved == 0 || !is_free(i)) continue;
      sum += moved * moved * std::abs(block.diagonal(i));
      largest = std::max(largest, std::abs(block.diagonal(i)));
    }
    return 2 * (block.f64 ? kRoundoff<double> : kRoundoff<float>)*std::sqrt(sum * largest);
  }

  std::vector<Index> rows;       // of the data
  std::vector<Index> positions;  // where the gradient keeps each variable; negative for padding
  std::vector<Box> boxes;
  std::vector<double> b, r, initial_b, initial_r;
  std::vector<double> error;  // of initial_r
  Block block;
  Index split = 0;
  Kind kind = Kind::worst;
  Progress progress;
};

}  // namespace widemargin
