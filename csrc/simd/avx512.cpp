// Compiled with -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma, on x86-64 only.
#include "simd/table.h"

namespace widemargin {
namespace {

template <class Real>
constexpr Loops<Real> with_vnni(Loops<Real> loops) {
  loops.short_products = integer_products<Multiply::vnni_shorts, Real>;
  loops.byte_products = integer_products<Multiply::vnni_bytes, Real>;
  return loops;
}

}  // namespace

const InstructionSet& avx512_instruction_set(bool has_vnni) {
  static constexpr InstructionSet plain = {"avx512", kLoops<float>, kLoops<double>, checksum};
  static constexpr InstructionSet vnni = {"avx512", with_vnni(kLoops<float>), with_vnni(kLoops<double>), checksum};
  return has_vnni ? vnni : plain;
}

}  // namespace widemargin
