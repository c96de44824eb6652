#include "solver/lazy_gradient.h"

#include <map>

namespace widemargin {

Coefficients::Coefficients(std::vector<double> b) : b_(std::move(b)), latest_(b_.size(), -1) {
  support_size_ = length(b_) - std::count(b_.begin(), b_.end(), 0.0);
}

void Coefficients::set(Index v, double value) {
  if (value == b_[v]) return;
  if (latest_[v] < last_mark_) {
    journal_.push_back({v, latest_[v], b_[v]});
    latest_[v] = length(journal_) - 1;
  }
  support_size_ += (value != 0) - (b_[v] != 0);
  b_[v] = value;
}

Change Coefficients::since(Index mark) const {
  Change change;
  for (Index e = mark; e < length(journal_); ++e) {
    const Entry& entry = journal_[e];
    if (entry.previous < mark) change.add(entry.variable, b_[entry.variable] - entry.old_value);
  }
  return change;
}

void Coefficients::assign(const std::vector<double>& values) {
  for (Index v = 0; v < length(b_); ++v) set(v, values[v]);
}

void Coefficients::clear_journal() {
  journal_ = {};
  std::fill(latest_.begin(), latest_.end(), -1);
  last_mark_ = 0;
}

LazyGradient::LazyGradient(const Problem& problem)
    : p(problem.p), r(problem.size()), error(problem.size()), marks(problem.size()) {
  forget(first_indices(problem.size()));
}

void LazyGradient::catch_up(Indices variables, Coefficients& b, const Subtract& subtract) {
  const Index now = b.mark();
  std::map<Index, std::vector<Index>> by_mark;
  std::vector<Index> afresh;
  std::vector<Index>* group = &afresh;
  Index group_mark = kOrigin;
  for (const Index k : indices_where(variables.size(), [&](Index at) { return marks[variables[at]] != now; })) {
    const Index v = variables[k];
    if (marks[v] != group_mark) group = marks[v] == kOrigin ? &afresh : &by_mark[marks[v]];
    group_mark = marks[v];
    group->push_back(v);
  }
  const auto apply = [&](const std::vector<Index>& targets, const Change& change) {
    std::vector<double> some_r = gather(r.data(), targets), some_errors = gather(error.data(), targets);
    subtract(targets, change, some_r.data(), some_errors.data());
    for (Index t = 0; t < length(targets); ++t) set(targets[t], some_r[t], some_errors[t], now);
  };
  for (const auto& [mark, targets] : by_mark) {
    const Change change = b.since(mark);
    if (length(change.variables) < b.support_size()) {
      apply(targets, change);
    } else {
      forget(targets);
      afresh.insert(afresh.end(), targets.begin(), targets.end());
    }
  }
  if (!afresh.empty()) apply(afresh, Change::from_zero(b.values()));
}

void LazyGradient::assign(const double* all_r, const double* all_errors, Index mark) {
  for (Index v = 0; v < length(r); ++v) set(v, all_r[v], all_errors[v], mark);
}

void LazyGradient::forget(Indices variables) {
  for (const Index v : variables) set(v, p[v], kRoundoff<double> * std::abs(p[v]), kOrigin);
}

void LazyGradient::copy(Indices variables, const LazyGradient& from) {
  for (const Index v : variables) set(v, from.r[v], from.error[v], from.marks[v]);
}

}  // namespace widemargin
