// A linear kernel's model as a weight vector for each output. Coefficients follow common/pairs.h.
#pragma once

#include "common/pairs.h"
#include "kernel/own_matrix.h"
#include "parallel/thread_pool.h"

namespace widemargin {

// The coefficients count as summing to zero if |sum(b)| is at most this share of |b|_1. Our fits get the first, which
// covers a long solve's drift. Other programs' models get the second, which is too small to change any score.
constexpr double kSolverDrift = 1e-11, kScoreRounding = 0x1p-50;

// The vectors whose coefficients in one output are not zero, and those coefficients.
struct OutputTerms {
  std::vector<Index> vectors;
  std::vector<double> coefficients;
};

OutputTerms terms_of(const PairLayout& layout, const double* coefficients, Pair pair);

// Whether each output's coefficients sum to zero, to this share.
bool is_balanced(const PairLayout& layout, const double* coefficients, double share);

// A row for each output, sparse if the vectors are. If the coefficients are `balanced`, vectors that lie far from the
// origin are centred first, which saves digits.
OwnMatrix weights_of(const Matrix& vectors, const PairLayout& layout, const double* coefficients, bool balanced,
                     ThreadPool& pool);

// Weight vectors as a sum over vectors, for formats that have no other place for them. An output's w becomes w / 2 as a
// vector of its first class, and -w / 2 as one of its second.
struct WeightsAsVectors {
  WeightsAsVectors(const Matrix& weights, Index classes);

  OwnMatrix vectors;
  std::vector<Index> class_sizes;
  std::vector<double> coefficients;
};

}  // namespace widemargin
