#pragma once

#include <vector>

#include "linear/design_matrix.h"

namespace widemargin {

// N = A[F]' S A[F], for a set F of variables that changes little from one use to the next. S holds their scales.
class NormalMatrix {
 public:
  explicit NormalMatrix(const DesignMatrix& A) : A_(A), side_(A.columns()) {}

  // The rough cost of one variable that joins or leaves.
  static double cycles_per_variable(const LinearRows& X);
  // The rough cost of `update`.
  double update_cycles(Indices variables) const;
  // Makes F the given variables. Rounding is kept small beside the diagonal of N + ridge I.
  void update(Indices variables, double ridge);

  // Writes factor N(i, j) to out[j], for j >= i.
  void read_row(Index i, double factor, double* out) const;

  // Lists the state, for a checkpoint: see remote/archive.h.
  template <class Archive>
  void archive(Archive& items) {
    items(members_, half_, peaks_);
  }

 private:
  bool update_by_changes(Indices variables, double ridge);
  void add(Indices variables, double sign);
  void add_sparse(Indices variables, double sign, double* half) const;
  void add_dense(Indices variables, double sign, double* half) const;

  const DesignMatrix& A_;
  const Index side_;
  std::vector<Index> members_;
  std::vector<double> half_;   // N = half + half', so that a row's entries may come in any order
  std::vector<double> peaks_;  // the largest that each diagonal item has been
};

}  // namespace widemargin
