#pragma once

#include <cstdint>

namespace widemargin {

// Every size and offset. Alone in its header so that the per-ISA files share no inline code.
using Index = std::int64_t;

}  // namespace widemargin
