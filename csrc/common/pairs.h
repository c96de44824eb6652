#pragma once

#include "common/index.h"

namespace widemargin {

// The place of the pair i < j in the order (0, 1), (0, 2), ..., (1, 2), ...
constexpr Index pair_index(Index i, Index j, Index classes) { return i * (2 * classes - i - 1) / 2 + j - i - 1; }

}  // namespace widemargin
