#pragma once

#include <string>

#include "train/training.h"

namespace widemargin::libsvm {

// What svm-train prints of a fit on all the job's rows: a paragraph for each problem that was solved, and then the
// certificate. `factors` are those on each class's C.
std::string summary_of(const Job& job, const Fit& fit, Span<double> factors);

}  // namespace widemargin::libsvm
