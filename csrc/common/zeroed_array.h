#pragma once

#include <cstdlib>
#include <memory>
#include <new>

#include "common/span.h"

namespace widemargin {

// Numbers that begin as zeros. Pages cost nothing until they are written, and the array can shrink without a copy.
class ZeroedArray {
 public:
  ZeroedArray() = default;
  explicit ZeroedArray(Index size) : items_(static_cast<double*>(std::calloc(size + 1, sizeof(double)))), size_(size) {
    if (!items_) throw std::bad_alloc();
  }

  void shrink(Index size) {
    double* const items = items_.release();
    double* const moved = static_cast<double*>(std::realloc(items, (size + 1) * sizeof(double)));
    items_.reset(moved ? moved : items);
    size_ = size;
  }

  Index size() const { return size_; }
  double* data() const { return items_.get(); }
  double& operator[](Index i) const { return items_[i]; }
  operator Span<double>() const { return {data(), size_}; }

 private:
  struct Free {
    void operator()(double* items) const { std::free(items); }
  };

  std::unique_ptr<double[], Free> items_;
  Index size_ = 0;
};

}  // namespace widemargin
