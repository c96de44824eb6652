#include "train/training.h"

#include <deque>
#include <stdexcept>

#include "kernel/caches/class_blocks.h"
#include "qp/optimality.h"
#include "train/calibration.h"
#include "train/dual_solver.h"
#include "train/stalls.h"

namespace widemargin {
namespace {

constexpr const char* kNotFinite =
    "The dual coefficients or intercepts are not finite, because the targets, C or the weights are too large for "
    "float64. Scale them down.";

// One task's memory for the pair at hand.
struct alignas(64) PairScratch {
  Sample sample;
  Dual dual;
  ClassBlocks::Tile tile;
};

// A stalled problem's solution with a smaller C, judged by the problem itself.
DecisionFunction after_stall(const Formulation& formulation, Dual& dual, DualSolver& solver, Solution& solution) {
  std::array<double, 2> levels;
  const bool is_replaced = formulation.may_reduce_C && reduce_C(dual, solver, solution, levels);
  DecisionFunction f = decision_function(formulation.type, dual, solution);
  if (!is_replaced) return f;
  Optimality kkt(dual, solution.b.data(), solution.gradient.data());
  kkt.levels = levels;
  f.bias = (dual.split < dual.size() ? (levels[0] + levels[1]) / 2 : levels[0]) + dual.offset;
  f.violation = kkt.excess_up() + kkt.excess_down();
  f.gap = duality_gap(dual, solution, levels);
  return f;
}

// Each row's class, or -1 for one that is left out.
std::vector<Index> classes_of_rows(const TrainingSet& data) {
  std::vector<Index> class_of(data.rows);
  for (Index i = 0; i < data.rows; ++i) class_of[i] = !(data.weights[i] > 0) ? -1 : data.labels ? data.labels[i] : 0;
  return class_of;
}

std::vector<Index> sizes_of_classes(Indices class_of, Index classes) {
  std::vector<Index> sizes(classes);
  for (const Index c : class_of) {
    if (c >= 0) ++sizes[c];
  }
  return sizes;
}

class Trainer {
 public:
  Trainer(const Job& job, const Kernel& kernel, remote::Cluster* cluster, const Settings& settings, ThreadPool& pool)
      : data_(job.data),
        formulation_(job.formulation),
        kernel_(kernel),
        cluster_(cluster),
        settings_(settings),
        fit_(data_),
        pool_(pool),
        class_of_(classes_of_rows(data_)),
        layout_(sizes_of_classes(class_of_, data_.classes)) {
    std::vector<Index> next = layout_.starts();
    for (Index i = 0; i < data_.rows; ++i) {
      if (class_of_[i] < 0) continue;
      fit_.support[next[class_of_[i]]] = i;
      ++next[class_of_[i]];
    }
    order_ = {fit_.support.data(), layout_.items()};
  }

  // Solves the pairs that share blocks of values, and returns the others.
  std::vector<Pair> begin() {
    if (data_.classes <= 2) {
      // The steps read about twice as many rows as the support has, which nu tells.
      const bool follows_nu = formulation_.type == SvmType::nu_svc || formulation_.type == SvmType::one_class;
      avoids_blocks_ =
          !cluster_ && follows_nu && 2 * formulation_.nu < kernel_.lazy_share(order_.size(), settings_.tuning);
      return {{0, data_.classes - 1}};
    }
    avoids_blocks_ = !cluster_ && are_classes_apart();
    return solve_small_pairs();
  }

  // Any number of threads may solve different pairs at once.
  Report solve(Pair pair, Workspace& workspace, PairScratch& scratch) {
    Report report;
    solve_pair(pair, workspace, scratch, false, report);
    return report;
  }

  void add(const Report& report) { fit_.report.add(report); }

  Fit finish() {
    keep_support();
    return std::move(fit_);
  }

  Index variables_of(Pair pair) const { return size_of(pair) * (formulation_.type == SvmType::nu_svr ? 2 : 1); }
  double cycles_of(Pair pair) const { return solves() * kLeastCyclesPerVariable * size_of(pair); }
  // Each row's class or -1, if there are several pairs.
  Indices class_of() const { return data_.classes > 2 ? class_of_ : Indices(); }

 private:
  Index size_of(Index c) const { return layout_.size_of(c); }
  Index size_of(Pair pair) const { return layout_.size_of(pair); }
  Index output_of(Pair pair) const { return layout_.output_of(pair); }
  bool is_wanted(Pair pair) const { return !data_.wanted || data_.wanted[output_of(pair)]; }
  Index solves() const { return data_.folds ? 1 + kFolds : 1; }

  // Whether a few small pairs, solved on trial, have needed few of their values.
  bool are_classes_apart() {
    constexpr Index kMostTrials = 8, kPairsPerTrial = 20;
    const Tuning& tuning = settings_.tuning;
    const Index k = data_.classes, trials = std::min(data_.outputs() / kPairsPerTrial, kMostTrials);
    const Index usual_size = 2 * order_.size() / k, largest = kernel_.small_problem(tuning);
    // The folds of a calibration need about as many values again.
    const double allowed = kernel_.lazy_pair_share(usual_size, tuning) / (data_.folds ? 2 : 1);
    double spare = trials * allowed;
    if (usual_size > largest || spare == 0) return false;
    Workspaces workspaces(kernel_, settings_, 1, largest, {}, pool_);
    const auto workspace = workspaces.borrow();
    const auto scratch = scratch_.borrow();
    for (Index t = 0; t < trials && spare > 0; ++t) {
      const Index i = t * (k - 1) / trials;
      const Pair pair = {i, i + 1 + static_cast<Index>(scramble(t) % (k - 1 - i))};
      if (size_of(pair.i) == 0 || size_of(pair.j) == 0 || size_of(pair) > largest) {
        spare -= allowed;
        continue;
      }
      gather_sample(pair, scratch->sample);
      scratch->dual.pose(formulation_, scratch->sample);
      DualSolver solver(scratch->dual.rows, *workspace, nullptr);
      solver.matrix().avoid_whole_block();
      const Index before = workspace->values_computed();
      solver.solve(scratch->dual);
      spare -= (workspace->values_computed() - before) / std::pow(size_of(pair), 2);
    }
    return spare > 1e-9;  // which is not rounding
  }

  // Solves the pairs of two small classes, a tile of them at a time. Returns the other pairs.
  std::vector<Pair> solve_small_pairs() {
    const Index largest = cluster_ || avoids_blocks_ ? 0 : kernel_.small_problem(settings_.tuning) / 2;
    ClassBlocks blocks(order_, layout_.starts(), largest, (settings_.cache_bytes - kernel_.stored_bytes()) / 2);
    const Index groups = blocks.groups();
    std::vector<Pair> own, between, others;
    for (Index a = 0; a < groups; ++a) {
      own.push_back({a, a});
      for (Index b = a + 1; b < groups; ++b) between.push_back({a, b});
    }
    double cycles = 0, pairs = 0, values = 0;
    for (Index i = 0; i < data_.classes; ++i) {
      for (Index j = i + 1; j < data_.classes; ++j) {
        if (!is_wanted({i, j})) continue;
        if (blocks.has(i) && blocks.has(j)) {
          cycles += cycles_of({i, j}) + 2 * kernel_.cycles() * size_of(i) * size_of(j);
          values += size_of(i) * size_of(j);
          ++pairs;
        } else if (size_of(i) > 0 && size_of(j) > 0) {
          others.push_back({i, j});
        } else {
          leave_out({i, j});
        }
      }
    }
    if (cycles == 0) return others;
    monitor_.note("class_blocks");
    Workspaces workspaces(kernel_, settings_, std::max(groups, length(between)), 2 * largest, {}, pool_);
    const Tuning& tuning = settings_.tuning;
    const double saved = kernel_.cycles_saved_by_f32();
    const bool tries_f32 = !settings_.exact_gradient && saved >= tuning.cycles_worth_f32 &&
                           saved * values >= tuning.pair_cycles_worth_f32 * pairs;
    const Index trials = tries_f32 ? std::ceil(tuning.f32_trial_share * length(between)) : 0;
    solve_tiles(blocks, own, tries_f32, cycles, workspaces);
    const double f32_share = solve_tiles(blocks, Span<Pair>(between).slice(0, trials), true, cycles, workspaces);
    const bool keeps_f32 = tries_f32 && f32_share >= tuning.least_f32_share;
    solve_tiles(blocks, Span<Pair>(between).slice(trials, length(between)), keeps_f32, cycles, workspaces);
    fit_.report.kernel_values += workspaces.values_computed();
    return others;
  }

  // Each tile is a pair of groups. Returns the share of their pairs of classes that float32 was enough for.
  double solve_tiles(ClassBlocks& blocks, Span<Pair> tiles, bool tries_f32, double cycles, Workspaces& workspaces) {
    std::atomic<Index> solved{0}, in_f32{0};
    std::vector<Report> reports(tiles.size());
    workspaces.run(tiles.size(), cycles, [&](Index t, Workspace& workspace) {
      const auto [a, b] = tiles[t];
      const auto scratch = scratch_.borrow();
      if (!is_late()) compute_tile(blocks, a, b, tries_f32, workspace, scratch->tile);
      Report report;
      for (const Index i : blocks.classes_of(a)) {
        for (const Index j : blocks.classes_of(b)) {
          if (i >= j || !is_wanted({i, j})) continue;
          in_f32 += solve_pair({i, j}, workspace, *scratch, true, report) == Precision::f32;
          ++solved;
        }
      }
      reports[t] = report;
    });
    for (const Report& report : reports) add(report);
    monitor_.note("float32_class_blocks", in_f32);
    return solved > 0 ? 1.0 * in_f32 / solved : 1;
  }

  void compute_tile(ClassBlocks& blocks, Index a, Index b, bool tries_f32, Workspace& workspace,
                    ClassBlocks::Tile& tile) const {
    const PhaseTimer timer(monitor_, "block");
    if (a == b) {
      tile.compute_within(blocks, a, *workspace.f64, tries_f32 ? workspace.f32.get() : nullptr);
    } else if (tries_f32) {
      tile.compute_between(blocks, a, b, *workspace.f32, false);
    } else {
      tile.compute_between(blocks, a, b, *workspace.f64, kernel_.may_be_asymmetric());
    }
  }

  // With many pairs, even a solve that ends at once is too slow once the time is up.
  bool is_late() const { return data_.classes > 2 && monitor_.seconds_left() <= 0; }

  // Returns the precision that the solve ended in.
  Precision solve_pair(Pair pair, Workspace& workspace, PairScratch& scratch, bool from_tile, Report& report) {
    if (is_late()) {
      keep_start(pair, report);
      return Precision::f64;
    }
    Sample& sample = scratch.sample;
    gather_sample(pair, sample);
    Dual& dual = scratch.dual;
    dual.pose(formulation_, sample);
    DualSolver solver(dual.rows, workspace, cluster_);
    if (from_tile) solver.matrix().take_block_from(scratch.tile, pair.i, pair.j);
    if (avoids_blocks_) solver.matrix().avoid_whole_block();
    Solution solution = solver.solve(dual);
    const DecisionFunction f = solution.status == Status::stalled
                                   ? after_stall(formulation_, dual, solver, solution)
                                   : decision_function(formulation_.type, dual, solution);
    if (!std::isfinite(f.bias + largest_size(f.coefficients))) throw std::domain_error(kNotFinite);
    const Index output = output_of(pair);
    const double* coefficient = f.coefficients.data();
    layout_.for_each_item(pair, [&](Index s, Index line, double) {
      if (*coefficient != 0) fit_.coefficients[line * order_.size() + s] = *coefficient;  // untouched pages are free
      ++coefficient;
    });
    fit_.intercepts[output] = f.bias;
    fit_.squared_norms[output] = squared_norm(dual, solution);
    fit_.steps[output] = solution.steps;
    fit_.statuses[output] = f.has_margin ? solution.status : Status::no_margin;
    report.add({f.violation, solution.rounding, solution.tolerance, f.gap, 0, f.epsilon});
    if (data_.folds) calibrate_pair(output, dual, solution, f.bias, solver, report);
    monitor_.finish_one();
    return solver.matrix().is_f32() ? Precision::f32 : Precision::f64;
  }

  void gather_sample(Pair pair, Sample& sample) const {
    const Index n = size_of(pair);
    sample.rows.resize(n);
    sample.y.resize(n);
    sample.weights.resize(n);
    sample.start.resize(data_.start ? n : 0);
    Index v = 0;
    layout_.for_each_item(pair, [&](Index s, Index line, double sign) {
      const Index row = order_[s];
      sample.rows[v] = row;
      sample.y[v] = data_.y ? data_.y[row] : sign;
      if (data_.start) sample.start[v] = data_.start[line * data_.rows + row];
      sample.weights[v] = data_.weights[row];
      ++v;
    });
  }

  // The probabilities rely on the folds, so those must be certified too.
  void calibrate_pair(Index output, const Dual& dual, const Solution& solution, double bias, DualSolver& solver,
                      Report& report) {
    const Calibration calibration = calibrate(dual, solution, bias, gather(data_.folds, dual.rows),
                                              gather(data_.prior_weights, dual.rows), data_.prior_rows, solver);
    if (fit_.statuses[output] == Status::converged) fit_.statuses[output] = calibration.status;
    report.add({calibration.violation, calibration.rounding});
    set_sigmoid(output, calibration.sigmoid);
  }

  void set_sigmoid(Index output, Sigmoid sigmoid) {
    if (!data_.folds) return;
    fit_.sigmoids[output] = sigmoid.A;
    fit_.sigmoids[data_.outputs() + output] = sigmoid.B;
  }

  void keep_start(Pair pair, Report& report) {
    const Index output = output_of(pair);
    if (data_.start) {
      layout_.for_each_item(pair, [&](Index s, Index line, double) {
        fit_.coefficients[line * order_.size() + s] = data_.start[line * data_.rows + order_[s]];
      });
    }
    if (data_.start_intercepts) fit_.intercepts[output] = data_.start_intercepts[output];
    fit_.statuses[output] = Status::time_limit;
    set_sigmoid(output, {-1, 0});
    report.add({kInfinity, 0, 0, kInfinity});
  }

  // The sigmoid is certain too, for programs that do not know that a class has no weight.
  void leave_out(Pair pair) {
    const double score = size_of(pair.i) > 0 ? 1 : -1;
    fit_.intercepts[output_of(pair)] = score;
    set_sigmoid(output_of(pair), {0, -kCertain * score});
  }

  // Closes up the rows whose coefficients are all zero.
  void keep_support() {
    const Index n = order_.size(), lines = line_count(data_.classes);
    std::vector<char> is_used(n);
    for (Index line = 0; line < lines; ++line) {
      for (Index s = 0; s < n; ++s) is_used[s] |= fit_.coefficients[line * n + s] != 0;
    }
    const std::vector<Index> used = indices_where(n, [&](Index s) { return is_used[s]; });
    const Index count = length(used);
    for (Index line = 0; line < lines && count < n; ++line) {
      for (Index m = 0; m < count; ++m) fit_.coefficients[line * count + m] = fit_.coefficients[line * n + used[m]];
    }
    for (Index m = 0; m < count; ++m) {
      const Index row = order_[used[m]];
      fit_.support[m] = row;
      ++fit_.class_sizes[class_of_[row]];
    }
    fit_.support.resize(count);
    fit_.coefficients.shrink(lines * count);
  }

  const TrainingSet& data_;
  const Formulation& formulation_;
  const Kernel& kernel_;
  remote::Cluster* const cluster_;  // null if the rows are in this process
  const Settings& settings_;
  Fit fit_;
  ThreadPool& pool_;
  Monitor& monitor_ = pool_.monitor();
  Recycler<PairScratch> scratch_;
  const std::vector<Index> class_of_;
  const PairLayout layout_;     // of `order_`
  Indices order_;               // the rows of each class in turn, kept in the fit's `support` until the end
  bool avoids_blocks_ = false;  // whether small problems compute only the values that they need
};

std::vector<Fit> train_all(const std::vector<Job>& jobs, const Kernel& kernel, remote::Cluster* cluster,
                           const Settings& settings, ThreadPool& pool) {
  struct Task {
    Index variables() const { return trainer->variables_of(pair); }

    Trainer* trainer;
    Pair pair;
  };
  std::deque<Trainer> trainers;
  std::vector<Task> tasks;
  double cycles = 0;
  for (const Job& job : jobs) {
    Trainer& trainer = trainers.emplace_back(job, kernel, cluster, settings, pool);
    for (const Pair pair : trainer.begin()) {
      tasks.push_back({&trainer, pair});
      cycles += trainer.cycles_of(pair);
    }
  }
  Index kernel_values = 0;
  if (!tasks.empty()) {
    // The largest go first, so that the threads finish together.
    std::stable_sort(tasks.begin(), tasks.end(), [](Task a, Task b) { return a.variables() > b.variables(); });
    const Indices class_of = jobs.size() == 1 ? trainers[0].class_of() : Indices();
    Workspaces workspaces(kernel, settings, length(tasks), tasks[0].variables(), class_of, pool);
    if (cluster) workspaces.run_in_turn();
    Recycler<PairScratch> scratch;
    std::vector<Report> reports(tasks.size());
    workspaces.run(length(tasks), cycles, [&](Index t, Workspace& workspace) {
      reports[t] = tasks[t].trainer->solve(tasks[t].pair, workspace, *scratch.borrow());
    });
    // Sums of reports take a fixed order.
    for (Index t = 0; t < length(tasks); ++t) tasks[t].trainer->add(reports[t]);
    kernel_values = workspaces.values_computed();
  }
  std::vector<Fit> fits;
  for (Trainer& trainer : trainers) {
    fits.push_back(trainer.finish());
    fits.back().report.kernel_values += kernel_values / length(jobs);
  }
  return fits;
}

}  // namespace

void Report::add(const Report& other) {
  violation = std::max(violation, other.violation);
  rounding = std::max(rounding, other.rounding);
  tolerance = std::max(tolerance, other.tolerance);
  gap += other.gap;
  kernel_values += other.kernel_values;
  epsilon += other.epsilon;
}

Fit::Fit(const TrainingSet& data)
    : support(data.rows),
      class_sizes(data.classes),
      coefficients(line_count(data.classes) * data.rows),
      intercepts(data.outputs()),
      squared_norms(data.outputs()),
      steps(data.outputs()),
      statuses(data.outputs()),
      sigmoids(data.folds ? 2 * data.outputs() : 0) {}

Status Fit::status() const {
  Status found = Status::converged;
  for (const Status each : statuses) {
    if (found == Status::converged || each == Status::no_margin) found = each;
  }
  return found;
}

std::vector<Fit> train(const std::vector<Job>& jobs, const Kernel& kernel, const Settings& settings, ThreadPool& pool) {
  return train_all(jobs, kernel, nullptr, settings, pool);
}

std::vector<Fit> train(const std::vector<Job>& jobs, remote::Cluster& cluster, Settings settings, ThreadPool& pool) {
  // What a cache holds affects rounding, so a shard's results would depend on which others share its worker.
  settings.tuning.switch_off("row_cache");
  return train_all(jobs, cluster.kernel(settings.tuning, pool), &cluster, settings, pool);
}

Solution solve_alone(const Problem& problem, const Kernel& kernel, const Settings& settings, ThreadPool& pool) {
  Workspaces workspaces(kernel, settings, 1, problem.size(), {}, pool);
  Solution solution;
  {
    const auto workspace = workspaces.borrow();
    DualSolver solver(problem.rows, *workspace, nullptr);
    solution = solver.solve(problem);
    solution.cache_hits = solver.matrix().cache_hits();
  }
  solution.kernel_values = workspaces.values_computed();
  return solution;
}

}  // namespace widemargin
