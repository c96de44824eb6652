#include "train/chunking.h"

#include "common/order_statistics.h"
#include "qp/partial_problem.h"
#include "solver/block_gradient.h"

namespace widemargin {
namespace {

// With fewer rows for each feature, coordinate descent is as quick.
constexpr Index kLeastRowsPerFeature = 3;
// Multiples of the sample's size: the fewest rows that repay the try, the most support vectors in the first chunk and
// in later ones, and the violators that join from either side.
constexpr double kLeastRows = 4, kFirstSupport = 0.25, kMostSupport = 0.5, kJoining = 0.25;
constexpr int kMostChunks = 8;

// Whether a variable outside the chunk can rest at zero, and most would.
bool suits_chunking(const Problem& problem) {
  if (problem.split < problem.size() || problem.totals[0] != 0) return false;
  bool rests_on_bound = true;
  for (Index v = 0; v < problem.size(); ++v) rests_on_bound &= (problem.lower[v] == 0) | (problem.upper[v] == 0);
  return rests_on_bound;
}

// Solves for the chunk's variables, with the others at zero.
Solution solve_chunk(const Problem& problem, const std::vector<Index>& chunk, const std::vector<double>& b,
                     DualSolver& solver) {
  const std::vector<double> start = gather(b.data(), chunk);
  PartialProblem part(problem, chunk);
  part.start = start.data();
  return solver.on(part.rows).solve(part);
}

// Appends the `most` variables of the greatest positive excess(v).
template <class Excess>
void add_worst(Index n, Index most, Excess excess, std::vector<Index>& chunk) {
  std::vector<Index> found = indices_where(n, [&](Index v) { return excess(v) > 0; });
  const Index count = std::min(most, length(found));
  sort_greatest_first(found, count, excess);
  chunk.insert(chunk.end(), found.begin(), found.begin() + count);
}

}  // namespace

LinearSolution solve_by_chunking(const Problem& problem, DualSolver& solver, std::vector<double>& b) {
  KernelMatrix& matrix = solver.matrix();
  const Index n = problem.size(), size = matrix.settings().tuning.chunk_size;
  LinearSolution ending;
  const bool is_tall = n >= kLeastRowsPerFeature * matrix.kernel().linear_rows()->features();
  if (size == 0 || n <= kLeastRows * size || !is_tall || !suits_chunking(problem)) return ending;
  std::vector<double> point = b, r, error;
  std::vector<Index> chunk = indices_where(n, [&](Index v) { return point[v] != 0; });
  if (length(chunk) > kMostSupport * size) return ending;
  const Index stride = n / size;
  for (Index k = 0; k < size; ++k) chunk.push_back(k * n / size + scramble(k) % stride);

  const Index max_steps = matrix.settings().max_steps;
  for (int count = 0; count < kMostChunks; ++count) {
    std::sort(chunk.begin(), chunk.end());
    chunk.erase(std::unique(chunk.begin(), chunk.end()), chunk.end());
    matrix.pool().monitor().note("chunking");
    const Solution solution = solve_chunk(problem, chunk, point, solver);
    ending.steps += solution.steps;
    if (solution.status != Status::converged || (max_steps >= 0 && ending.steps > max_steps)) break;
    const std::vector<Index> support =
        gather(chunk.data(), indices_where(length(chunk), [&](Index k) { return solution.b[k] != 0; }));
    if (length(support) > (count == 0 ? kFirstSupport : kMostSupport) * size) break;
    for (Index k = 0; k < length(chunk); ++k) point[chunk[k]] = solution.b[k];

    compute_gradient(problem, matrix, point, r, error);
    const auto up = [&](Index v) { return r[v] + box_of(problem, v).up(point[v]); };
    const auto down = [&](Index v) { return r[v] + box_of(problem, v).down(point[v]); };
    Range range;
    for (const Index v : chunk) range.see(up(v), down(v));
    // A violator widens the chunk's own range, or passes its level if that range is empty.
    const double top = std::max(range.midpoint(), range.max_up), bottom = std::min(range.midpoint(), range.min_down);
    chunk = support;
    add_worst(n, kJoining * size, [&](Index v) { return up(v) - top; }, chunk);
    add_worst(n, kJoining * size, [&](Index v) { return bottom - down(v); }, chunk);
    if (chunk.size() > support.size()) continue;
    b = std::move(point);
    ending.status = Status::converged;
    break;
  }
  return ending;
}

}  // namespace widemargin
