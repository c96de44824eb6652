// Float32 sums of kernel values beside their error bounds, which a fit keeps to itself. For tests.
#pragma once

#include "predict/expansion.h"

namespace widemargin {

// It adds to zeros, and throws std::domain_error if the kernel has no float32 form on these vectors.

// The product of the kernel matrix of X with the weights, as the solver takes it with a cache of this size.
void float32_product(const Matrix& X, const Formula& formula, const double* weights, double cache_bytes, double* sums,
                     double* errors, ThreadPool& pool);

// K weights and its error bound, by the means that a fit would choose. Returns the kernel values computed.
Index fit_product(const Matrix& X, const Formula& formula, const double* weights, bool in_f64, double allowance,
                  double* sums, double* errors, ThreadPool& pool);

}  // namespace widemargin
