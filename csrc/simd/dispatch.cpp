#include "simd/dispatch.h"

#include <cstdlib>
#include <stdexcept>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace widemargin {
namespace {

std::vector<const InstructionSet*> detect() {
  std::vector<const InstructionSet*> sets = {&baseline_instruction_set()};
#if defined(__x86_64__)
  const auto has = [](unsigned word, unsigned bits) { return (word & bits) == bits; };
  unsigned a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return sets;
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return sets;
  // XCR0 tells which registers the operating system saves.
  constexpr unsigned kYmmState = 0x06, kZmmState = 0xe6;
  unsigned saved;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (has(saved, kYmmState) && has(b, bit_AVX2)) sets.push_back(&avx2_instruction_set());
  if (has(saved, kZmmState) && has(b, bit_AVX2 | bit_AVX512F | bit_AVX512DQ | bit_AVX512VL | bit_AVX512BW)) {
    sets.push_back(&avx512_instruction_set(has(c, bit_AVX512VNNI)));
  }
#endif
  return sets;
}

// The one that WIDEMARGIN_ISA names, or else the widest.
const InstructionSet* first_choice() {
  const char* const name = std::getenv("WIDEMARGIN_ISA");
  const std::vector<const InstructionSet*> sets = detect();
  for (const InstructionSet* set : sets) {
    if (name && std::string(name) == set->name) return set;
  }
  return sets.back();
}

const InstructionSet* chosen = first_choice();

}  // namespace

std::vector<std::string> supported_instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet* set : detect()) names.emplace_back(set->name);
  return names;
}

void use_instruction_set(const std::string& name) {
  std::string choices;
  for (const InstructionSet* set : detect()) {
    if (name == set->name) {
      chosen = set;
      return;
    }
    choices += (choices.empty() ? "" : ", ") + std::string(set->name);
  }
  throw std::invalid_argument("WIDEMARGIN_ISA='" + name + "' is not available on this CPU; choose from " + choices +
                              ".");
}

const InstructionSet& instruction_set() { return *chosen; }

}  // namespace widemargin
