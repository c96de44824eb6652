#pragma once

#include <vector>

#include "common/buffer.h"
#include "common/span.h"
#include "kernel/caches/gather.h"
#include "parallel/thread_pool.h"

namespace widemargin {

// Kernel rows of one length within a fixed number of bytes. When it is full, the least recently used row goes.
// Memory is touched only as rows are stored. It comes from `arena`, which may serve one cache after another.
template <class Real>
class RowCache {
 public:
  RowCache(Index key_count, double bytes, Buffer<char>& arena)
      : bytes_(bytes), head_(key_count), rows_(key_count), older_(key_count + 1), newer_(key_count + 1), arena_(arena) {
    older_[head_] = newer_[head_] = head_;
  }

  void clear() {
    while (newer_[head_] != head_) vacant_.push_back(remove(newer_[head_]));
  }

  // Forgets every row. Those to come have `row_length` values, and room to be read as padded.
  // `spent_bytes` of the budget have gone elsewhere, though a quarter of it is always kept.
  void reset(Index row_length, double spent_bytes = 0) {
    const double bytes = std::clamp(bytes_ - spent_bytes, bytes_ / 4, bytes_);
    clear();
    stride_ = round_up(row_length, kPad);
    const Index row_bytes = stride_ * sizeof(Real);
    capacity_ = arena_.reserve_up_to(std::min<double>(bytes, head_ * row_bytes)) / row_bytes;
    Real* arena = reinterpret_cast<Real*>(arena_.data());
    vacant_.clear();
    for (Index slot = capacity_ - 1; slot >= 0; --slot) vacant_.push_back(arena + slot * stride_);
  }

  Index capacity() const { return capacity_; }

  // The key's row, or null. Looking is not a use.
  Real* peek(Index key) const { return rows_[key]; }

  // The key's row, now the most recently used, or null.
  Real* use(Index key) {
    Real* row = rows_[key];
    if (row) insert(key, remove(key));
    return row;
  }

  // Room for the row of a key that is absent, as the most recently used. Needs capacity() > 0.
  Real* admit(Index key) {
    if (vacant_.empty()) vacant_.push_back(remove(newer_[head_]));
    insert(key, vacant_.back());
    vacant_.pop_back();
    return rows_[key];
  }

  // Keeps the rows whose keys are wanted, and of those the values at the ascending `positions`.
  // What a slot no longer needs becomes further slots.
  template <class Wanted>
  void narrow(Indices positions, Wanted wanted, ThreadPool& pool) {
    std::vector<Real*> kept;
    for (Index key = newer_[head_], next; key != head_; key = next) {
      next = newer_[key];
      if (wanted(key)) {
        kept.push_back(rows_[key]);
      } else {
        vacant_.push_back(remove(key));
      }
    }
    const Gather pick(positions);
    pool.run_ranges(length(kept), 16, 2.0 * length(kept) * positions.size(), [&](Index first, Index last, int) {
      for (Index r = first; r < last; ++r) pick(kept[r], kept[r]);
    });
    const Index pieces = stride_ / round_up(positions.size(), kPad);
    stride_ = stride_ / kPad / pieces * kPad;
    kept.insert(kept.end(), vacant_.begin(), vacant_.end());
    for (Real* slot : kept) {
      for (Index piece = 1; piece < pieces && capacity_ < head_; ++piece, ++capacity_) {
        vacant_.push_back(slot + piece * stride_);
      }
    }
  }

 private:
  // The keys in use form a ring through `head_`, whose newer neighbour is the oldest.
  void insert(Index key, Real* row) {
    rows_[key] = row;
    older_[key] = older_[head_];
    newer_[key] = head_;
    newer_[older_[key]] = key;
    older_[head_] = key;
  }

  Real* remove(Index key) {
    newer_[older_[key]] = newer_[key];
    older_[newer_[key]] = older_[key];
    Real* row = rows_[key];
    rows_[key] = nullptr;
    return row;
  }

  const double bytes_;
  const Index head_;
  std::vector<Real*> rows_;
  std::vector<Index> older_, newer_;
  std::vector<Real*> vacant_;
  Buffer<char>& arena_;
  Index stride_ = 0;
  Index capacity_ = 0;
};

}  // namespace widemargin
