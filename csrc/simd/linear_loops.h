// The hot loops of the linear methods. They read the data in its own precision, and compute in float64.
// This header is read by the per-ISA files, so it holds plain data and no inline code.
#pragma once

#include "common/index.h"

namespace widemargin {

// Contiguous dense rows, or CSR if `starts` is set.
template <class Real>
struct DataRows {
  const Real* values;
  Index features;
  Index stride;
  const Index* starts;
  const std::int32_t* columns;  // entry k's is columns[k * column_step]
  Index column_step;
};

// The coefficient that goes with a residual z. With s = max(upper, -lower), it is
//
//     b(z) = sigma s sign(z) max(|z| - epsilon, 0), clipped to [stretch lower, stretch upper].
//
// A variable is free where b'(z) is not zero.
struct Ramp {
  double sigma, epsilon, stretch;
  const double* lower;
  const double* upper;
};

// Where `advance` lists the variables whose b has changed, with the changes, and the free ones.
struct Changes {
  Index* changed;
  double* amounts;
  Index* free;
  Index changed_count, free_count;
};

// The most problems that one sweep of coordinate descent serves.
constexpr Index kMaxWidth = 16;

// One sweep of dual coordinate descent over `width` problems on the same rows, one in each lane.
struct Sweep {
  Index width;  // 1, or the float64 lanes of one or two vectors

  // By variable.
  const Index* rows;
  const double *lower, *upper;
  const double* p;  // `width` for each, as is b
  double* b;
  bool mirrors;  // whether a variable has its box mirrored in each lane where its p is positive
  Index split;

  const double* squared_norms;  // by row
  double* w;                    // `width` for each feature
  double epsilon;
  bool squared;
  double bias_rate;   // how far a bias moves with the sum of its group's coefficients
  double relaxation;  // a factor on each step. At zero the sweep only measures.

  // By lane.
  double own_weights[kMaxWidth], rest_weights[kMaxWidth];  // factors on a mirrored box, and on any other
  double biases[2][kMaxWidth];
  double reach[kMaxWidth];  // a variable whose violation is below -reach in every lane is dropped
  // Added up over the variables as each is met: the largest violation, the losses, the Fenchel-Young gaps, the
  // free variables, the rise of the dual objective, and the squared scores times their scales.
  double worst[kMaxWidth], loss[kMaxWidth], gap[kMaxWidth], free[kMaxWidth], gain[kMaxWidth], scores[kMaxWidth];
};

template <class Real>
struct LinearLoops {
  // out[r] = row rows[r] . w. A row's result does not depend on the others.
  void (*dots)(const DataRows<Real>& X, const Index* rows, Index count, const double* w, double* out);
  // sum += weights[r] * row rows[r], for each r.
  void (*add_rows)(const DataRows<Real>& X, const Index* rows, const double* weights, Index count, double* sum);
  // sum += t * row rows[r], for each r, where t = scales[r] (that row . w + offset). Returns the sum of the t.
  double (*add_projections)(const DataRows<Real>& X, const Index* rows, const double* scales, Index count,
                            const double* w, double offset, double* sum);
  // out[r] = |row first + r|^2, if no column is repeated.
  void (*squared_norms)(const DataRows<Real>& X, Index first, Index count, double* out);
  // out[c] = row . column c of W, which has `width` items for each feature.
  void (*row_times)(const DataRows<Real>& X, Index row, const double* W, Index width, double* out);
  // Writes factor times a row, with `constant` in a further column and zeros up to `width`, as a tile's panel holds
  // it: in groups of Loops::group columns that lie `group_step` apart.
  void (*pack)(const DataRows<Real>& X, Index row, Index column, double constant, double factor, Index width,
               Index group_step, double* out);

  // Visits the variables in order, writes those that are not dropped to `kept`, and returns their number.
  // `kept` may be `variables`, or lie before it. gains[k] is the most that visit k raised a lane's dual objective.
  Index (*sweep)(const DataRows<Real>& X, Sweep& state, const Index* variables, Index count, Index* kept,
                 double* gains);

  // Over [first, last): sums[0] = along . (b - b(z - t along)), and sums[1] is its derivative in t.
  void (*slope_at)(const Ramp&, const double* z, const double* b, const double* along, double t, Index first,
                   Index last, double* sums);
  // Over [first, last): z -= t along, and b = b(z). `changes.amounts` may be along + first.
  void (*advance)(const Ramp&, double* z, double* b, const double* along, double t, const Index* variables, Index first,
                  Index last, Changes& changes);
};

}  // namespace widemargin
