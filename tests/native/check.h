// A test prints each failed check, and exits with 1 if there was one.
#pragma once

#include <atomic>
#include <cstdio>

inline std::atomic<bool> has_failed{false};

inline void check(bool holds, int line) {
  if (holds) return;
  std::printf("line %d failed\n", line);
  has_failed = true;
}
#define CHECK(...) check((__VA_ARGS__), __LINE__)
