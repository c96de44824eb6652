#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "common/span.h"
#include "parallel/monitor.h"

namespace widemargin {

// Fork-join parallelism for one call into the library. Loops nest: a task may run loops of its own on the same pool,
// and this is the only place where threads are divided among them. An idle thread joins the oldest loop that has tasks
// left, so whole problems run side by side while there are enough, and spare threads help within them.
//
// Threads start as the work comes to repay them, and end with the pool, so a fork finds none of them.
class ThreadPool {
 public:
  static constexpr Index kAnyNumber = std::numeric_limits<Index>::max();

  ThreadPool(int size, Monitor& monitor) : size_(std::max(size, 1)), monitor_(monitor), scratch_(size_) {}
  ~ThreadPool();

  int size() const { return size_; }
  Monitor& monitor() const { return monitor_; }

  // Calls task(t, thread) for every t in [0, count), where thread < size() names the thread. Tasks begin in order, on
  // whichever thread is free, so no result may depend on `thread`. `cycles` is a rough cost of the whole loop, and at
  // most `at_once` of its tasks run at a time; with 1, all run on the calling thread.
  // An exception from a task stops the monitor, and so every other task. The first one is rethrown here.
  template <class Task>
  void run(Index count, double cycles, const Task& task, Index at_once = kAnyNumber) {
    const int threads = std::min({count, at_once, Index{size_}});
    if (threads > 1 && cycles >= (started_ > 1 ? kCyclesToShare : kCyclesToStart)) {
      const Call call = [](const void* f, Index t, int thread) { (*static_cast<const Task*>(f))(t, thread); };
      return share(count, cycles, threads, &task, call);
    }
    const int thread = size_ > 1 ? this_thread() : 0;
    for (Index t = 0; t < count; ++t) {
      if (cycles >= kCyclesToStart) monitor_.check();
      task(t, thread);
    }
  }

  // Calls task(first, last, thread) on consecutive ranges of at most `step` items that cover [0, count).
  template <class Task>
  void run_ranges(Index count, Index step, double cycles, const Task& task) {
    run(ceil_div(count, step), cycles,
        [&](Index t, int thread) { task(t * step, std::min(count, (t + 1) * step), thread); });
  }

  // The thread's own T, which keeps its memory from task to task. A task that holds it must not run a loop that uses
  // it.
  template <class T>
  T& scratch(int thread) {
    static char tag;  // its address names the type
    for (const Scratch& each : scratch_[thread]) {
      if (each.tag == &tag) return *static_cast<T*>(each.object.get());
    }
    scratch_[thread].push_back({&tag, std::make_shared<T>()});
    return *static_cast<T*>(scratch_[thread].back().object.get());
  }

 private:
  using Call = void (*)(const void* task, Index t, int thread);
  struct Loop;
  struct Frame;
  struct Scratch {
    const void* tag;
    std::shared_ptr<void> object;
  };
  // A lock that is held for a few dozen instructions, where a thread that slept would lose far more.
  class SpinLock {
   public:
    void lock();
    void unlock() { is_held_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool> is_held_{false};
  };

  // Work that is cheaper than these costs less than starting a thread, or than handing it to a running one.
  static constexpr double kCyclesToStart = 5e5;
  static constexpr double kCyclesToShare = 2e4;

  int this_thread() const;
  void share(Index count, double cycles, int threads, const void* task, Call call);
  void time_in_turn(const Loop& loop);
  void start_threads(double cycles);
  void open(Loop& loop);
  void close(Loop& loop, int thread);
  bool help(const Loop* ancestor, int thread);
  void take_tasks(Loop& loop, int thread);
  void fail(Loop& loop);
  void serve(int thread);

  static thread_local const Frame* frame_;

  const int size_;
  Monitor& monitor_;
  std::vector<std::vector<Scratch>> scratch_;

  alignas(64) SpinLock loops_lock_;
  std::vector<Loop*> loops_;                    // those that may have tasks left, oldest first
  alignas(64) std::atomic<Index> openings_{0};  // counts the loops so far, and waiting threads watch it
  std::atomic<int> started_{1};                 // the calling thread is one
  std::atomic<bool> is_closing_{false};
  std::atomic<int> idle_sleepers_{0}, waiting_sleepers_{0};

  alignas(64) std::mutex mutex_;
  std::condition_variable idle_, waiting_;  // for threads without a task, and for those that wait for a loop to end
  std::vector<std::thread> threads_;
  double shared_cycles_ = 0;
  std::exception_ptr error_;
};

}  // namespace widemargin
