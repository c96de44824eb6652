// What the library says, and how an error ends at its boundary.
#pragma once

#include <exception>
#include <string>

namespace widemargin::capi {

using Print = void (*)(const char*);

// Null for stdout.
void set_print_function(Print print);
// Through that function.
void print(const std::string& text);
// On stderr, which no flag for quiet hides. A print function of the program's own gets it too.
void complain(const char* function, const char* cause);

// Returns work(), or else complains and returns the result for a failure.
template <class Result, class Work>
Result guarded(const char* function, Result failure, Work work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    complain(function, "There is not enough memory.");
  } catch (const std::exception& error) {
    complain(function, error.what());
  }
  return failure;
}

}  // namespace widemargin::capi
