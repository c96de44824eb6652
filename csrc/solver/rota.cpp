#include "solver/rota.h"

namespace widemargin {

void Rota::rest(std::vector<Index> variables) {
  for (const Index v : variables) end_ = std::max(end_, v + 1);
  shuffle(variables.data(), length(variables), resting());
  queue_.insert(queue_.end(), variables.begin(), variables.end());
}

std::vector<Index> Rota::call(Index count, Indices staying) {
  if (resting() < count + count / 2) count = resting();
  std::vector<char> is_called(staying.empty() ? end_ : std::max(end_, staying.end()[-1] + 1));
  for (const Index v : staying) is_called[v] = true;
  std::for_each(queue_.begin(), queue_.begin() + count, [&](Index v) { is_called[v] = true; });
  queue_.erase(queue_.begin(), queue_.begin() + count);
  return indices_where(length(is_called), [&](Index v) { return is_called[v]; });
}

}  // namespace widemargin
