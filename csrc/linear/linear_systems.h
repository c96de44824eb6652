// Two ways to solve Mx = g for a positive definite M.
#pragma once

#include <optional>
#include <vector>

#include "linear/design_matrix.h"
#include "qp/cholesky.h"

namespace widemargin {

// The rough cost of a Cholesky factor, and the memory of one with its matrix.
inline double factor_cycles(double side) { return side * side * (side / 20 + 6); }
inline double factor_bytes(double side) { return 16 * side * (side + 16); }

// Added to a diagonal, as a share of it, so that rounding cannot leave a matrix indefinite.
constexpr double kRidge = 0x1p-44;

// The factor of M, where write_row(i, out) gives out[j] = M(i, j) for j >= i. There is none if M is not finite.
template <class WriteRow>
std::optional<Cholesky> factorise(Index side, Buffer<double>& storage, ThreadPool& pool, WriteRow write_row) {
  Cholesky factor(side, storage.reserve(Cholesky::storage_size(side)));
  for (double ridge = kRidge; ridge < 1; ridge *= 1e3) {
    for (Index i = 0; i < side; ++i) {
      write_row(i, factor.row(i));
      factor.row(i)[i] *= 1 + ridge;
    }
    if (factor.extend(side, pool)) return factor;
  }
  return std::nullopt;
}

// Replaces g by x, or returns false.
template <class WriteRow>
bool solve_by_cholesky(std::vector<double>& g, Buffer<double>& storage, ThreadPool& pool, WriteRow write_row) {
  const std::optional<Cholesky> factor = factorise(length(g), storage, pool, write_row);
  if (!factor) return false;
  double* const vectors[] = {g.data()};
  factor->solve_transposed({vectors, 1});
  factor->solve(g.data());
  return true;
}

// Our matrices are the identity plus a sum over rows. Their preconditioner takes this share of the sum's diagonal
// (Hsia, Chiang and Lin, 2018): all of it would scatter the many eigenvalues that are 1.
constexpr double kDiagonalShare = 0.01;

// Replaces g by an x whose residual is a good deal smaller than g, in at most `most` iterations, and returns their
// number. `inverse` is the inverse of a diagonal preconditioner, which is repeated if it is shorter than g.
// A residual that is the share `enough` of g would end the caller's work.
template <class Multiply>
Index conjugate_gradients(std::vector<double>& g, const std::vector<double>& inverse, Index most, ThreadPool& pool,
                          Multiply multiply, double enough = 0) {
  constexpr double kReduction = 0.1;  // going further would save fewer Newton steps than it costs
  constexpr double kNear = 4;         // unless the end is within this factor
  pool.monitor().note("conjugate_gradients");
  const double final_square = enough * enough * dot(g, g);
  std::vector<double> residual(g.size()), scaled(g.size()), direction(g.size());
  std::vector<double>& x = g;
  x.swap(residual);
  double rho = 0, goal = 0;  // rho = r' inverse r, for the residual r
  for (Index k = 0; k < most; ++k) {
    pool.monitor().check();
    for (Index first = 0; first < length(g); first += length(inverse)) {
      for (Index j = 0; j < length(inverse); ++j) scaled[first + j] = inverse[j] * residual[first + j];
    }
    const double next_rho = dot(residual, scaled);
    if (k == 0) goal = kReduction * kReduction * next_rho;
    const double square = k > 0 && final_square > 0 ? dot(residual, residual) : kInfinity;
    const bool is_near_end = square < kNear * kNear * final_square;
    const bool goes_on = square > final_square && (next_rho > goal || is_near_end);
    if (!goes_on) return k;
    if (k > 0 && pool.monitor().seconds_left() <= 0) return k;
    if (k > 0) add_scaled(next_rho / rho, direction, scaled);
    direction.swap(scaled);
    rho = next_rho;
    const std::vector<double> product = multiply(direction);
    const double curvature = dot(direction, product);
    if (!(curvature > 0)) return k;
    add_scaled(rho / curvature, direction, x);
    add_scaled(-rho / curvature, product, residual);
  }
  return most;
}

// Chooses between the two over a series of like systems, by how many iterations the last one took.
class IterationCount {
 public:
  explicit IterationCount(bool expects_few = false) : expected_(expects_few ? kLeast : 10) {}

  // Whether a factor at this cost beats iterations at that cost each.
  bool favours_factor(double factor, double iteration) const { return factor < kInexactness * expected_ * iteration; }

  // Calls iterate(most), which may cost as much as the factor would, and returns its number of iterations.
  // Returns their cost.
  template <class Iterate>
  double run(double factor, double iteration, Iterate iterate) {
    const Index most = std::clamp(factor / iteration, expected_, kMost);
    const Index used = iterate(most);
    expected_ = std::clamp<double>(used == most ? 4 * used : used, kLeast, kMost);
    return used * iteration;
  }

 private:
  static constexpr double kLeast = 2, kMost = 2000;
  // A step by iterations is worth less than an exact one, and the next will likely need more of them.
  static constexpr double kInexactness = 2;
  double expected_;
};

}  // namespace widemargin
