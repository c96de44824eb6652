// Messages as bytes. Both ends run the same version of the library, so items are copied as they lie in memory.
// A type that holds pointers lists its parts in a member `template <class Archive> void archive(Archive& items)`.
#pragma once

#include <cstring>
#include <deque>
#include <string>
#include <type_traits>
#include <vector>

namespace widemargin::cluster {

// A request is one message for all the shards, and perhaps one more for each. A reply has one from each.
using Messages = std::vector<std::string>;

template <bool kReads>
class Archive {
 public:
  Archive() = default;
  explicit Archive(const std::string& message) : next_(message.data()) {}

  template <class... Items>
  void operator()(Items&... items) {
    (visit(items), ...);
  }

  std::string written;

 private:
  template <class T>
  void visit(T& item) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      copy(&item, sizeof(T));
    } else {
      item.archive(*this);
    }
  }

  template <class T>
  void visit(std::vector<T>& items) {
    static_assert(std::is_trivially_copyable_v<T>);
    std::size_t size = items.size();
    visit(size);
    items.resize(size);
    if (size > 0) copy(items.data(), size * sizeof(T));
  }

  template <class T>
  void visit(std::deque<T>& items) {
    std::vector<T> listed(items.begin(), items.end());
    visit(listed);
    if (kReads) items.assign(listed.begin(), listed.end());
  }

  void copy(void* place, std::size_t bytes) {
    if constexpr (kReads) {
      std::memcpy(place, next_, bytes);
      next_ += bytes;
    } else {
      written.append(static_cast<const char*>(place), bytes);
    }
  }

  const char* next_ = nullptr;
};

using Reader = Archive<true>;

template <class... Items>
std::string message_of(Items&&... items) {
  Archive<false> writer;
  writer(items...);
  return std::move(writer.written);
}

template <class T>
T read(Reader& reader) {
  T item{};
  reader(item);
  return item;
}

template <class T>
T read(const std::string& message) {
  Reader reader(message);
  return read<T>(reader);
}

}  // namespace widemargin::cluster
