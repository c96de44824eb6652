#include "remote/sharded_newton.h"

#include <stdexcept>

#include "linear/line_search.h"
#include "linear/semismooth_newton.h"
#include "remote/newton_shards.h"

namespace widemargin::remote {
namespace {

// Every shard keeps a normal matrix of its own, and together they may take this much.
constexpr double kMatrixBytes = 512 << 20;
// The rough cost of a round trip, and of each number that it carries.
constexpr double kTripCycles = 1e7, kNumberCycles = 30;

bool has_room_for_matrix(Index side, Index shards) { return 8.0 * side * side * shards <= kMatrixBytes; }

// What the method asks of a DesignMatrix, and the way to the shards.
class ShardedDesign {
 public:
  ShardedDesign(const LinearProblem& problem, Cluster& cluster, ThreadPool& pool)
      : problem(problem), pool(pool), cluster(cluster) {
    X.width = cluster.features;
    X.squared_norms.resize(*std::max_element(problem.rows.begin(), problem.rows.end()) + 1);
    const Loss loss{problem.squared, problem.free_bias, problem.constant};
    opening = message_of(Topic::open_newton, cluster.begin(problem), loss);
    std::vector<std::vector<double>> norms;
    for (const std::string& reply : cluster.channel.open(opening)) {
      Reader reader(reply);
      norms.push_back(read<std::vector<double>>(reader));
      X.cycles += read<double>(reader) / cluster.shards;
      matrix_cycles += read<double>(reader) / cluster.shards;
    }
    in_order(norms, [&](Index v, double norm) {
      if (!(norm < kInfinity)) throw std::domain_error(kSquaresTooLarge);
      X.squared_norms[problem.rows[v]] = norm;
    });
  }

  Index columns() const { return X.width + problem.groups(); }
  bool is_penalised(Index j) const { return j < X.width || !problem.free_bias; }

  // Has every shard do a task, and returns the sum of their vectors.
  std::vector<double> sum(Task task, double number, std::vector<double> vector = {},
                          ResidualSums* all = nullptr) const {
    std::vector<std::vector<double>> parts = ask(task, number, std::move(vector), all);
    add_up(parts, 0);
    return std::move(parts[0]);
  }

  std::vector<std::vector<double>> ask(Task task, double number, std::vector<double> vector, ResidualSums* all) const {
    std::string request = message_of(Topic::serve, task, number, vector);
    const bool is_query = task == Task::slope_at || task == Task::diagonal || task == Task::multiply;
    const Channel& channel = cluster.channel;
    const Messages replies = is_query ? channel.query(std::move(request)) : channel.send(std::move(request));
    std::vector<std::vector<double>> parts;
    ResidualSums sum{};
    for (const std::string& reply : replies) {
      Reader reader(reply);
      const auto own = read<ResidualSums>(reader);
      sum.totals = sum.totals + own.totals;
      for (const int g : {0, 1}) sum.free[g] += own.free[g];
      parts.push_back(read<std::vector<double>>(reader));
    }
    if (all) *all = sum;
    return parts;
  }

  // Calls visit(variable, its item), where each shard has given one for each of its variables.
  template <class Visit>
  void in_order(const std::vector<std::vector<double>>& parts, Visit visit) const {
    std::vector<Index> next(cluster.shards);
    for (Index v = 0; v < problem.size(); ++v) {
      const Index s = cluster.shard_of[problem.rows[v]];
      visit(v, parts[s][next[s]]);
      ++next[s];
    }
  }

  struct {
    Index features() const { return width; }
    double row_cycles() const { return cycles; }
    double squared_norm(Index i) const { return squared_norms[i]; }

    Index width = 0;
    double cycles = 0;
    std::vector<double> squared_norms;
  } X;
  std::string opening;       // the request that opened the problem
  double matrix_cycles = 0;  // of a variable that joins the normal matrix
  const LinearProblem& problem;
  ThreadPool& pool;
  Cluster& cluster;
};

// As Residuals. The centre and b stay with the shards.
class ShardedResiduals {
 public:
  static constexpr bool kHasWorkingSets = false;

  explicit ShardedResiduals(const ShardedDesign& A) : A_(A) {}

  void reset(const std::vector<double>& w, double sigma, const std::vector<double>&) {
    sigma_ = sigma;
    change(Task::reset, sigma, w);
  }

  void recentre(double sigma) {
    sigma_ = sigma;
    change(Task::recentre, sigma);
  }

  double move(const std::vector<double>& direction, double slope, double curvature) {
    // A checkpoint has no direction, so it must come before Task::aim.
    A_.cluster.channel.offer_checkpoint([&] { return A_.opening; });
    const std::vector<double> at_one = A_.sum(Task::aim, 0, direction);
    const double t = line_search(slope, kInfinity, [&](double t) {
      const std::vector<double> sums = t == 1 ? at_one : A_.sum(Task::slope_at, t);
      return std::pair(slope + t * curvature + sums[0], curvature + sums[1]);
    });
    change(Task::advance, t);
    return t;
  }

  Index size() const { return A_.problem.size(); }
  bool is_exact() const { return A_.problem.squared && sigma_ == 2; }
  double sigma() const { return sigma_; }
  // The method takes this for the best b so far. The shards set theirs aside, until Task::kept_b.
  std::vector<double> b() const { return A_.sum(Task::keep_b, 0); }
  std::vector<double> centre() const { return {}; }
  const std::vector<double>& image() const { return image_; }
  Residuals::Totals totals() const { return sums_.totals; }

  struct Free {
    Index size() const { return counts[0] + counts[1]; }
    Index counts[2];
  };
  Free free() const { return {{sums_.free[0], sums_.free[1]}}; }

 private:
  void change(Task task, double number, std::vector<double> vector = {}) {
    image_ = A_.sum(task, number, std::move(vector), &sums_);
    for (int g = 0; g < A_.problem.groups() && A_.problem.free_bias; ++g) {
      image_[A_.X.width + g] -= A_.problem.totals[g];
    }
  }

  const ShardedDesign& A_;
  double sigma_ = 0;
  ResidualSums sums_{};
  std::vector<double> image_;
};

// As NewtonSystem: by the sum of the shards' normal matrices, or by conjugate gradients with a round trip each.
class ShardedSystem {
 public:
  ShardedSystem(const ShardedDesign& A, double) : A_(A) {
    for (Index v = 0; v < A.problem.size(); ++v) largest_scale_ = std::max(largest_scale_, A.problem.scale(v));
  }

  double solve(ShardedResiduals::Free free, double sigma, std::vector<double>& g, double enough) {
    const Index side = A_.columns(), shards = A_.cluster.shards;
    std::vector<double> P(side, 1.0);
    for (int group = 0; group < A_.problem.groups() && A_.problem.free_bias; ++group) {
      P[A_.X.width + group] = free.counts[group] > 0 ? 0 : sigma * largest_scale_;
    }
    const double iteration = kTripCycles + 2 * free.size() * A_.X.cycles + kNumberCycles * side * shards;
    double factor = kInfinity;
    if (has_room_for_matrix(side, shards)) {
      const double sending = kNumberCycles * side * side * shards / 2;
      factor = factor_cycles(side) + sending + A_.matrix_cycles * free.size() / kStepsPerMatrix;
    }
    if (iterations_.favours_factor(factor, iteration) && solve_by_matrix(P, sigma, g)) return factor;
    return iterations_.run(factor, iteration,
                           [&](Index most) { return solve_by_iteration(P, sigma, most, enough, g); });
  }

 private:
  static constexpr double kStepsPerMatrix = 5;  // the shards keep theirs up to date, so about this many share its cost

  bool solve_by_matrix(const std::vector<double>& P, double sigma, std::vector<double>& g) {
    const std::vector<double> triangle = A_.sum(Task::matrix, sigma);
    const Index side = length(g);
    return solve_by_cholesky(g, storage_, A_.pool, [&](Index i, double* row) {
      const double* const items = &triangle[i * side - i * (i + 1) / 2];
      for (Index j = i; j < side; ++j) row[j] = sigma * items[j];
      row[i] = std::max(row[i], 0.0) + P[i];
    });
  }

  Index solve_by_iteration(const std::vector<double>& P, double sigma, Index most, double enough,
                           std::vector<double>& g) const {
    return iterate_newton_system(P, sigma, A_.sum(Task::diagonal, 0), most, enough, g, A_.pool,
                                 [&](const std::vector<double>& x) { return A_.sum(Task::multiply, 0, x); });
  }

  const ShardedDesign& A_;
  double largest_scale_ = 0;
  Buffer<double> storage_;
  IterationCount iterations_;
};

void solve(const ShardedDesign& A, const LinearLimits& limits, LinearSolution& solution) {
  primal_newton<ShardedDesign, ShardedResiduals, ShardedSystem>(A, limits, 1, solution);
}

}  // namespace

std::vector<LinearSolution> fit_sharded_linear_model(Cluster& cluster, const LinearTask& task, ThreadPool& pool) {
  std::vector<LinearSolution> solutions(task.models);
  for (Index m = 0; m < task.models; ++m) {
    const ModelProblem problem(task, m);
    const ShardedDesign A(problem, cluster, pool);
    std::vector<double>& w = solutions[m].w;
    for (Index j = 0; j < A.columns() && task.is_warm; ++j) w.push_back(task.weights[j * task.models + m]);
    solve(A, {task.max_steps}, solutions[m]);
    for (Index j = 0; j < A.columns(); ++j) task.weights[j * task.models + m] = w[j];
    w = {};
    pool.monitor().finish_one();
  }
  return solutions;
}

// With many features a step takes many round trips, and the general solver is the quicker.
Index sharded_linear_start(const Problem& given, Cluster& cluster, const LinearLimits& limits, ThreadPool& pool,
                           std::vector<double>& b) {
  if (!has_room_for_matrix(2 * cluster.features, cluster.shards)) return 0;
  LinearProblem problem = {given};
  problem.free_bias = true;
  const ShardedDesign A(problem, cluster, pool);
  LinearSolution solution;
  solve(A, limits, solution);
  if (solution.dual > -kInfinity) A.in_order(A.ask(Task::kept_b, 0, {}, nullptr), [&](Index v, double x) { b[v] = x; });
  return solution.steps;
}

}  // namespace widemargin::remote
