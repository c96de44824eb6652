#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "kernel/evaluator.h"
#include "parallel/thread_pool.h"

namespace widemargin {

// What the pairs of a one-vs-one fit have in common: each class packed once, and the kernel values between a row and
// its own class, which every pair with that class would otherwise compute again. A stored value has the bits of a
// computed one, so which pair comes first changes nothing. Safe to share among threads.
class ClassStore {
 public:
  // class_of[row] is in [0, class count), or negative for a row that no problem uses.
  ClassStore(Indices class_of, double bytes);

  // The classes that `rows` consists of, or nothing unless it is a run of whole classes, each in ascending order.
  std::vector<Index> classes_in(Indices rows) const;
  // The error factors of those classes' rows.
  std::vector<double> errors(Indices classes, Evaluator<float>& evaluator);
  // out[r] = the kernel values between rows[r] and those classes' rows. Returns how many were found stored.
  // That depends on the timing of threads, so callers count them as computed.
  Index fill(Indices rows, Indices classes, Evaluator<float>& evaluator, float* const* out, ThreadPool& pool);
  // Likewise for all of those classes' own rows, with each value between two classes computed once.
  Index fill_square(Indices classes, Evaluator<float>& evaluator, float* const* out, ThreadPool& pool);

 private:
  struct Class {
    std::vector<Index> rows;
    Columns<float> columns;
    bool packed = false;
    std::mutex packing;
  };

  const Columns<float>& columns_of(Index c, Evaluator<float>& evaluator);
  void keep(Index row, Span<float> line);

  const Indices class_of_;
  std::vector<Class> classes_;
  std::vector<std::atomic<const float*>> lines_;
  Buffer<float> arena_;
  Index capacity_ = 0;
  std::atomic<Index> used_{0};
};

}  // namespace widemargin
