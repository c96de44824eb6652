#include "train/training.h"

#include <stdexcept>

#include "common/pairs.h"
#include "kernel/class_blocks.h"
#include "qp/optimality.h"
#include "train/calibration.h"
#include "train/scheduler.h"
#include "train/solve.h"
#include "train/stalls.h"

namespace widemargin {
namespace {

constexpr double kCyclesPerVariable = 1e3;  // of a solve, at the very least
constexpr double kCertain = 40;             // log odds at which a sigmoid is 0 or 1 in float64
constexpr const char* kNotFinite =
    "The dual coefficients or intercepts are not finite, because the targets, C or the weights are too large for "
    "float64. Scale them down.";

// One thread's memory for the pair at hand.
struct alignas(64) PairScratch {
  Sample sample;
  Dual dual;
  ClassBlocks::Tile tile;
};

// A stalled problem's solution with a smaller C, judged by the problem itself.
DecisionFunction after_stall(const Formulation& formulation, Dual& dual, KernelMatrix& matrix, Solution& solution) {
  std::array<double, 2> levels;
  const bool is_replaced = formulation.may_reduce_C && reduce_C(dual, matrix, solution, levels);
  DecisionFunction f = decision_function(formulation.type, dual, solution);
  if (!is_replaced) return f;
  Optimality kkt(dual, solution.b.data(), solution.gradient.data());
  kkt.levels = levels;
  f.bias = (dual.split < dual.size() ? (levels[0] + levels[1]) / 2 : levels[0]) + dual.offset;
  f.violation = kkt.excess_up() + kkt.excess_down();
  f.gap = duality_gap(dual, solution, levels);
  return f;
}

class Trainer {
 public:
  Trainer(const TrainingSet& data, const Formulation& formulation, const Kernel& kernel, const Settings& settings,
          const Fit& fit, int threads, Monitor& monitor)
      : data_(data),
        formulation_(formulation),
        kernel_(kernel),
        settings_(settings),
        fit_(fit),
        threads_(threads),
        monitor_(monitor),
        class_of_(data.rows),
        starts_(data.classes + 1) {
    for (Index i = 0; i < data.rows; ++i) {
      class_of_[i] = !(data.weights[i] > 0) ? -1 : data.labels ? data.labels[i] : 0;
      if (class_of_[i] >= 0) ++starts_[class_of_[i] + 1];
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    std::vector<Index> next = starts_;
    for (Index i = 0; i < data.rows; ++i) {
      if (class_of_[i] >= 0) fit.support[next[class_of_[i]]++] = i;
    }
    order_ = {fit.support, starts_.back()};
  }

  Report run() {
    std::vector<Pair> pairs = data_.classes > 2 ? solve_small_pairs() : std::vector<Pair>{{0, data_.classes - 1}};
    solve_each(std::move(pairs));
    keep_support();
    return report_;
  }

 private:
  // A model without classes is the pair {0, 0}.
  struct Pair {
    Index i, j;
  };

  Index size_of(Index c) const { return starts_[c + 1] - starts_[c]; }
  Index size_of(Pair pair) const { return size_of(pair.i) + (pair.i == pair.j ? 0 : size_of(pair.j)); }
  Index output_of(Pair pair) const { return pair.i == pair.j ? 0 : pair_index(pair.i, pair.j, data_.classes); }
  bool is_wanted(Pair pair) const { return !data_.wanted || data_.wanted[output_of(pair)]; }
  Index solves() const { return data_.folds ? 1 + kFolds : 1; }

  // Calls visit(place among the grouped rows, line of coefficients, sign) for each row of the pair.
  template <class Visit>
  void for_each_row(Pair pair, Visit visit) const {
    for (Index s = starts_[pair.i]; s < starts_[pair.i + 1]; ++s) visit(s, pair.j - (pair.j > pair.i), 1.0);
    for (Index s = starts_[pair.j]; s < starts_[pair.j + 1] && pair.i != pair.j; ++s) visit(s, pair.i, -1.0);
  }

  // Solves the pairs of two small classes, a tile of them at a time. Returns the other pairs.
  std::vector<Pair> solve_small_pairs() {
    const Index largest = kernel_.small_problem(settings_.tuning) / 2;
    ClassBlocks blocks(order_, starts_, largest, (settings_.cache_bytes - kernel_.stored_bytes()) / 2);
    const Index groups = blocks.groups();
    std::vector<Pair> own, between, others;
    for (Index a = 0; a < groups; ++a) {
      own.push_back({a, a});
      for (Index b = a + 1; b < groups; ++b) between.push_back({a, b});
    }
    double cycles = 0;
    for (Index i = 0; i < data_.classes; ++i) {
      for (Index j = i + 1; j < data_.classes; ++j) {
        if (!is_wanted({i, j})) continue;
        if (blocks.has(i) && blocks.has(j)) {
          cycles += solves() * kCyclesPerVariable * size_of({i, j}) + 2 * kernel_.cycles() * size_of(i) * size_of(j);
        } else if (size_of(i) > 0 && size_of(j) > 0) {
          others.push_back({i, j});
        } else {
          leave_out({i, j});
        }
      }
    }
    if (cycles == 0) return others;
    Scheduler scheduler(std::max(groups, length(between)), 2 * largest, kernel_, settings_, {}, threads_, monitor_);
    std::vector<PairScratch> scratch(scheduler.threads());
    for (const std::vector<Pair>* tiles : {&own, &between}) {
      run_tasks(scheduler, length(*tiles), cycles, [&](Index t, Workspace& workspace, int thread, Report& report) {
        const auto [a, b] = (*tiles)[t];
        if (!is_late()) scratch[thread].tile.compute(blocks, a, b, *workspace.f64, kernel_.may_be_asymmetric());
        for (const Index i : blocks.classes_of(a)) {
          for (const Index j : blocks.classes_of(b)) {
            if (i < j && is_wanted({i, j})) solve_pair({i, j}, workspace, scratch[thread], true, report);
          }
        }
      });
    }
    return others;
  }

  void solve_each(std::vector<Pair> pairs) {
    if (pairs.empty()) return;
    // The largest go first, so that the threads finish together.
    std::stable_sort(pairs.begin(), pairs.end(), [&](Pair a, Pair b) { return size_of(a) > size_of(b); });
    double cycles = 0;
    for (const Pair pair : pairs) cycles += solves() * kCyclesPerVariable * size_of(pair);
    const Index variables = size_of(pairs[0]) * (formulation_.type == SvmType::nu_svr ? 2 : 1);
    Scheduler scheduler(length(pairs), variables, kernel_, settings_, data_.classes > 2 ? class_of_ : Indices(),
                        threads_, monitor_);
    std::vector<PairScratch> scratch(scheduler.threads());
    run_tasks(scheduler, length(pairs), cycles, [&](Index t, Workspace& workspace, int thread, Report& report) {
      solve_pair(pairs[t], workspace, scratch[thread], false, report);
    });
  }

  // The tasks' reports are added up in a fixed order.
  template <class Task>
  void run_tasks(Scheduler& scheduler, Index count, double cycles, Task task) {
    std::vector<Report> reports(count);
    scheduler.run(count, cycles, [&](Index t, Workspace& workspace, int thread) {
      Report report;
      report.kernel_values = -workspace.values_computed();
      task(t, workspace, thread, report);
      report.kernel_values += workspace.values_computed();
      reports[t] = report;
    });
    for (const Report& report : reports) report_.add(report);
  }

  // With many pairs, even a solve that ends at once is too slow once the time is up.
  bool is_late() const { return data_.classes > 2 && monitor_.seconds_left() <= 0; }

  void solve_pair(Pair pair, Workspace& workspace, PairScratch& scratch, bool from_tile, Report& report) {
    if (is_late()) return keep_start(pair, report);
    Sample& sample = scratch.sample;
    gather_sample(pair, sample);
    Dual& dual = scratch.dual;
    dual.pose(formulation_, sample);
    KernelMatrix matrix(dual.rows, workspace);
    if (from_tile) matrix.take_block_from(scratch.tile, pair.i, pair.j, size_of(pair.i));
    Solution solution = solve(dual, matrix);
    const DecisionFunction f = solution.status == Status::stalled
                                   ? after_stall(formulation_, dual, matrix, solution)
                                   : decision_function(formulation_.type, dual, solution);
    if (!std::isfinite(f.bias + largest_size(f.coefficients))) throw std::domain_error(kNotFinite);
    const Index output = output_of(pair);
    const double* coefficient = f.coefficients.data();
    for_each_row(pair, [&](Index s, Index line, double) {
      if (*coefficient != 0) fit_.coefficients[line * order_.size() + s] = *coefficient;  // untouched pages are free
      ++coefficient;
    });
    fit_.intercepts[output] = f.bias;
    fit_.squared_norms[output] = squared_norm(dual, solution);
    fit_.steps[output] = solution.steps;
    fit_.statuses[output] = f.has_margin ? static_cast<std::uint8_t>(solution.status) : kNoMargin;
    report.add({f.violation, solution.rounding, solution.tolerance, f.gap, 0, 0, f.epsilon});
    if (data_.folds) calibrate_pair(output, dual, solution, f.bias, matrix, report);
    report.uncertified += fit_.statuses[output] != 0;
    monitor_.finish_one();
  }

  void gather_sample(Pair pair, Sample& sample) const {
    const Index n = size_of(pair);
    sample.rows.resize(n), sample.y.resize(n), sample.weights.resize(n), sample.start.resize(data_.start ? n : 0);
    Index v = 0;
    for_each_row(pair, [&](Index s, Index line, double sign) {
      const Index row = sample.rows[v] = order_[s];
      sample.y[v] = data_.y ? data_.y[row] : sign;
      if (data_.start) sample.start[v] = data_.start[line * data_.rows + row];
      sample.weights[v++] = data_.weights[row];
    });
  }

  // The probabilities rely on the folds, so those must be certified too.
  void calibrate_pair(Index output, const Dual& dual, const Solution& solution, double bias, KernelMatrix& matrix,
                      Report& report) {
    const auto solve_fold = [&](const Problem& problem) {
      Solution fold = solve(problem, matrix);
      if (fit_.statuses[output] == 0) fit_.statuses[output] = static_cast<std::uint8_t>(fold.status);
      if (fold.status != Status::converged) report.add({fold.violation, fold.rounding});
      return fold;
    };
    const Sigmoid sigmoid = calibrate(dual, solution, bias, gather(data_.folds, dual.rows),
                                      gather(data_.prior_weights, dual.rows), data_.prior_rows, solve_fold);
    set_sigmoid(output, sigmoid);
  }

  void set_sigmoid(Index output, Sigmoid sigmoid) {
    if (data_.folds) fit_.sigmoids[output] = sigmoid.A, fit_.sigmoids[data_.outputs() + output] = sigmoid.B;
  }

  void keep_start(Pair pair, Report& report) {
    const Index output = output_of(pair);
    if (data_.start) {
      for_each_row(pair, [&](Index s, Index line, double) {
        fit_.coefficients[line * order_.size() + s] = data_.start[line * data_.rows + order_[s]];
      });
    }
    if (data_.start_intercepts) fit_.intercepts[output] = data_.start_intercepts[output];
    fit_.statuses[output] = static_cast<std::uint8_t>(Status::time_limit);
    set_sigmoid(output, {-1, 0});
    report.add({kInfinity, 0, 0, kInfinity, 0, 1});
  }

  // The sigmoid is certain too, for programs that do not know that a class has no weight.
  void leave_out(Pair pair) {
    const double score = size_of(pair.i) > 0 ? 1 : -1;
    fit_.intercepts[output_of(pair)] = score;
    set_sigmoid(output_of(pair), {0, -kCertain * score});
  }

  // Closes up the rows whose coefficients are all zero.
  void keep_support() {
    const Index n = order_.size(), lines = std::max<Index>(data_.classes - 1, 1);
    std::vector<char> is_used(n);
    for (Index line = 0; line < lines; ++line) {
      for (Index s = 0; s < n; ++s) is_used[s] |= fit_.coefficients[line * n + s] != 0;
    }
    const std::vector<Index> used = indices_where(n, [&](Index s) { return is_used[s]; });
    const Index count = length(used);
    for (Index line = 0; line < lines && count < n; ++line) {
      for (Index m = 0; m < count; ++m) fit_.coefficients[line * count + m] = fit_.coefficients[line * n + used[m]];
    }
    for (Index m = 0; m < count; ++m) ++fit_.class_sizes[class_of_[fit_.support[m] = order_[used[m]]]];
  }

  const TrainingSet& data_;
  const Formulation& formulation_;
  const Kernel& kernel_;
  const Settings& settings_;
  const Fit& fit_;
  const int threads_;
  Monitor& monitor_;
  std::vector<Index> class_of_;  // -1 for a row that is left out
  std::vector<Index> starts_;    // where each class begins in `order_`
  Indices order_;                // the rows of each class in turn, kept in the fit's `support` until the end
  Report report_;
};

}  // namespace

void Report::add(const Report& other) {
  violation = std::max(violation, other.violation);
  rounding = std::max(rounding, other.rounding);
  tolerance = std::max(tolerance, other.tolerance);
  gap += other.gap;
  kernel_values += other.kernel_values;
  uncertified += other.uncertified;
  epsilon += other.epsilon;
}

Report train(const TrainingSet& data, const Formulation& formulation, const Kernel& kernel, const Settings& settings,
             const Fit& fit, int threads, Monitor& monitor) {
  return Trainer(data, formulation, kernel, settings, fit, threads, monitor).run();
}

Solution solve_alone(const Problem& problem, const Kernel& kernel, const Settings& settings, int threads,
                     Monitor& monitor) {
  Solution solution;
  Scheduler(1, problem.size(), kernel, settings, {}, threads, monitor).run(1, 0, [&](Index, Workspace& workspace, int) {
    KernelMatrix matrix(problem.rows, workspace);
    solution = solve(problem, matrix);
  });
  return solution;
}

}  // namespace widemargin
