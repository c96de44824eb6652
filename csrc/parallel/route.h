// The route that computations took: which methods they used, and where their time went.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "common/index.h"

namespace widemargin {

// Seconds since a fixed moment.
inline double clock_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// A moment in a parallel loop. A task lasts until the next one of its loop begins, or the loop ends.
struct TaskEvent {
  enum class Kind { loop_begins, task_begins, loop_ends };

  Kind kind;
  double seconds;
  int threads;  // when a loop begins: how many may work on it
};

// Safe to share among threads.
class Route {
 public:
  // With `times_tasks`, a pool runs each loop's tasks in turn on the calling thread, and records them.
  explicit Route(bool times_tasks) : times_tasks(times_tasks) {}

  void count(const char* method, Index times) {
    const std::lock_guard<std::mutex> lock(mutex_);
    counts_[method] += times;
  }

  void add_seconds(const char* phase, double seconds) {
    const std::lock_guard<std::mutex> lock(mutex_);
    seconds_[phase] += seconds;
  }

  void add_event(TaskEvent::Kind kind, int threads = 0) {
    const std::lock_guard<std::mutex> lock(mutex_);
    events_.push_back({kind, clock_seconds(), threads});
  }

  std::map<std::string, Index> counts() const { return copy_of(counts_); }
  std::map<std::string, double> seconds() const { return copy_of(seconds_); }
  std::vector<TaskEvent> events() const { return copy_of(events_); }

  const bool times_tasks;

 private:
  template <class T>
  T copy_of(const T& member) const {
    const std::lock_guard<std::mutex> lock(mutex_);
    return member;
  }

  mutable std::mutex mutex_;
  std::map<std::string, Index> counts_;
  std::map<std::string, double> seconds_;
  std::vector<TaskEvent> events_;
};

}  // namespace widemargin
