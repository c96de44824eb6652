#include "parallel/thread_pool.h"

#include <chrono>
#include <system_error>

namespace widemargin {
namespace {

// A waiting thread stays awake this long. It spans the serial step between two loops of the solver, where waking a
// sleeper would cost a good part of the loop; yielding keeps the core free for anything else that can run.
constexpr std::chrono::microseconds kSpin{3000};
// The calling thread then sleeps this long between checks of its monitor. The last task wakes it, since a timer on
// Windows can be 15 ms late.
constexpr std::chrono::milliseconds kNap{5};

template <class Ready>
bool spin_until(Ready ready) {
  constexpr int kLooksPerYield = 64;
  const auto end = std::chrono::steady_clock::now() + kSpin;
  do {
    for (int look = 0; look < kLooksPerYield; ++look) {
      if (ready()) return true;
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < end);
  return false;
}

// Under the lock, so that a thread which is about to sleep cannot miss it.
void wake_if(bool is_due, std::mutex& mutex, std::condition_variable& wake) {
  if (!is_due) return;
  const std::lock_guard<std::mutex> lock(mutex);
  wake.notify_all();
}

}  // namespace

ThreadPool::~ThreadPool() {
  if (workers_.empty()) return;
  {
    const std::lock_guard<std::mutex> lock(mutex_);
    closing_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::start_workers() {
  workers_.reserve(size_ - 1);
  try {
    for (int thread = 1; thread < size_; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error&) {
    // The system has no more threads to give. Those that did start compute the same result.
  }
}

void ThreadPool::share(Index count, const void* task, Call call) {
  if (workers_.empty()) start_workers();
  task_ = task;
  call_ = call;
  count_ = count;
  unfinished_ = count;
  unclaimed_ = count;
  wake_if(sleepers_ > 0, mutex_, wake_);
  take_tasks(0);
  const auto finished = [this] { return unfinished_ == 0; };
  if (!spin_until(finished)) {
    while (!finished()) {
      try {
        monitor_.check();
      } catch (...) {
        fail(std::current_exception());
      }
      std::unique_lock<std::mutex> lock(mutex_);
      ++sleepers_;
      wake_.wait_for(lock, kNap, finished);
      --sleepers_;
    }
  }
  if (failed_.exchange(false)) std::rethrow_exception(error_);
}

void ThreadPool::take_tasks(int thread) {
  Index left = unclaimed_;
  while (left > 0) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    // The claim keeps this loop from ending, so its description is safe to read.
    try {
      monitor_.check();
      if (!failed_) call_(task_, count_ - left, thread);
    } catch (...) {
      fail(std::current_exception());
    }
    wake_if(--unfinished_ == 0 && sleepers_ > 0, mutex_, wake_);
    left = unclaimed_;
  }
}

void ThreadPool::fail(std::exception_ptr error) {
  const std::lock_guard<std::mutex> lock(mutex_);
  if (!failed_.exchange(true)) error_ = std::move(error);
}

void ThreadPool::serve(int thread) {
  const auto wanted = [this] { return unclaimed_ > 0 || closing_; };
  while (!closing_) {
    if (!spin_until(wanted)) {
      std::unique_lock<std::mutex> lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, wanted);
      --sleepers_;
    }
    take_tasks(thread);
  }
}

}  // namespace widemargin
