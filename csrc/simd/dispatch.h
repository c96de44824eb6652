// The run-time choice among the instruction sets.
#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include "simd/loops.h"

namespace widemargin {

// The names of the sets that this CPU and operating system can run, narrowest first.
std::vector<std::string> supported_instruction_sets();

// Makes every later call use the named set. Not to be called while anything is running.
// Throws std::invalid_argument unless it is supported.
void use_instruction_set(const std::string& name);

// The set in use: the widest, unless another was asked for.
const InstructionSet& instruction_set();

template <class Real>
const Loops<Real>& loops() {
  if constexpr (std::is_same_v<Real, float>) {
    return instruction_set().f32;
  } else {
    return instruction_set().f64;
  }
}

}  // namespace widemargin
