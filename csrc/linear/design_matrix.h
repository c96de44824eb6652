// The matrix A of a `LinearProblem`. It reads the data in place. Lists of variables are ascending.
#pragma once

#include <memory>
#include <vector>

#include "kernel/linear_rows.h"
#include "linear/linear_problem.h"

namespace widemargin {

// The sum of `size` items that add(first, last, sum) makes over [0, count), at `cycles` for each. It is taken in parts
// that the data alone sets, so the threads do not change it.
template <class Add>
std::vector<double> sum_in_parts(Index count, double cycles, Index size, ThreadPool& pool, Add add) {
  constexpr double kMaxParts = 32, kPartsBytes = 16 << 20, kLeastCycles = 4e4, kCyclesPerItem = 6;
  const double most =
      std::min({kMaxParts, kPartsBytes / (8 * size), count * cycles / (kLeastCycles + kCyclesPerItem * size)});
  const Index parts = Index{1} << std::ilogb(std::max(most, 1.0));
  // The parts share one allocation, which the allocator keeps from call to call, but no cache line.
  const Index stride = size + 8;
  std::vector<double> total(size);
  const std::unique_ptr<double[]> room(new double[(parts - 1) * stride]);
  std::vector<const double*> others;
  for (Index part = 1; part < parts; ++part) others.push_back(&room[part * stride - size]);
  pool.run(parts, count * cycles, [&](Index part, int) {
    double* const sum = part == 0 ? total.data() : &room[part * stride - size];
    if (part > 0) std::fill_n(sum, size, 0.0);
    add(part * count / parts, (part + 1) * count / parts, sum);
  });
  const std::vector<double> ones(parts - 1, 1.0);
  if (parts > 1) loops<double>().combine(others.data(), ones.data(), parts - 1, 0, size, total.data());
  return total;
}

inline double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return loops<double>().dot(a.data(), b.data(), length(a));
}

// y += factor x.
inline void add_scaled(double factor, const std::vector<double>& x, std::vector<double>& y) {
  const double* row = x.data();
  loops<double>().combine(&row, &factor, 1, 0, length(x), y.data());
}

class DesignMatrix {
 public:
  DesignMatrix(const LinearProblem& problem, const LinearRows& X, ThreadPool& pool)
      : problem(problem), X(X), pool(pool) {}

  Index columns() const { return X.features() + problem.groups(); }
  // Whether a weight is in the penalty.
  bool is_penalised(Index j) const { return j < X.features() || !problem.free_bias; }
  // Of variable v's row, with the constant.
  double squared_norm(Index v) const { return X.squared_norm(problem.rows[v]) + problem.constant * problem.constant; }

  // Calls visit(column, value) for each entry of variable v's row.
  template <class Visit>
  void for_each_entry(Index v, Visit visit) const {
    X.for_each_entry(problem.rows[v], visit);
    visit(X.features() + problem.group_of(v), problem.constant);
  }

  // out = A[variables] w, and sum += A[variables]' weights, on the calling thread.
  void dots(Indices variables, const double* w, double* out) const;
  void add(Indices variables, const double* weights, double* sum) const;

  // The same on the pool's threads.
  void times(Indices variables, const double* w, double* out) const;
  std::vector<double> transposed_times(Indices variables, const double* weights) const;
  // A[variables]' S A[variables] w, where S holds the variables' scales. Each row is fetched once.
  std::vector<double> normal_times(Indices variables, const double* w) const;
  // The diagonal of A[variables]' S A[variables].
  std::vector<double> column_squares(Indices variables) const;

  const LinearProblem& problem;
  const LinearRows& X;
  ThreadPool& pool;

 private:
  template <class Use>
  void for_each_block(Indices variables, Use use) const;
};

}  // namespace widemargin
