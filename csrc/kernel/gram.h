#pragma once

#include <optional>
#include <vector>

#include "kernel/class_store.h"
#include "kernel/row_cache.h"
#include "kernel/values.h"
#include "parallel/thread_pool.h"

namespace widemargin {

// Coefficients that changed, and by how much.
struct Change {
  static Change from_zero(const std::vector<double>& b) {
    Change change{indices_where(length(b), [&](Index v) { return b[v] != 0; }), {}};
    change.amounts = gather(b.data(), change.variables);
    return change;
  }

  void add(Index variable, double amount) {
    if (amount == 0) return;
    variables.push_back(variable);
    amounts.push_back(amount);
  }

  std::vector<Index> variables;
  std::vector<double> amounts;
};

struct CachePlan {
  double bytes = 0;   // zero for no cache
  double cycles = 0;  // what a value costs to compute
  ClassStore* store = nullptr;
  Buffer<char>* arena = nullptr;
};

// The kernel matrix among one problem's variables, in one precision. This is all that the solver sees of the kernel.
// Two variables may share a row of the data; that row is then evaluated once.
template <class Real>
class Gram {
 public:
  Gram(Values<Real>& values, Indices row_of, const CachePlan& plan, ThreadPool& pool);

  // out[i * stride + j] = K(variables[i], variables[j]).
  void block(Indices variables, Real* out, Index stride);
  // The block among all the variables, padded with zeros, if they are the focus and the class store makes it cheap.
  // Otherwise null. It lives in the cache, until the focus changes.
  const Real* whole_block();
  // r -= K[targets, change] * amounts, from fresh values, and errors += a bound on the rounding of that.
  // Unless `literally`, it may read a matrix transposed.
  void subtract(Indices targets, const Change& change, double* r, double* errors, bool literally = false);

  // Names the targets of the updates to come. Cached rows survive if these are among the last ones.
  void focus(Indices targets);
  // `subtract` on the focus, through the cache.
  void update(const Change& change, double* r, double* errors);
  // Whether the cached focus should now be cut to `kept` targets, if `moving` variables will go on changing. Targets
  // that leave need a repair without the cache, so this waits until the long rows have cost as much.
  bool should_narrow(Index kept, double moving) const;

  Index cache_hits() const { return hits_; }

 private:
  // The distinct rows of some variables. `place` maps each variable to one, and is empty if none is shared.
  struct Targets {
    std::vector<Index> rows, place;
  };

  Targets targets_of(Indices variables);
  template <class Product>
  void subtract_with(const Targets& targets, const Change& change, double* r, double* errors, Product product);
  void cached_product(const Change& change, const double* weights, double* sums, double* errors);
  void fill_rows(Indices rows, Real* const* out);
  void lay_out_cache();

  Values<Real>& values_;
  const Indices row_of_;
  const CachePlan plan_;
  ThreadPool& pool_;
  Index row_span_ = 0;
  bool shares_rows_ = false;
  Targets focus_;

  std::optional<RowCache<Real>> cache_;
  std::vector<Index> position_of_row_;  // within the cached rows; negative outside the focus
  std::vector<Index> stored_classes_;   // what the focus consists of, while the class store can serve it
  Columns<Real> columns_;               // the focus, packed; after narrowing, not until a row is missing
  std::vector<double> errors_;          // its error factors
  std::vector<bool> ever_cached_;
  ScaledWeights<Real> scaled_;
  double spent_on_length_ = 0;  // cycles since the last focus that shorter rows would have cut
  bool is_whole_ = false;
  Index hits_ = 0;
};

}  // namespace widemargin
