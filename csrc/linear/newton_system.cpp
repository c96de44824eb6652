#include "linear/newton_system.h"

namespace widemargin {
namespace {

// The matrices are kept up to date, so about this many steps share the cost of an update.
constexpr double kStepsPerUpdate = 5;
// The Woodbury identity loses as many digits as the largest eigenvalue has.
constexpr double kMaxWoodburyTrace = 1e13;

// Where each of the wanted items is among the members, or -1. Both are ascending.
std::vector<Index> places_of(Indices wanted, Indices members) {
  std::vector<Index> places(wanted.size());
  for (Index k = 0, m = 0; k < wanted.size(); ++k) {
    while (m < members.size() && members[m] < wanted[k]) ++m;
    places[k] = m < members.size() && members[m] == wanted[k] ? m : -1;
  }
  return places;
}

}  // namespace

double NewtonSystem::solve(Indices free, double sigma, std::vector<double>& g, double enough) {
  const double side = A_.columns(), iteration = 2 * free.size() * A_.X.row_cycles() + 4 * side;
  double by_features = factor_bytes(side) <= bytes_ ? factor_cycles(side) : kInfinity;
  const double by_rows = gram_cycles(free, sigma);
  // Where even a whole new matrix is cheap, counting the changes would be a good part of the work.
  const double at_most = by_features + NormalMatrix::cycles_per_variable(A_.X) * free.size() / kStepsPerUpdate;
  if (std::isfinite(by_features) && (at_most > by_rows || !iterations_.favours_factor(at_most, iteration))) {
    by_features += normal_.update_cycles(free) / kStepsPerUpdate;
  }
  const double factor = std::min(by_features, by_rows);
  if (iterations_.favours_factor(factor, iteration)) {
    if (by_features <= by_rows ? solve_by_features(free, sigma, g) : solve_by_rows(free, sigma, g)) return factor;
  }
  return iterations_.run(factor, iteration,
                         [&](Index most) { return solve_by_iteration(free, sigma, most, enough, g); });
}

// A free bias whose group has no free variable has no curvature. It gets a small one, and the line search finds how
// far it should go.
std::vector<double> NewtonSystem::penalties(Indices free, double sigma) const {
  const LinearProblem& problem = A_.problem;
  std::vector<double> P(A_.columns(), 1.0);
  for (int group = 0; group < problem.groups() && problem.free_bias; ++group) {
    const bool has_free = !free.empty() && problem.group_of(group ? free.end()[-1] : free[0]) == group;
    double largest = 0;
    for (Index v = 0; v < problem.size() && !has_free; ++v) largest = std::max(largest, problem.scale(v));
    P[A_.X.features() + group] = sigma * largest;
  }
  return P;
}

bool NewtonSystem::solve_by_features(Indices free, double sigma, std::vector<double>& g) {
  gram_ = {}, gram_members_ = {};
  normal_.update(free, 1 / sigma);
  const std::vector<double> P = penalties(free, sigma);
  return solve_by_cholesky(g, storage_, A_.pool, [&](Index i, double* row) {
    normal_.read_row(i, sigma, row);
    row[i] = std::max(row[i], 0.0) + P[i];
  });
}

double NewtonSystem::gram_cycles(Indices free, double sigma) const {
  const double count = free.size();
  if (A_.problem.free_bias || count >= A_.columns() || 1.5 * factor_bytes(count) > bytes_) return kInfinity;
  double trace = 0;
  for (const Index v : free) trace += sigma * A_.problem.scale(v) * A_.X.squared_norm(A_.problem.rows[v]);
  if (trace > kMaxWoodburyTrace && factor_bytes(A_.columns()) <= bytes_) return kInfinity;
  const std::vector<Index> places = places_of(free, gram_members_);
  const double joining = std::count(places.begin(), places.end(), -1);
  return factor_cycles(count) +
         A_.X.row_cycles() * (2 * count + joining * (count - joining / 2) / (2 * kStepsPerUpdate));
}

// x = g - A' (1 / (sigma S) + AA')^-1 A g
bool NewtonSystem::solve_by_rows(Indices free, double sigma, std::vector<double>& g) {
  update_gram(free);
  const Index count = free.size();
  std::vector<double> y(count);
  A_.times(free, g.data(), y.data());
  const bool is_solved = solve_by_cholesky(y, storage_, A_.pool, [&](Index i, double* row) {
    std::copy_n(&gram_[i * count + i], count - i, row + i);
    row[i] += 1 / (sigma * A_.problem.scale(free[i]));
  });
  if (is_solved) add_scaled(-1, A_.transposed_times(free, y.data()), g);
  return is_solved;
}

// Keeps the upper triangle. A few new rows at a time are spread out, and meet the others while those are in cache.
void NewtonSystem::update_gram(Indices free) {
  const Index count = free.size(), old_count = length(gram_members_), side = A_.columns();
  const std::vector<Index> places = places_of(free, gram_members_);
  const std::vector<Index> joining = indices_where(count, [&](Index k) { return places[k] < 0; });
  const std::vector<Index> staying = indices_where(count, [&](Index k) { return places[k] >= 0; });
  std::vector<double> gram(count * count);
  for (Index a = 0; a < length(staying); ++a) {
    const Index i = staying[a];
    for (const Index j : Indices(staying).slice(a, count))
      gram[i * count + j] = gram_[places[i] * old_count + places[j]];
  }
  constexpr Index kOthers = 8, kCacheItems = 1 << 15;
  const Index batch = std::clamp<Index>(kCacheItems / side, A_.X.sparse() ? 1 : 4, 16);
  std::vector<std::vector<double>> spread(A_.pool.size());
  const double cycles = A_.X.row_cycles() * count * length(joining);
  A_.pool.run_ranges(length(joining), batch, cycles, [&](Index first, Index last, int thread) {
    spread[thread].resize(batch * side);
    const auto row = [&](Index a) { return &spread[thread][(a - first) * side]; };
    for (Index a = first; a < last; ++a)
      A_.for_each_entry(free[joining[a]], [&](Index j, double x) { row(a)[j] += x; });
    const std::vector<Index> others =
        indices_where(count, [&](Index k) { return places[k] >= 0 || k >= joining[first]; });
    const std::vector<Index> variables = gather(free.begin(), others);
    for (Index k = 0; k < length(others); k += kOthers) {
      const Indices some = Indices(variables).slice(k, kOthers);
      for (Index a = first; a < last; ++a) {
        double products[kOthers];
        A_.dots(some, row(a), products);
        for (Index c = 0; c < some.size(); ++c) {
          const auto [i, j] = std::minmax(joining[a], others[k + c]);
          gram[i * count + j] = products[c];
        }
      }
    }
    for (Index a = first; a < last; ++a) A_.for_each_entry(free[joining[a]], [&](Index j, double) { row(a)[j] = 0; });
  });
  gram_ = std::move(gram);
  gram_members_.assign(free.begin(), free.end());
}

Index NewtonSystem::solve_by_iteration(Indices free, double sigma, Index most, double enough,
                                       std::vector<double>& g) const {
  const Index side = A_.columns();
  const std::vector<double> P = penalties(free, sigma);
  std::vector<double> diagonal =
      sum_in_parts(free.size(), 2 * A_.X.row_cycles(), side, A_.pool, [&](Index first, Index last, double* sum) {
        for (const Index v : free.slice(first, last - first)) {
          A_.for_each_entry(v, [sum, scale = A_.problem.scale(v)](Index j, double x) { sum[j] += scale * x * x; });
        }
      });
  return iterate_newton_system(P, sigma, std::move(diagonal), most, enough, g, A_.pool,
                               [&](const std::vector<double>& x) { return A_.normal_times(free, x.data()); });
}

}  // namespace widemargin
