// Whether a problem with an infinite C, on which the solver has stalled, has no solution or is merely ill-scaled.
#pragma once

#include "train/training_rows.h"

namespace widemargin {

// Throws std::domain_error if an output of the job's fit has stalled because it has no solution.
void require_solutions(TrainingRows& rows, const Job& job, const Fit& fit, const Settings& settings, ThreadPool& pool);

}  // namespace widemargin
