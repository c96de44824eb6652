// Float32 sums of kernel values beside their error bounds, which fits and predictions keep to themselves. For tests.
#pragma once

#include "predict/expansion.h"

namespace widemargin {

// Both add to zeros, and throw std::domain_error if the kernel has no float32 form on these vectors.

// The product of the kernel matrix of X with the weights, as the solver takes it with a cache of this size.
void float32_product(const Matrix& X, const Formula& formula, const double* weights, double cache_bytes, double* sums,
                     double* errors, ThreadPool& pool);

// The outputs for the rows of X, as a prediction takes them.
void float32_outputs(const Matrix& X, const Formula& formula, const Support& support, double* sums, double* errors,
                     ThreadPool& pool);

}  // namespace widemargin
