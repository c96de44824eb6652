// From jobs to finished models: what is refused, and what is done when float64 cannot solve a problem as it stands.
#pragma once

#include <string>

#include "train/training_rows.h"

namespace widemargin {

// The model has a coefficient for each support vector and class, so at this count it takes a gigabyte at the very
// least.
constexpr Index kMostClasses = 10000;

// Throws std::invalid_argument if the rows' classes and weights leave nothing to learn, or make nu infeasible.
void require_trainable(const Job& job);

// Checks the jobs, and fits them side by side where that can be done. `fits_left` is how many like them are expected on
// these rows, with them. Throws std::domain_error if a hard margin has no solution, or a nu-SVC that needs a margin has
// none.
std::vector<Fit> fit_models(TrainingRows& rows, const std::vector<Job>& jobs, Index fits_left, const Settings& settings,
                            ThreadPool& pool);

// Why a fit is not certified, and what to try. Empty if it is certified. `max_seconds` is the limit that the user gave.
std::string warning_of(const Fit& fit, const Formulation& formulation, const Settings& settings, double max_seconds);

}  // namespace widemargin
