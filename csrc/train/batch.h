#pragma once

#include <vector>

#include "kernel/kernel.h"
#include "qp/problem.h"

namespace widemargin {

// Solves problems on one kernel within one memory budget, side by side where that allows. No result depends on
// `threads`. If the problems are pairs of classes, `class_of` may give each row's class, or -1, to let them share
// values.
std::vector<Solution> solve_all(const std::vector<Problem>& problems, const Kernel& kernel, const Settings& settings,
                                Indices class_of, int threads, Monitor& monitor);

}  // namespace widemargin
