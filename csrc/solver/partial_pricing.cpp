#include "solver/partial_pricing.h"

namespace widemargin {

Index PartialPricing::next_part(const ActiveSet& active, Index size, bool is_allowed) const {
  const Index bounded = active.size() - active.free_count, everyone = bounded + waiting();
  if (!is_allowed) return waiting() > 0 ? everyone + size : 0;
  if (waiting() == 0 && bounded < tuning_.least_parts * size) return 0;

  const double share_violating = (active.count_violators() + 1.0) / (bounded + 1);
  const double room = std::max<double>(size - active.free_count, tuning_.base);
  const double wanted = std::max({room / share_violating, 1.0 * size, everyone / tuning_.most_parts});
  return waiting() == 0 && bounded < tuning_.least_parts * wanted ? 0 : wanted;
}

void PartialPricing::enqueue(std::vector<Index> variables) {
  for (const Index v : variables) end_ = std::max(end_, v + 1);
  shuffle(variables.data(), length(variables), waiting());
  queue_.insert(queue_.end(), variables.begin(), variables.end());
}

std::vector<Index> PartialPricing::dequeue(Index count, Indices staying) {
  if (waiting() < count + count / 2) count = waiting();
  std::vector<char> is_chosen(staying.empty() ? end_ : std::max(end_, staying.end()[-1] + 1));
  for (const Index v : staying) is_chosen[v] = true;
  std::for_each(queue_.begin(), queue_.begin() + count, [&](Index v) { is_chosen[v] = true; });
  queue_.erase(queue_.begin(), queue_.begin() + count);
  return indices_where(length(is_chosen), [&](Index v) { return is_chosen[v]; });
}

}  // namespace widemargin
