// The pool's loops: how they nest, how many tasks run at once, and what an error does. A deadlock ends in a timeout.
#include "parallel/thread_pool.h"

#include <stdexcept>
#include <string>

#include "check.h"

namespace widemargin {
namespace {

constexpr double kCostly = 1e12;  // cycles that start every thread

template <class Ready>
void wait_until(Ready ready) {
  while (!ready()) std::this_thread::yield();
}

void pause(int milliseconds) { std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds)); }

void nested_loops_run_each_task_once(int threads) {
  constexpr Index kSide = 7;
  Monitor monitor;
  ThreadPool pool(threads, monitor);
  std::vector<std::atomic<int>> is_busy(threads);
  for (int repeat = 0; repeat < 30; ++repeat) {
    std::vector<int> visits(kSide * kSide * kSide);
    pool.run(kSide, kCostly, [&](Index i, int) {
      // A cheap loop runs in turn, and the loops within it are still shared.
      pool.run(kSide, i % 2 ? kCostly : 0, [&](Index j, int) {
        int* const own = &visits[(i * kSide + j) * kSide];
        pool.run(kSide, kCostly, [&](Index k, int thread) {
          CHECK(is_busy.at(thread).exchange(1) == 0);  // no two threads have one number
          ++own[k];
          is_busy[thread] = 0;
        });
        CHECK(std::count(own, own + kSide, 1) == kSide);
      });
    });
    CHECK(std::count(visits.begin(), visits.end(), 1) == length(visits));
  }
}

// No inner task ends until all have begun, which takes the threads that the outer loop has no use for.
void spare_threads_join_inner_loops() {
  Monitor monitor;
  ThreadPool pool(6, monitor);
  std::atomic<int> begun{0};
  pool.run(2, kCostly, [&](Index, int) {
    pool.run(3, kCostly, [&](Index, int) {
      ++begun;
      wait_until([&] { return begun == 6; });
    });
  });
}

void at_once_is_reached_and_not_passed(int at_once) {
  Monitor monitor;
  ThreadPool pool(8, monitor);
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<int> begun{0}, running{0};
  const auto task = [&](Index, int) {
    CHECK(++running <= at_once);
    CHECK(at_once > 1 || std::this_thread::get_id() == caller);
    ++begun;
    wait_until([&] { return begun >= at_once; });
    pool.run(4, kCostly, [](Index, int) { pause(1); });
    --running;
  };
  pool.run(20, kCostly, task, at_once);
  CHECK(begun == 20);
}

// A task may hold what another task of its own loop needs, so it must not run one of those while it waits.
void a_waiting_thread_helps_only_descendants() {
  static thread_local Index outer_task = -1;
  Monitor monitor;
  ThreadPool pool(8, monitor);
  const auto task = [&](Index i, int) {
    CHECK(outer_task == -1);
    outer_task = i;
    pool.run(3, kCostly, [&](Index j, int) {
      CHECK(outer_task == -1 || outer_task == i);
      pool.run(1 + 4 * j, kCostly, [&](Index k, int) {
        CHECK(outer_task == -1 || outer_task == i);
        pause(k % 3);
      });
    });
    outer_task = -1;
  };
  pool.run(40, kCostly, task, 3);
}

// The caller's task ends first, and the other one's inner loop cannot end without a second thread.
void a_waiting_thread_does_help_descendants() {
  Monitor monitor;
  ThreadPool pool(2, monitor);
  std::atomic<int> outer{0}, inner{0};
  pool.run(2, kCostly, [&](Index, int thread) {
    ++outer;
    wait_until([&] { return outer == 2; });
    if (thread == 0) return;
    pause(20);  // so that the caller is asleep
    pool.run(2, kCostly, [&](Index, int) {
      ++inner;
      wait_until([&] { return inner == 2; });
    });
  });
}

// The other tasks would never end by themselves.
void an_error_stops_every_loop_and_reaches_the_caller(int failing) {
  Monitor monitor;
  ThreadPool pool(4, monitor);
  std::atomic<int> begun{0}, outer{0};
  std::string message;
  try {
    const auto task = [&](Index i, int) {
      ++outer;
      pool.run(2, kCostly, [&](Index j, int) {
        ++begun;
        wait_until([&] { return begun >= 4; });
        if (2 * i + j == failing) throw std::domain_error("the first error");
        for (;;) {
          monitor.check();
          std::this_thread::yield();
        }
      });
    };
    pool.run(100, kCostly, task, 2);
  } catch (const std::domain_error& error) {
    message = error.what();
  }
  CHECK(message == "the first error");
  CHECK(outer == 2 && begun == 4);
}

// Only the caller's thread may poll, so it must do so while it waits for a helper.
void a_waiting_caller_can_be_interrupted() {
  Monitor monitor([](void*, double, Index) { return false; });
  ThreadPool pool(2, monitor);
  std::atomic<int> begun{0};
  bool is_interrupted = false;
  try {
    pool.run(2, kCostly, [&](Index, int thread) {
      ++begun;
      while (thread != 0 || begun < 2) {
        monitor.check();
        std::this_thread::yield();
      }
    });
  } catch (const Interrupted&) {
    is_interrupted = true;
  }
  CHECK(is_interrupted);
}

}  // namespace
}  // namespace widemargin

int main() {
  using namespace widemargin;
  for (const int threads : {1, 2, 5, 32}) nested_loops_run_each_task_once(threads);
  spare_threads_join_inner_loops();
  for (const int at_once : {1, 2, 5}) at_once_is_reached_and_not_passed(at_once);
  a_waiting_thread_helps_only_descendants();
  a_waiting_thread_does_help_descendants();
  for (const int failing : {0, 1, 2, 3}) an_error_stops_every_loop_and_reaches_the_caller(failing);
  a_waiting_caller_can_be_interrupted();
  return has_failed;
}
