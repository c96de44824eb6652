#pragma once

#include <chrono>
#include <thread>

namespace widemargin {

inline void sleep_for_ever() {
  for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
}

// Calls the program's own function. An interpreter that is exiting may end the thread there by unwinding its stack,
// which any handler on the way would turn into an abort. Such a thread sleeps instead, until the process is gone.
template <class Function, class... Arguments>
bool call_back(Function function, Arguments... arguments) {
  struct Guard {
    bool has_returned = false;
    ~Guard() {
      if (!has_returned) sleep_for_ever();
    }
  } guard;
  const bool result = function(arguments...);
  guard.has_returned = true;
  return result;
}

}  // namespace widemargin
