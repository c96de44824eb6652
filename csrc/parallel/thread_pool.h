#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "common/span.h"
#include "parallel/monitor.h"

namespace widemargin {

// Threads that share loops with the calling thread. They start when the first large loop needs them and end with the
// pool, which lasts for one call into the library, so a fork finds none of them.
class ThreadPool {
 public:
  ThreadPool(int size, Monitor& monitor) : size_(std::max(size, 1)), monitor_(monitor) {}
  ~ThreadPool();

  int size() const { return size_; }
  Monitor& monitor() const { return monitor_; }

  // Calls task(t, thread) for every t in [0, count), where thread < size() names the thread. Tasks go to whichever
  // thread is free, so no result may depend on `thread`. `cycles` is a rough cost of the whole loop.
  // The first exception from any task is rethrown here, after the running ones have ended.
  template <class Task>
  void run(Index count, double cycles, const Task& task) {
    if (size_ == 1 || count < 2 || cycles < (workers_.empty() ? kCyclesToStart : kCyclesToShare)) {
      for (Index t = 0; t < count; ++t) {
        if (cycles >= kCyclesToStart) monitor_.check();
        task(t, 0);
      }
      return;
    }
    share(count, &task, [](const void* f, Index t, int thread) { (*static_cast<const Task*>(f))(t, thread); });
  }

  // Calls task(first, last, thread) on consecutive ranges of at most `step` items that cover [0, count).
  template <class Task>
  void run_ranges(Index count, Index step, double cycles, const Task& task) {
    run(ceil_div(count, step), cycles,
        [&](Index t, int thread) { task(t * step, std::min(count, (t + 1) * step), thread); });
  }

 private:
  using Call = void (*)(const void* task, Index t, int thread);
  // Loops cheaper than these cost less than starting the threads, or than handing work to running ones.
  static constexpr double kCyclesToStart = 5e5;
  static constexpr double kCyclesToShare = 2e4;

  void share(Index count, const void* task, Call call);
  void start_workers();
  void serve(int thread);
  void take_tasks(int thread);
  void fail(std::exception_ptr error);

  const int size_;
  Monitor& monitor_;
  std::vector<std::thread> workers_;

  const void* task_ = nullptr;
  Call call_ = nullptr;
  Index count_ = 0;
  alignas(64) std::atomic<Index> unclaimed_{0};
  alignas(64) std::atomic<Index> unfinished_{0};
  std::atomic<bool> failed_{false};
  std::atomic<bool> closing_{false};
  std::atomic<int> sleepers_{0};
  std::exception_ptr error_;
  std::mutex mutex_;
  std::condition_variable wake_;
};

}  // namespace widemargin
