// Compiled with -mavx2 -mfma, on x86-64 only.
#include "simd/table.h"

namespace widemargin {

const InstructionSet& avx2_instruction_set() {
  static constexpr InstructionSet set = {"avx2", kLoops<float>, kLoops<double>, checksum};
  return set;
}

}  // namespace widemargin
