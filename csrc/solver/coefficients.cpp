#include "solver/coefficients.h"

#include "parallel/algorithms.h"

namespace widemargin {

Coefficients::Coefficients(std::vector<double> b) : b_(std::move(b)), latest_(b_.size(), kNoEntry) {
  support_size_ = length(b_) - std::count(b_.begin(), b_.end(), 0.0);
}

void Coefficients::set(Index v, double value) {
  if (value == b_[v]) return;
  if (latest_[v] < last_mark_) {
    journal_.push_back({latest_[v], b_[v]});
    latest_[v] = length(journal_) - 1;
  }
  support_size_ += (value != 0) - (b_[v] != 0);
  b_[v] = value;
}

Index Coefficients::mark() {
  last_mark_ = length(journal_);
  return last_mark_;
}

double Coefficients::value_at(Index mark, Index v) const {
  if (mark == kOrigin) return 0;
  double value = b_[v];
  for (Index entry = latest_[v]; entry >= mark; entry = journal_[entry].previous) value = journal_[entry].old_value;
  return value;
}

Change Coefficients::since(Index mark, ThreadPool& pool) const {
  const auto parts = summaries(length(b_), 4, pool, [&](Index first, Index last) {
    const std::vector<Index> touched =
        mark == kOrigin ? indices_where(last - first, [&](Index k) { return b_[first + k] != 0; })
                        : indices_where(last - first, [&](Index k) { return latest_[first + k] >= mark; });
    Change part{touched, std::vector<double>(touched.size())};
    Index count = 0;
    for (const Index k : touched) {
      part.variables[count] = first + k;
      part.amounts[count] = b_[first + k] - value_at(mark, first + k);
      count += part.amounts[count] != 0;
    }
    part.variables.resize(count);
    part.amounts.resize(count);
    return part;
  });
  Change change;
  for (const Change& part : parts) {
    append(part.variables, change.variables);
    append(part.amounts, change.amounts);
  }
  return change;
}

void Coefficients::clear_journal() {
  journal_ = {};
  std::fill(latest_.begin(), latest_.end(), kNoEntry);
  last_mark_ = 0;
}

}  // namespace widemargin
