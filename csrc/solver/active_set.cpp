#include "solver/active_set.h"

#include "simd/dispatch.h"
#include "solver/certificate.h"

namespace widemargin {

void ActiveSet::load(std::vector<Index> chosen, const Problem& problem, const Coefficients& b,
                     const LazyGradient& lazy) {
  variables = std::move(chosen);
  split = position_of(problem.split);
  for (std::vector<double>* column : {&r, &error, &up, &down}) column->resize(size());
  Index free = 0;
  for (Index a = 0; a < size(); ++a) {
    const Index v = variables[a];
    const Box box = box_of(problem, v);
    r[a] = lazy.r[v];
    error[a] = lazy.error[v];
    up[a] = box.up(b[v]);
    down[a] = box.down(b[v]);
    free += is_free(a);
  }
  free_count = free;
  find_ranges();
}

void ActiveSet::store(Coefficients& b, LazyGradient& lazy) const {
  const Index now = b.mark();
  for (Index a = 0; a < size(); ++a) lazy.set(variables[a], r[a], error[a], now);
}

void ActiveSet::move(Index a, const Box& box, double b) {
  free_count -= is_free(a);
  up[a] = box.up(b);
  down[a] = box.down(b);
  free_count += is_free(a);
}

void ActiveSet::find_ranges() {
  for (const int g : {0, 1}) {
    const Index first = first_of(g);
    loops<double>().range(r.data() + first, up.data() + first, down.data() + first, end_of(g) - first,
                          &ranges[g].max_up, &ranges[g].min_down);
  }
}

std::vector<Index> ActiveSet::free_variables() const {
  return gather(variables.data(), indices_where(size(), [&](Index a) { return is_free(a); }));
}

Ranges ActiveSet::narrowest_ranges() const {
  Ranges narrowest;
  for (Index a = 0; a < size(); ++a) narrowest[a >= split].see(r[a] + up[a] - error[a], r[a] + down[a] + error[a]);
  return narrowest;
}

Index ActiveSet::count_violators() const {
  Index count = 0;
  for (const int g : {0, 1}) {
    Level free;
    for (Index a = first_of(g); a < end_of(g); ++a) free.see(is_free(a), r[a] + up[a]);
    const double level = free.value(ranges[g]);
    for (Index a = first_of(g); a < end_of(g); ++a) {
      count += (up[a] != down[a]) & ((r[a] + up[a] > level) | (r[a] + down[a] < level));
    }
  }
  return count;
}

std::vector<Index> ActiveSet::contenders(double slack) const {
  std::vector<Index> kept(size());
  Index count = 0;
  for (const int g : {0, 1}) {
    const double excess = std::clamp(ranges[g].violation() / 2, 0.0, slack * violation_of(ranges));
    // A group with no violation keeps its extremes, which give its level.
    const double low = std::min(ranges[g].min_down + excess, std::nextafter(ranges[g].max_up, -kInfinity));
    const double high = std::max(ranges[g].max_up - excess, std::nextafter(ranges[g].min_down, kInfinity));
    for (Index a = first_of(g); a < end_of(g); ++a) {
      kept[count] = variables[a];
      count += (r[a] + up[a] > low) | (r[a] + down[a] < high) | is_free(a);
    }
  }
  kept.resize(count);
  return kept;
}

std::vector<Index> ActiveSet::doubtful(const Ranges& extremes, double clearance, double scale,
                                       std::vector<char>& is_done) const {
  std::vector<Index> found;
  for (Index a = 0; a < size(); ++a) {
    const Range& range = extremes[a >= split];
    const double doubt = error[a] + clearance;
    const bool is_clear =
        !is_free(a) && r[a] + up[a] + doubt <= range.max_up && r[a] + down[a] - doubt >= range.min_down;
    if (is_clear || is_done[a] || error[a] <= kNegligible * scale) continue;
    found.push_back(variables[a]);
    is_done[a] = true;
  }
  return found;
}

}  // namespace widemargin
