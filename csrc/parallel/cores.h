#pragma once

#include <string>

namespace widemargin {

// The cores that a cgroup's quota of CPU time amounts to, rounded up. The largest int if there is no quota.
int cgroup_cores(const std::string& folder = "/sys/fs/cgroup");

}  // namespace widemargin
