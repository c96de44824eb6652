#pragma once

#include <vector>

#include "kernel/caches/class_store.h"
#include "kernel/caches/row_cache.h"
#include "kernel/evaluator.h"
#include "parallel/thread_pool.h"

namespace widemargin {

constexpr double kCachedValueCycles = 0.6;  // to read one from memory

// Blocks and products that reuse kernel rows. A cached row has its values at the active rows, which the solver names.
// All indices are rows of the data.
template <class Real>
class KernelCache {
 public:
  // For a problem on `rows`, of which some may be equal. `store` may be null.
  KernelCache(Evaluator<Real>& evaluator, Indices rows, double bytes, Buffer<char>& arena, ClassStore* store,
              ThreadPool& pool);

  // The rows must be distinct. Cached rows survive if these are a subsequence of the last ones.
  void set_active(Indices rows);
  // The product's rows must be the active ones, and its columns among them.
  void add(const Product& product);
  // out[i][j] = K(rows[i], rows[j]) for active rows. What is not cached comes from `evaluator`. Several threads may
  // call this at once.
  void block(Indices rows, Evaluator<Real>& evaluator, Real* const* out) const;
  // Whether every active row fits, and whether every one is there.
  bool has_room_for_all();
  bool has_all() const;
  // These need that room. The first gives the one at that position, padded with zeros.
  const Real* row_at(Index position);
  void fill_all();
  void diagonal(Real* out) const;

  // The values that were read in place of being computed.
  Index hits() const { return hits_; }
  // Since the active rows last changed: the values that were read, and those that were computed again after an
  // eviction. Shorter rows would have cut both.
  Index values_read() const { return values_read_; }
  Index values_recomputed() const { return values_recomputed_; }

 private:
  void lay_out();
  Real* admit(Index row);
  void pack_active();
  void fill_rows(Indices rows, Real* const* out);
  void add_cached(const Product& product, Indices cached);

  Evaluator<Real>& evaluator_;
  ClassStore* const store_;
  ThreadPool& pool_;
  RowCache<Real> cache_;
  std::vector<std::int32_t> key_of_row_, position_of_row_;  // the second among the active rows, or negative
  std::vector<Index> row_of_key_;
  std::vector<bool> was_cached_;  // by key

  std::vector<Index> active_;
  std::vector<double> errors_;         // their error factors; empty until the first product lays the cache out
  Columns<Real> packed_;               // of the active rows; after narrowing, not until a row is missing
  std::vector<Index> stored_classes_;  // what they consist of, while the class store can serve them
  ScaledWeights<Real> scaled_;
  mutable std::atomic<Index> hits_{0};
  Index values_read_ = 0, values_recomputed_ = 0;
};

}  // namespace widemargin
