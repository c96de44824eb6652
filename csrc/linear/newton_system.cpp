#include "linear/newton_system.h"

#include "linear/dominant_columns.h"

namespace widemargin {
namespace {

// The matrices are kept up to date, so about this many steps share the cost of an update.
constexpr double kStepsPerUpdate = 5;
// The Woodbury identity loses as many digits as the largest eigenvalue has.
constexpr double kMaxWoodburyTrace = 1e13;
// From this trace on, columns of this dominance stay out of the Gram matrix, where their rounding would hide the
// others.
constexpr double kDominantTrace = 1e9, kDominance = 1e3;

// One thread's dense copies of a few rows. They are all zeros between tasks.
struct DenseRows {
  std::vector<double> values;
};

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
    const bool is_solved = by_features <= by_rows ? solve_by_features(free, sigma, g) : solve_by_rows(free, sigma, g);
    if (is_solved) return factor;
  }
  return iterations_.run(factor, iteration,
                         [&](Index most) { return solve_by_iteration(free, sigma, most, enough, g); });
}

// A free bias whose group has no free variable has no curvature. It gets a small one, and the line search finds how
// far it should go.
std::vector<double> NewtonSystem::penalties(Indices free, double sigma) const {
  const LinearProblem& problem = A_.problem;
  std::vector<double> P(A_.columns(), 1.0);
  if (!problem.free_bias) return P;
  for (int group = 0; group < problem.groups(); ++group) {
    // The variables ascend, and group 0 comes first.
    const Index end = group == 0 ? 0 : free.size() - 1;
    const bool has_free = !free.empty() && problem.group_of(free[end]) == group;
    double largest = 0;
    if (!has_free) {
      for (Index v = 0; v < problem.size(); ++v) largest = std::max(largest, problem.scale(v));
    }
    P[A_.X.features() + group] = sigma * largest;
  }
  return P;
}

bool NewtonSystem::solve_by_features(Indices free, double sigma, std::vector<double>& g) {
  A_.pool.monitor().note("normal_matrix");
  gram_ = {};
  gram_members_ = {};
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
  if (trace(free, sigma) > kMaxWoodburyTrace && factor_bytes(A_.columns()) <= bytes_) return kInfinity;
  const std::vector<Index> places = places_of(free, gram_members_);
  const double joining = std::count(places.begin(), places.end(), -1);
  return factor_cycles(count) +
         A_.X.row_cycles() * (2 * count + joining * (count - joining / 2) / (2 * kStepsPerUpdate));
}

double NewtonSystem::trace(Indices free, double sigma) const {
  double sum = 0;
  for (const Index v : free) sum += sigma * A_.problem.scale(v) * A_.squared_norm(v);
  return sum;
}

void NewtonSystem::find_dominant_columns() {
  dominant_ = DominantColumns(A_, kDominance).columns;
  A_.pool.monitor().note("dominant_columns", length(*dominant_));
  if (!dominant_->empty()) gram_members_.clear();
}

// Of the free rows, let B hold the dominant columns and L the others, and let U'U = 1 / (sigma S) + LL'. With
// r = U'^-1 L g_L and R = U'^-1 B,
//
//     (I + R'R) x_B = g_B - R'r,    x_L = g_L - L' U^-1 (r + R x_B).
bool NewtonSystem::solve_by_rows(Indices free, double sigma, std::vector<double>& g) {
  A_.pool.monitor().note("gram_matrix");
  if (!dominant_ && trace(free, sigma) > kDominantTrace) find_dominant_columns();
  update_gram(free);
  const Index count = free.size();
  const std::optional<Cholesky> factor = factorise(count, storage_, A_.pool, [&](Index i, double* row) {
    std::copy_n(&gram_[i * count + i], count - i, row + i);
    row[i] += 1 / (sigma * A_.problem.scale(free[i]));
  });
  if (!factor) return false;
  const auto reduce = [&](const std::vector<double>& x) {  // U'^-1 A x
    std::vector<double> product(count);
    A_.times(free, x.data(), product.data());
    double* const vectors[] = {product.data()};
    factor->solve_transposed({vectors, 1});
    return product;
  };

  const std::vector<Index> dominant = dominant_.value_or(std::vector<Index>());
  std::vector<double> x_B = gather(g.data(), dominant);
  std::vector<std::vector<double>> R;
  for (const Index j : dominant) {
    std::vector<double> unit(g.size());
    unit[j] = 1;
    R.push_back(reduce(unit));
    g[j] = 0;
  }
  std::vector<double> r = reduce(g);
  if (!dominant.empty()) {
    for (Index k = 0; k < length(R); ++k) x_B[k] -= dot(R[k], r);
    Buffer<double> storage;
    const bool is_solved = solve_by_cholesky(x_B, storage, A_.pool, [&](Index i, double* row) {
      for (Index k = i; k < length(R); ++k) row[k] = (i == k) + dot(R[i], R[k]);
    });
    if (!is_solved) std::fill(x_B.begin(), x_B.end(), 0.0);
    for (Index k = 0; k < length(R); ++k) add_scaled(x_B[k], R[k], r);
  }
  factor->solve(r.data());
  add_scaled(-1, A_.transposed_times(free, r.data()), g);
  for (Index k = 0; k < length(R); ++k) g[dominant[k]] = x_B[k];
  return true;
}

// Keeps the upper triangle. A few new rows at a time are made dense, and meet the others while those are in cache.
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
  const double cycles = A_.X.row_cycles() * count * length(joining);
  A_.pool.run_ranges(length(joining), batch, cycles, [&](Index first, Index last, int thread) {
    std::vector<double>& dense = A_.pool.scratch<DenseRows>(thread).values;
    dense.resize(std::max(length(dense), batch * side));
    const auto row = [&](Index a) { return &dense[(a - first) * side]; };
    for (Index a = first; a < last; ++a) {
      A_.for_each_entry(free[joining[a]], [&](Index j, double x) { row(a)[j] += x; });
      if (!dominant_) continue;
      for (const Index j : *dominant_) row(a)[j] = 0;
    }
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
  return iterate_newton_system(penalties(free, sigma), sigma, A_.column_squares(free), most, enough, g, A_.pool,
                               [&](const std::vector<double>& x) { return A_.normal_times(free, x.data()); });
}

}  // namespace widemargin
