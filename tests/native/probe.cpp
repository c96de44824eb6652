// Sums and error bounds that the core uses within itself and never returns. probe.py compiles this and calls it.
// Each function adds to zeros, and returns -1 if the kernel has no float32 form on the data.
#include "kernel/caches/kernel_cache.h"
#include "kernel/kernel.h"
#include "kernel/tiles/tiled_evaluator.h"
#include "model/predictor.cpp"  // for its private templates
#include "simd/dispatch.h"

namespace widemargin {

// Float64, in C order or CSR.
struct ProbeMatrix {
  Matrix view() const {
    Matrix X = Matrix::dense(rows, columns, values);
    X.row_starts = row_starts;
    X.column_of = column_of;
    return X;
  }

  Index rows, columns;
  const double* values;
  const Index* row_starts;
  const std::int32_t* column_of;
};

struct ProbeFactor {
  Index term;
  double weight;  // of that term
  const char* family;
  double gamma, coef0;
  Index degree;
};

struct ProbeTask {
  Formula formula() const {
    Formula terms(factors[factor_count - 1].term + 1);
    for (const ProbeFactor& factor : Span<ProbeFactor>(factors, factor_count)) {
      terms[factor.term].weight = factor.weight;
      terms[factor.term].multiply(factor.family, factor.gamma, factor.coef0, factor.degree);
    }
    return terms;
  }

  ProbeMatrix X, queries;
  const ProbeFactor* factors;
  Index factor_count;
  const double* weights;
  double *sums, *errors;
};

extern "C" {

void choose_instruction_set(const char* name) { use_instruction_set(name); }

// K weights from float32 tiles, through the row cache if `is_cached`.
Index float32_product(const ProbeTask* task, bool is_cached) {
  Monitor monitor;
  ThreadPool pool(1, monitor);
  const Matrix X = task->X.view();
  const TilePair tiles(X, task->formula(), false, pool);
  if (!tiles.f32) return -1;
  TiledEvaluator<float> evaluator(*tiles.f32, nullptr, pool);
  const std::vector<Index> rows = first_indices(X.rows);
  const Product product{rows, rows, task->weights, task->sums, task->errors};
  if (is_cached) {
    Buffer<char> arena;
    KernelCache<float> cache(evaluator, rows, 1e8, arena, nullptr, pool);
    cache.set_active(rows);
    cache.add(product);
  } else {
    evaluator.add(product);
  }
  return 0;
}

// K weights as a fit's certificate takes it. Returns the kernel values computed.
Index float64_product(const ProbeTask* task, double allowance) {
  Monitor monitor;
  ThreadPool pool(1, monitor);
  const Matrix X = task->X.view();
  const auto kernel = formula_kernel(X, task->formula(), false, Tuning(), pool);
  const auto evaluator = kernel->f64_evaluator(pool);
  const std::vector<Index> rows = first_indices(X.rows);
  evaluator->add({rows, rows, task->weights, task->sums, task->errors, allowance});
  return evaluator->computed;
}

// The first pair's score of each query, as `predict` finds it in float32. All of X is in the first class.
Index float32_scores(const ProbeTask* task, Index classes) {
  Monitor monitor;
  ThreadPool pool(1, monitor);
  Support support;
  support.count = task->X.rows;
  support.vectors = task->X.view();
  support.class_sizes.resize(classes);
  support.class_sizes[0] = support.count;
  support.coefficients = task->weights;
  const Predictor predictor(Predictor::Form{support}, task->formula(), pool);
  if (!predictor.has_estimates()) return -1;
  const std::vector<Index> rows = first_indices(task->queries.rows);
  predictor.for_each_estimate(task->queries.view(), rows, pool, [&](Index row, auto output, std::vector<Index>&) {
    // A pair gets its tighter bound when its score is in doubt. Both must hold.
    const auto [sum, first_bound] = output(0, 1, 0);
    task->sums[row] = sum;
    task->errors[row] = std::min(first_bound, output(0, 1, -sum).second);
  });
  return 0;
}

}  // extern "C"
}  // namespace widemargin
