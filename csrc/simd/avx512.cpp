// Compiled with -mavx512f -mavx512dq -mavx512vl -mfma, on x86-64 only.
#include "simd/table.h"

namespace widemargin {

const InstructionSet& avx512_instruction_set() {
  static constexpr InstructionSet set = {"avx512", kLoops<float>, kLoops<double>};
  return set;
}

}  // namespace widemargin
