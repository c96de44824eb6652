#include "solver/active_set.h"

#include "solver/certificate.h"

namespace widemargin {

std::vector<Index> ActiveSet::positions_of(Indices some) const {
  std::vector<Index> positions;
  for (const int g : {0, 1}) {
    if (first_of(g) == end_of(g)) continue;
    const Index* const begin = std::lower_bound(some.begin(), some.end(), variables[first_of(g)]);
    const Index* const end = std::upper_bound(begin, some.end(), variables[end_of(g) - 1]);
    Index a = first_of(g);
    for (const Index* v = begin; v != end; ++v) {
      // The next one is seldom far, so the search gallops before it bisects.
      Index step = 1;
      for (; a + step < end_of(g) && variables[a + step] <= *v; step *= 2) a += step;
      for (step /= 2; step > 0; step /= 2) a += step * (a + step < end_of(g) && variables[a + step] <= *v);
      if (variables[a] == *v) positions.push_back(a);
    }
  }
  return positions;
}

void ActiveSet::load(std::vector<Index> chosen, const Problem& problem, const Coefficients& b,
                     const LazyGradient& lazy) {
  variables = std::move(chosen);
  split = std::lower_bound(variables.begin(), variables.end(), problem.split) - variables.begin();
  for (std::vector<double>* column : {&r, &error, &up, &down}) column->resize(size());
  for (Index a = 0; a < size(); ++a) {
    r[a] = lazy.r[variables[a]];
    error[a] = lazy.error[variables[a]];
    set_offsets(a, problem, b);
  }
}

void ActiveSet::store(LazyGradient& lazy, Index mark) const {
  for (Index a = 0; a < size(); ++a) lazy.set(variables[a], r[a], error[a], mark);
}

void ActiveSet::keep(Indices positions) {
  split = std::lower_bound(positions.begin(), positions.end(), split) - positions.begin();
  const auto close_up = [&](auto& column) {
    for (Index k = 0; k < positions.size(); ++k) column[k] = column[positions[k]];
    column.resize(positions.size());
  };
  close_up(variables);
  for (std::vector<double>* column : {&r, &error, &up, &down}) close_up(*column);
}

void ActiveSet::set_offsets(Index a, const Problem& problem, const Coefficients& b) {
  const Index v = variables[a];
  const Box box = box_of(problem, v);
  up[a] = box.up(b[v]);
  down[a] = box.down(b[v]);
}

Ranges ActiveSet::narrowest_ranges() const {
  Ranges narrowest;
  for (Index a = 0; a < size(); ++a) narrowest[a >= split].see(r[a] + up[a] - error[a], r[a] + down[a] + error[a]);
  return narrowest;
}

bool ActiveSet::is_doubtful(Index a, const Ranges& extremes, double clearance, double scale) const {
  const Range& range = extremes[a >= split];
  const double doubt = error[a] + clearance;
  const bool is_clear =
      !is_free(a) & (r[a] + up[a] + doubt <= range.max_up) & (r[a] + down[a] - doubt >= range.min_down);
  return !is_clear & !(error[a] <= kNegligible * scale);
}

}  // namespace widemargin
