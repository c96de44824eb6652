// Deals the rows to the folds of calibration.h, once for all pairs of classes.
#pragma once

#include "train/copies.h"

namespace widemargin {

// Writes each row's fold and its weight in the likelihood, and returns the `prior_rows` of calibration.h. The folds are
// stratified, and copies share one. The first copy with each label takes the weight of the others, which get zero. A
// row is in no fold, -1, if its weight is not positive or if holding it out would leave nothing of a class.
// `features` has the rows or a sample of them, and is null if only the kernel's values are known.
double assign_folds(const double* projections, const Matrix* features, Indices labels, const double* weights,
                    std::uint64_t seed, Index* folds, double* merged_weights);

}  // namespace widemargin
