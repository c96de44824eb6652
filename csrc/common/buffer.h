#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>

#include "common/index.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace widemargin {

// Uninitialised storage, aligned for any vector. Pages cost nothing until they are touched.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) { reserve(size); }
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }

  // Leaves `other` empty.
  Buffer& operator=(Buffer&& other) noexcept {
    storage_ = std::move(other.storage_);
    data_ = std::exchange(other.data_, nullptr);
    capacity_ = std::exchange(other.capacity_, 0);
    return *this;
  }

  // Room for `size` items. Growing discards the contents.
  T* reserve(Index size) {
    if (size > capacity_) {
      release();
      const std::size_t bytes = static_cast<std::size_t>(size) * sizeof(T);
      const std::size_t alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
      std::size_t room = bytes + alignment;
      storage_.reset(new char[room]);
      void* start = storage_.get();
      data_ = static_cast<T*>(std::align(alignment, bytes, start, room));
      capacity_ = size;
#ifdef MADV_HUGEPAGE
      // First touch of small pages is several times slower than the loops that fill them.
      if (alignment == kHugePage) madvise(data_, bytes, MADV_HUGEPAGE);
#endif
    }
    return data_;
  }

  // As `reserve`, for a size that is only a ceiling: it is halved until the system grants it. Returns that size.
  Index reserve_up_to(Index size) {
    for (;; size /= 2) {
      try {
        reserve(size);
        return size;
      } catch (const std::bad_alloc&) {
      }
    }
  }

  T* zeros(Index size) {
    std::fill_n(reserve(size), size, T{});
    return data_;
  }

  void release() {
#ifdef __linux__
    // The allocator may keep a freed block's pages for this thread alone, while another thread takes new ones.
    const std::size_t huge_pages = static_cast<std::size_t>(capacity_) * sizeof(T) / kHugePage;
    if (huge_pages > 0) madvise(data_, huge_pages * kHugePage, MADV_DONTNEED);
#endif
    storage_.reset();
    data_ = nullptr;
    capacity_ = 0;
  }

  Index capacity() const { return capacity_; }
  T* data() const { return data_; }
  T& operator[](Index i) const { return data_[i]; }

 private:
  static constexpr std::size_t kCacheLine = 64;
  static constexpr std::size_t kHugePage = std::size_t{2} << 20;

  std::unique_ptr<char[]> storage_;
  T* data_ = nullptr;
  Index capacity_ = 0;
};

}  // namespace widemargin
