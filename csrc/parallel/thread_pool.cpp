#include "parallel/thread_pool.h"

#include <chrono>
#include <system_error>
#include <utility>

namespace widemargin {
namespace {

// A waiting thread stays awake this long. It spans the serial step between two loops of the solver, where waking a
// sleeper would cost a good part of the loop; yielding keeps the core free for anything else that can run.
constexpr std::chrono::microseconds kSpin{3000};
// A loop's own thread then sleeps this long between checks of the monitor. The last helper wakes it, since a timer on
// Windows can be 15 ms late.
constexpr std::chrono::milliseconds kNap{5};
constexpr int kLooksPerYield = 64;

template <class Ready>
bool spin_until(Ready ready) {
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
void wake(const std::atomic<int>& sleepers, std::mutex& mutex, std::condition_variable& condition) {
  if (sleepers == 0) return;
  const std::lock_guard<std::mutex> lock(mutex);
  condition.notify_all();
}

}  // namespace

// It lives on the stack of the thread that runs it, which does not return while there are helpers.
struct ThreadPool::Loop {
  bool is_within(const Loop* ancestor) const { return parent == ancestor || (parent && parent->is_within(ancestor)); }

  const void* task;
  Call call;
  Index count;
  int threads;
  const Loop* parent;  // the loop whose task runs this one, or null
  alignas(64) std::atomic<Index> next{0};
  alignas(64) std::atomic<int> helpers{0};
  std::atomic<bool> has_failed{false};
};

// Which loop a thread is working on.
struct ThreadPool::Frame {
  const ThreadPool* pool;
  const Loop* loop;
  int thread;
};

thread_local const ThreadPool::Frame* ThreadPool::frame_ = nullptr;

void ThreadPool::SpinLock::lock() {
  for (int look = 1; is_held_.load(std::memory_order_relaxed) || is_held_.exchange(true); ++look) {
    if (look % kLooksPerYield == 0) std::this_thread::yield();
  }
}

ThreadPool::~ThreadPool() {
  is_closing_ = true;
  wake(idle_sleepers_, mutex_, idle_);
  for (std::thread& thread : threads_) thread.join();
}

int ThreadPool::this_thread() const { return frame_ && frame_->pool == this ? frame_->thread : 0; }

void ThreadPool::share(Index count, double cycles, int threads, const void* task, Call call) {
  Loop loop{task, call, count, threads, frame_ && frame_->pool == this ? frame_->loop : nullptr};
  if (started_ < size_) start_threads(cycles);
  if (monitor_.times_tasks()) {
    time_in_turn(loop);
    return;
  }
  const int thread = this_thread();
  open(loop);
  take_tasks(loop, thread);
  close(loop, thread);
  if (loop.has_failed) std::rethrow_exception(error_);
}

void ThreadPool::time_in_turn(const Loop& loop) {
  Route& route = *monitor_.route();
  route.add_event(TaskEvent::Kind::loop_begins, std::min(loop.threads, started_.load()));
  for (Index t = 0; t < loop.count; ++t) {
    route.add_event(TaskEvent::Kind::task_begins);
    monitor_.check();
    loop.call(loop.task, t, 0);
  }
  route.add_event(TaskEvent::Kind::loop_ends);
}

// There is one thread for each kCyclesToStart of the work so far, so a short call does not pay for many.
void ThreadPool::start_threads(double cycles) {
  const std::lock_guard<std::mutex> lock(mutex_);
  shared_cycles_ += cycles;
  const int wanted = std::min<double>(size_, 1 + shared_cycles_ / kCyclesToStart);
  try {
    for (; started_ < wanted; ++started_) {
      if (!monitor_.times_tasks()) threads_.emplace_back(&ThreadPool::serve, this, started_.load());
    }
  } catch (const std::system_error&) {
    // The system has no more threads to give. Those that did start compute the same result.
    started_ = size_;
  }
}

void ThreadPool::open(Loop& loop) {
  {
    const std::lock_guard<SpinLock> lock(loops_lock_);
    loops_.push_back(&loop);
  }
  ++openings_;
  wake(idle_sleepers_, mutex_, idle_);
  wake(waiting_sleepers_, mutex_, waiting_);
}

// Waits for the helpers. Meanwhile the thread helps only within this loop, since any other task might outlast it.
void ThreadPool::close(Loop& loop, int thread) {
  {
    const std::lock_guard<SpinLock> lock(loops_lock_);
    loops_.erase(std::find(loops_.begin(), loops_.end(), &loop));
  }
  while (loop.helpers > 0) {
    const Index seen = openings_;
    const auto has_news = [&] { return loop.helpers == 0 || openings_ != seen; };
    const auto check_monitor = [&] {
      try {
        monitor_.check();
      } catch (...) {
        fail(loop);
      }
    };
    check_monitor();
    if (help(&loop, thread) || spin_until(has_news)) continue;
    while (!has_news()) {
      check_monitor();
      std::unique_lock<std::mutex> lock(mutex_);
      ++waiting_sleepers_;
      waiting_.wait_for(lock, kNap, has_news);
      --waiting_sleepers_;
    }
  }
}

// Joins the oldest loop within `ancestor`, or any if that is null, and takes its tasks. Returns false if there is none.
bool ThreadPool::help(const Loop* ancestor, int thread) {
  Loop* joined = nullptr;
  {
    const std::lock_guard<SpinLock> lock(loops_lock_);
    const auto found = std::find_if(loops_.begin(), loops_.end(), [&](const Loop* loop) {
      return loop->next < loop->count && loop->helpers + 1 < loop->threads && loop->is_within(ancestor);
    });
    if (found == loops_.end()) return false;
    joined = *found;
    ++joined->helpers;
  }
  take_tasks(*joined, thread);
  if (--joined->helpers == 0) wake(waiting_sleepers_, mutex_, waiting_);
  return true;
}

void ThreadPool::take_tasks(Loop& loop, int thread) {
  const Frame frame{this, &loop, thread};
  const Frame* const outer = std::exchange(frame_, &frame);
  try {
    for (Index t = loop.next++; t < loop.count; t = loop.next++) {
      monitor_.check();
      loop.call(loop.task, t, thread);
    }
  } catch (...) {
    fail(loop);
  }
  frame_ = outer;
}

// The error is kept before the monitor stops, so the Interrupted of the other tasks cannot take its place.
void ThreadPool::fail(Loop& loop) {
  const std::lock_guard<std::mutex> lock(mutex_);
  if (!error_) error_ = std::current_exception();
  loop.has_failed = true;
  loop.next = loop.count;
  monitor_.stop();
}

void ThreadPool::serve(int thread) {
  while (!is_closing_) {
    const Index seen = openings_;
    const auto has_news = [&] { return is_closing_ || openings_ != seen; };
    if (help(nullptr, thread) || spin_until(has_news)) continue;
    std::unique_lock<std::mutex> lock(mutex_);
    ++idle_sleepers_;
    idle_.wait(lock, has_news);
    --idle_sleepers_;
  }
}

}  // namespace widemargin
