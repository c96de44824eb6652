#include "capi/messages.h"

#include <atomic>
#include <cstdio>

namespace widemargin::capi {
namespace {

std::atomic<Print> own_print{nullptr};

}  // namespace

void set_print_function(Print print) { own_print = print; }

void print(const std::string& text) {
  if (const Print own = own_print) {
    // LIBSVM passes a line at a time, and some programs have room for no more.
    for (std::size_t first = 0, last; first < text.size(); first = last) {
      last = std::min(text.find('\n', first), text.size() - 1) + 1;
      own(text.substr(first, last - first).c_str());
    }
    return;
  }
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

void complain(const char* function, const char* cause) {
  char line[1024];  // since there may be no memory left
  std::snprintf(line, sizeof line, "%s: %.900s\n", function, cause);
  std::fputs(line, stderr);
  if (const Print own = own_print) own(line);
}

}  // namespace widemargin::capi
