#pragma once

#include <atomic>
#include <exception>
#include <thread>

#include "common/callback.h"
#include "common/span.h"
#include "parallel/route.h"

namespace widemargin {

// Unwinds a computation that its caller stopped. The caller already knows why.
struct Interrupted : std::exception {
  const char* what() const noexcept override { return "interrupted"; }
};

// The caller's hold on a running computation: a periodic callback that may stop it, a deadline, and perhaps a record of
// its route.
class Monitor {
 public:
  // Is given the latest violation and the number of problems finished. Returns false to stop.
  using Poll = bool (*)(void* context, double violation, Index finished);

  // `poll` is only ever called on the constructing thread.
  explicit Monitor(Poll poll = nullptr, void* context = nullptr, double seconds_allowed = kInfinity,
                   Route* route = nullptr)
      : poll_(poll), context_(context), seconds_allowed_(seconds_allowed), route_(route) {}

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

  // Null unless the route is being recorded.
  Route* route() const { return route_; }
  bool times_tasks() const { return route_ && route_->times_tasks; }
  // Records that a method was used. docs/route.md lists the names.
  void note(const char* method, Index times = 1) const {
    if (route_ && times > 0) route_->count(method, times);
  }

  double seconds_used() const { return clock_seconds() - start_; }
  double seconds_left() const { return seconds_allowed_ == kInfinity ? kInfinity : seconds_allowed_ - seconds_used(); }

 private:
  // Shorter answers Ctrl-C sooner; longer takes the interpreter's lock less often.
  static constexpr double kPollSeconds = 0.05;

  const Poll poll_;
  void* const context_;
  const double seconds_allowed_;
  Route* const route_;
  const double start_ = clock_seconds();
  const std::thread::id owner_ = std::this_thread::get_id();
  double next_poll_ = kPollSeconds;
  std::atomic<bool> stopped_{false};
  std::atomic<double> violation_{kInfinity};
  std::atomic<Index> finished_{0};
};

// Adds its own lifetime to a phase of the route.
class PhaseTimer {
 public:
  PhaseTimer(const Monitor& monitor, const char* phase)
      : route_(monitor.route()), phase_(phase), start_(route_ ? clock_seconds() : 0) {}
  PhaseTimer(const PhaseTimer&) = delete;
  ~PhaseTimer() {
    if (route_) route_->add_seconds(phase_, clock_seconds() - start_);
  }

 private:
  Route* const route_;
  const char* const phase_;
  const double start_;
};

}  // namespace widemargin
