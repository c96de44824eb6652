#include "train/sampled_start.h"

#include "qp/partial_problem.h"

namespace widemargin {
namespace {

// Raises the group's variables from their lower bounds, those with the greatest r first, until they reach the total.
void fill_in_order(const Problem& problem, int group, const std::vector<double>& r, std::vector<double>& b) {
  std::vector<Index> order = indices_where(problem.size(), [&](Index v) { return problem.group_of(v) == group; });
  double missing = problem.totals[group];
  for (const Index v : order) {
    b[v] = problem.lower[v];
    missing -= b[v];
  }
  auto first = order.begin(), last = order.end();
  while (last - first > 1) {
    const auto middle = first + (last - first) / 2;
    std::nth_element(first, middle, last, [&](Index v, Index w) { return r[v] != r[w] ? r[v] > r[w] : v < w; });
    double room = 0;
    for (auto v = first; v != middle; ++v) room += problem.upper[*v] - problem.lower[*v];
    if (room > missing) {
      last = middle;
      continue;
    }
    missing -= room;
    for (; first != middle; ++first) b[*first] = problem.upper[*first];
  }
}

}  // namespace

Index start_from_sample(const Problem& problem, DualSolver& solver, std::vector<double>& b) {
  const Tuning& tuning = solver.matrix().settings().tuning;
  const Index n = problem.size();
  if (problem.totals[0] == 0 && problem.totals[1] == 0) return 0;
  // The start puts every variable on a bound, which would make a support vector of each one that could rest at zero.
  for (Index v = 0; v < n; ++v) {
    if (problem.lower[v] < 0 && problem.upper[v] > 0) return 0;
  }
  double room[2] = {}, sampled_room[2] = {};
  const std::vector<Index> sample = indices_where(
      n, [&](Index v) { return scramble(scramble(n) + problem.rows[v]) * 0x1p-64 < tuning.sample_share; });
  for (Index v = 0; v < n; ++v) room[problem.group_of(v)] += problem.upper[v] - problem.lower[v];
  for (const Index v : sample) sampled_room[problem.group_of(v)] += problem.upper[v] - problem.lower[v];
  // About how many variables the totals force off zero.
  const double forced = n * (std::abs(problem.totals[0]) + std::abs(problem.totals[1])) / (room[0] + room[1]);
  const bool covers_groups = sampled_room[0] > 0 && (sampled_room[1] > 0 || problem.split == n);
  if (!(forced * tuning.sample_share >= tuning.least_sampled_support) || !covers_groups) return 0;

  // Each sampled variable stands for several, so its box grows to keep the group's totals within reach.
  PartialProblem part(problem, sample);
  for (Index s = 0; s < length(sample); ++s) {
    const int g = problem.group_of(sample[s]);
    part.scale_box(s, room[g] / sampled_room[g]);
  }
  part.tol = std::max(problem.tol, tuning.sample_tolerance);
  solver.matrix().pool().monitor().note("sampled_start");
  const Solution solution = solver.on(part.rows).solve(part);

  std::vector<double> sampled_b(n);
  for (Index s = 0; s < length(sample); ++s) sampled_b[sample[s]] = solution.b[s];
  const Solution at_sample = solver.gradient_at(problem, sampled_b);
  if (at_sample.violation == kInfinity) return solution.steps;  // some r is unknown
  for (const int g : {0, 1}) fill_in_order(problem, g, at_sample.gradient, b);
  return solution.steps;
}

}  // namespace widemargin
