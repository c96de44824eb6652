// A buffer that has been moved from is empty, and can be used again.
#include "common/buffer.h"

#include "check.h"

int main() {
  using widemargin::Buffer;
  Buffer<int> first(100);
  first[99] = 7;
  const int* const data = first.data();

  Buffer<int> second(std::move(first));
  CHECK(first.data() == nullptr && first.capacity() == 0);
  CHECK(second.data() == data && second.capacity() == 100);

  Buffer<int> third(5);
  third = std::move(second);
  CHECK(second.data() == nullptr && second.capacity() == 0);
  CHECK(third.data() == data && third.capacity() == 100);

  CHECK(first.zeros(100) != data);
  CHECK(second.zeros(100) != data);
  CHECK(third[99] == 7);
  return has_failed;
}
