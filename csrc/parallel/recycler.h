#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace widemargin {

// Objects that tasks borrow and give back, since touching new memory can cost more than a small task does. There are
// never more of them than were in use at once. Safe to share among threads.
template <class T>
class Recycler {
  struct GiveBack {
    void operator()(T* object) const {
      const std::lock_guard<std::mutex> lock(owner->mutex_);
      owner->idle_.emplace_back(object);
    }

    Recycler* owner = nullptr;
  };

 public:
  using Loan = std::unique_ptr<T, GiveBack>;

  // An idle object, or else a new one that is made from the arguments.
  template <class... Arguments>
  Loan borrow(Arguments&... arguments) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (idle_.empty()) {
      idle_.reserve(++count_);  // so that giving back cannot throw
      idle_.push_back(std::make_unique<T>(arguments...));
    }
    Loan loan(idle_.back().release(), {this});
    idle_.pop_back();
    return loan;
  }

  template <class Visit>
  void for_each_idle(Visit visit) {
    const std::lock_guard<std::mutex> lock(mutex_);
    for (const std::unique_ptr<T>& object : idle_) visit(*object);
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<T>> idle_;
  std::size_t count_ = 0;
};

}  // namespace widemargin
