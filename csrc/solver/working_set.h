#pragma once

#include <vector>

#include "solver/active_set.h"
#include "solver/subproblem.h"

namespace widemargin {

// A subproblem of about `size` active variables: those `carried` from the last one, and the worst violators from both
// ends of each group. `carried` is ascending, and must leave room for some.
Subproblem select_working_set(const Problem& problem, const Coefficients& b, const ActiveSet& active,
                              const Ranges& ranges, Indices carried, Index size);

}  // namespace widemargin
