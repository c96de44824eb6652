// Compiled with the platform's default flags: SSE2 on x86-64, NEON on 64-bit Arm.
#include "simd/table.h"

namespace widemargin {

const InstructionSet& baseline_instruction_set() {
  static constexpr InstructionSet set = {"baseline", kLoops<float>, kLoops<double>, checksum};
  return set;
}

}  // namespace widemargin
