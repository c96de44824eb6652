#pragma once

#include <vector>

#include "parallel/thread_pool.h"

namespace widemargin {

// Ascending variables whose coefficients have changed, and by how much.
struct Change {
  std::vector<Index> variables;
  std::vector<double> amounts;
};

// b, and a journal that tells how it has changed since any earlier mark.
class Coefficients {
 public:
  // The mark of b = 0.
  static constexpr Index kOrigin = -1;

  Coefficients() = default;
  explicit Coefficients(std::vector<double> b);

  double operator[](Index v) const { return b_[v]; }
  Index support_size() const { return support_size_; }
  // Whether the journal has outgrown its share of the memory, and should be cleared.
  bool is_journal_long() const { return length(journal_) > kJournalPerVariable * length(b_); }

  void set(Index v, double value);
  // Names the present b.
  Index mark();
  Change since(Index mark, ThreadPool& pool) const;
  // Voids every mark.
  void clear_journal();

  // Lists the state, for a checkpoint: see remote/archive.h.
  template <class Archive>
  void archive(Archive& items) {
    items(b_, journal_, latest_, last_mark_, support_size_);
  }

 private:
  static constexpr Index kJournalPerVariable = 12;
  static constexpr Index kNoEntry = -1;

  // A variable's first change after a mark. A mark is the length of the journal at the time.
  struct Entry {
    Index previous;  // the same variable's entry before this one
    double old_value;
  };

  double value_at(Index mark, Index v) const;

  std::vector<double> b_;
  std::vector<Entry> journal_;
  std::vector<Index> latest_;  // each variable's last entry
  Index last_mark_ = 0;
  Index support_size_ = 0;
};

}  // namespace widemargin
