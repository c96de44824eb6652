// Messages as bytes. Both ends run the same build of the library, so items are copied as they lie in memory.
// A type that holds pointers lists its parts in a member `template <class Archive> void archive(Archive& items)`.
#pragma once

#include <cstring>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace widemargin::remote {

using Messages = std::vector<std::string>;

// A digest of the core's sources. Two processes can exchange messages only if theirs are the same.
const char* build_digest();

class Writer {
 public:
  template <class... Items>
  void operator()(const Items&... items) {
    (write(items), ...);
  }

  std::string message;

 private:
  template <class T>
  void write(const T& item) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      message.append(reinterpret_cast<const char*>(&item), sizeof(T));
    } else {
      const_cast<T&>(item).archive(*this);  // the one list of parts serves the reader too
    }
  }

  template <class T>
  void write(const std::vector<T>& items) {
    static_assert(std::is_trivially_copyable_v<T>);
    write(items.size());
    if (!items.empty()) message.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T));
  }
};

// The message must outlive it. Throws std::runtime_error if that is too short.
class Reader {
 public:
  explicit Reader(const std::string& message) : next_(message.data()), left_(message.size()) {}

  template <class... Items>
  void operator()(Items&... items) {
    (read(items), ...);
  }

 private:
  template <class T>
  void read(T& item) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      require(1, sizeof(T));
      take(&item, sizeof(T));
    } else {
      item.archive(*this);
    }
  }

  template <class T>
  void read(std::vector<T>& items) {
    std::size_t count;
    read(count);
    require(count, sizeof(T));
    items.resize(count);
    if (count > 0) take(items.data(), count * sizeof(T));
  }

  void require(std::size_t count, std::size_t item_bytes) const {
    if (count > left_ / item_bytes)
      throw std::runtime_error("A message between the client and a worker was cut short.");
  }

  void take(void* place, std::size_t bytes) {
    std::memcpy(place, next_, bytes);
    next_ += bytes;
    left_ -= bytes;
  }

  const char* next_;
  std::size_t left_;
};

template <class... Items>
std::string message_of(const Items&... items) {
  Writer writer;
  writer(items...);
  return std::move(writer.message);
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

}  // namespace widemargin::remote
