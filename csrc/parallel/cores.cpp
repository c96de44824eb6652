#include "parallel/cores.h"

#include <cstdio>

#include "common/span.h"

namespace widemargin {
namespace {

// The integers that a file begins with.
std::vector<Index> integers_in(const std::string& path) {
  std::vector<Index> found;
  if (std::FILE* const file = std::fopen(path.c_str(), "r")) {
    for (long long value; std::fscanf(file, "%lld", &value) == 1;) found.push_back(value);
    std::fclose(file);
  }
  return found;
}

}  // namespace

int cgroup_cores(const std::string& folder) {
  // The quota and its period are in one file with cgroup v2, and in two with v1. No quota reads "max", or -1.
  std::vector<Index> numbers;
  for (const char* name : {"/cpu.max", "/cpu/cpu.cfs_quota_us", "/cpu/cpu.cfs_period_us"}) {
    for (const Index number : integers_in(folder + name)) numbers.push_back(number);
  }
  constexpr Index kAny = std::numeric_limits<int>::max();
  const bool has_quota = numbers.size() >= 2 && numbers[0] > 0 && numbers[1] > 0;
  return has_quota ? std::min(ceil_div(numbers[0], numbers[1]), kAny) : kAny;
}

}  // namespace widemargin
