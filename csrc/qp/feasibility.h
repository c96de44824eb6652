#pragma once

#include <functional>
#include <vector>

#include "qp/problem.h"

namespace widemargin {

// Moves `b` into the box and onto each group's total, changing few variables. The problem must be feasible.
// Returns whether b has changed.
bool make_feasible(const Problem& problem, std::vector<double>& b);

// Whether each group's sum is its total, to within the rounding of that sum.
bool meets_totals(const Problem& problem, const std::vector<double>& b);

// A coefficient that makes up a sum's rounding lies just off its bound, and would pass for free and so set the bias.
// This puts each on its bound if `may_move(variable, distance)` allows, and returns whether any has moved.
bool round_to_bounds(const Problem& problem, std::vector<double>& b,
                     const std::function<bool(Index, double)>& may_move);

}  // namespace widemargin
