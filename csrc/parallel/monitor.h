#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

#include "common/callback.h"
#include "common/span.h"

namespace widemargin {

// Unwinds a computation that its caller stopped. The caller already knows why.
struct Interrupted : std::exception {
  const char* what() const noexcept override { return "interrupted"; }
};

// The caller's hold on a running computation: a periodic callback that may stop it, and a deadline.
class Monitor {
 public:
  // Is given the latest violation and the number of problems finished. Returns false to stop.
  using Poll = bool (*)(void* context, double violation, Index finished);

  // `poll` is only ever called on the constructing thread.
  explicit Monitor(Poll poll = nullptr, void* context = nullptr, double seconds_allowed = kInfinity)
      : poll_(poll), context_(context), seconds_allowed_(seconds_allowed) {}

  // Throws Interrupted once the computation has been stopped. Any thread may call it, and should every few ms.
  void check() {
    if (poll_ && std::this_thread::get_id() == owner_ && !stopped_ && seconds_used() >= next_poll_) {
      if (!call_back(poll_, context_, violation_.load(), finished_.load())) stop();
      next_poll_ = seconds_used() + kPollSeconds;
    }
    if (stopped_) throw Interrupted();
  }

  void stop() { stopped_ = true; }
  void report(double violation) { violation_.store(violation, std::memory_order_relaxed); }
  void finish_one() { ++finished_; }

  double seconds_used() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  double seconds_left() const { return seconds_allowed_ == kInfinity ? kInfinity : seconds_allowed_ - seconds_used(); }

 private:
  using Clock = std::chrono::steady_clock;
  // Shorter answers Ctrl-C sooner; longer takes the interpreter's lock less often.
  static constexpr double kPollSeconds = 0.05;

  const Poll poll_;
  void* const context_;
  const double seconds_allowed_;
  const Clock::time_point start_ = Clock::now();
  const std::thread::id owner_ = std::this_thread::get_id();
  double next_poll_ = kPollSeconds;
  std::atomic<bool> stopped_{false};
  std::atomic<double> violation_{kInfinity};
  std::atomic<Index> finished_{0};
};

}  // namespace widemargin
