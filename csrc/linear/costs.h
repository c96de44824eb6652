// Rough costs in cycles, by which the methods are chosen. They follow from the problem alone, and never from a clock.
#pragma once

#include "linear/design_matrix.h"

namespace widemargin {

// How many times the usual number of iterations conjugate gradients take. That goes by the root of 2 s |x|^2, by which
// a free row raises an eigenvalue of the Hessian.
double iteration_growth(const DesignMatrix& A);

// Whether the features add less than 1 to the trace of a squared loss's Hessian, as with tiny features or a tiny C.
// Conjugate gradients then take one iteration for the constant, and one for the rest.
bool is_near_identity(const DesignMatrix& A);

// A visit of coordinate descent to one variable, for each of so many problems.
double visit_cycles(const LinearRows& X, Index problems);

// Newton's method, from a start with so many free variables.
double newton_cycles(const DesignMatrix& A, double free, const LinearLimits& limits);

// The kernels' general solver, on blocks of the Gram matrix, with so many coefficients that are not zero.
// It is infinite for a problem that is not a kernel's.
double decomposition_cycles(const DesignMatrix& A, double support);

}  // namespace widemargin
