// The coefficients with their history, and gradients that may lag behind them.
#pragma once

#include <functional>
#include <vector>

#include "kernel/gram.h"
#include "qp/problem.h"

namespace widemargin {

// b, and a journal that tells how it has changed since any earlier mark.
class Coefficients {
 public:
  explicit Coefficients(std::vector<double> b);

  double operator[](Index v) const { return b_[v]; }
  const std::vector<double>& values() const { return b_; }
  Index support_size() const { return support_size_; }
  // Whether the journal has outgrown its share of the memory, and should be cleared.
  bool is_journal_long() const { return length(journal_) > kJournalPerVariable * length(b_); }

  void set(Index v, double value);
  void assign(const std::vector<double>& values);
  // Names the present b.
  Index mark() { return last_mark_ = length(journal_); }
  Change since(Index mark) const;
  // Voids every mark.
  void clear_journal();

  // Lists the state, for a checkpoint: see cluster/archive.h.
  template <class Archive>
  void archive(Archive& items) {
    items(b_, journal_, latest_, last_mark_, support_size_);
  }

 private:
  static constexpr Index kJournalPerVariable = 8;

  struct Entry {
    Index variable;
    Index previous;  // the same variable's entry before this one, or -1
    double old_value;
  };

  std::vector<double> b_;
  std::vector<Entry> journal_;
  std::vector<Index> latest_;
  Index last_mark_ = 0;
  Index support_size_ = 0;
};

// For each variable, r = p - Kb as of some mark, and a bound on its rounding error.
struct LazyGradient {
  // The mark of b = 0, where r is p.
  static constexpr Index kOrigin = -1;

  LazyGradient() = default;
  explicit LazyGradient(const Problem& problem);

  // Brings the variables' r up to date: from their marks, or from the origin if that costs no more.
  // `subtract` does what Gram::subtract does.
  using Subtract = std::function<void(Indices targets, const Change& change, double* r, double* errors)>;
  void catch_up(Indices variables, Coefficients& b, const Subtract& subtract);
  template <class Real>
  void catch_up(Indices variables, Coefficients& b, Gram<Real>& gram, bool literally) {
    catch_up(variables, b, [&](Indices targets, const Change& change, double* some_r, double* errors) {
      gram.subtract(targets, change, some_r, errors, literally);
    });
  }
  void set(Index v, double r_v, double error_v, Index mark) { r[v] = r_v, error[v] = error_v, marks[v] = mark; }
  void assign(const double* all_r, const double* all_errors, Index mark);
  // Discards what is known of the variables, and with it the error that has built up.
  void forget(Indices variables);
  void copy(Indices variables, const LazyGradient& from);

  const double* p = nullptr;
  std::vector<double> r, error;
  std::vector<Index> marks;
};

}  // namespace widemargin
