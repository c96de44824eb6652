#include "solver/active_set.h"

#include "simd/dispatch.h"

namespace widemargin {

void ActiveSet::load(std::vector<Index> chosen, const Problem& problem, const Coefficients& b, const Ledger& ledger) {
  variables = std::move(chosen);
  split = std::lower_bound(variables.begin(), variables.end(), problem.split) - variables.begin();
  for (std::vector<double>* column : {&r, &error, &up, &down}) column->resize(size());
  for (Index a = 0; a < size(); ++a) {
    const Index v = variables[a];
    r[a] = ledger.r[v];
    error[a] = ledger.error[v];
    set_offsets(a, box_of(problem, v), b[v]);
  }
}

void ActiveSet::store(Coefficients& b, Ledger& ledger) const {
  const Index now = b.mark();
  for (Index a = 0; a < size(); ++a) {
    ledger.r[variables[a]] = r[a];
    ledger.error[variables[a]] = error[a];
    ledger.marks[variables[a]] = now;
  }
}

std::vector<Index> ActiveSet::free_variables() const {
  return gather(variables.data(), indices_where(size(), [&](Index a) { return up[a] == down[a]; }));
}

Ranges ActiveSet::ranges() const {
  Ranges ranges;
  for (const int g : {0, 1}) {
    const Index first = first_of(g);
    loops<double>().range(r.data() + first, up.data() + first, down.data() + first, end_of(g) - first,
                          &ranges[g].max_up, &ranges[g].min_down);
  }
  return ranges;
}

Ranges ActiveSet::ranges_with_error(double share) const {
  Ranges ranges;
  for (const int g : {0, 1}) {
    Range range;
    for (Index a = first_of(g); a < end_of(g); ++a) {
      range.see(r[a] + up[a] + share * error[a], r[a] + down[a] - share * error[a]);
    }
    ranges[g] = range;
  }
  return ranges;
}

Index ActiveSet::count_violators(const Ranges& ranges) const {
  Index count = 0;
  for (const int g : {0, 1}) {
    double sum = ranges[g].level(), terms = 1;
    for (Index a = first_of(g); a < end_of(g); ++a) {
      sum += either(up[a] == down[a], r[a] + up[a], 0);
      terms += up[a] == down[a];
    }
    const double level = sum / terms;
    for (Index a = first_of(g); a < end_of(g); ++a) {
      count += (up[a] != down[a]) & ((r[a] + up[a] > level) | (r[a] + down[a] < level));
    }
  }
  return count;
}

std::vector<Index> ActiveSet::contenders(const Ranges& ranges, double least) const {
  std::vector<Index> kept(size());
  Index count = 0;
  for (const int g : {0, 1}) {
    const double excess = std::clamp(ranges[g].violation() / 2, 0.0, least);
    // A group with no violation keeps its extremes, which give its level.
    const double low = std::min(ranges[g].min_down + excess, std::nextafter(ranges[g].max_up, -kInfinity));
    const double high = std::max(ranges[g].max_up - excess, std::nextafter(ranges[g].min_down, kInfinity));
    for (Index a = first_of(g); a < end_of(g); ++a) {
      kept[count] = variables[a];
      count += (r[a] + up[a] > low) | (r[a] + down[a] < high) | (up[a] == down[a]);
    }
  }
  kept.resize(count);
  return kept;
}

}  // namespace widemargin
