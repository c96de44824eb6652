#include "predict/float32_sums.h"

#include <stdexcept>

#include "kernel/gram.h"
#include "kernel/kernel.h"
#include "kernel/tiled_values.h"

namespace widemargin {
namespace {

std::unique_ptr<Tiles<float>> float32_tiles(const Matrix& X, const Formula& formula, ThreadPool& pool) {
  TilePair tiles(X, formula, false, pool);
  if (!tiles.f32) throw std::domain_error("The kernel has no float32 form on this data.");
  return std::move(tiles.f32);
}

}  // namespace

void float32_product(const Matrix& X, const Formula& formula, const double* weights, double cache_bytes, double* sums,
                     double* errors, ThreadPool& pool) {
  const auto tiles = float32_tiles(X, formula, pool);
  TiledValues<float> values(*tiles, X, pool);
  const std::vector<Index> rows = first_indices(X.rows);
  Buffer<char> arena;
  Gram<float> gram(values, rows, {cache_bytes, 0, nullptr, &arena}, pool);
  Change change;
  for (const Index i : rows) change.add(i, -weights[i]);
  gram.focus(rows);
  gram.update(change, sums, errors);
}

Index fit_product(const Matrix& X, const Formula& formula, const double* weights, bool in_f64, double allowance,
                  double* sums, double* errors, ThreadPool& pool) {
  const std::unique_ptr<Kernel> kernel = formula_kernel(X, formula, false, Tuning(), pool);
  const std::vector<Index> rows = first_indices(X.rows);
  const auto multiply = [&](auto values) {
    values->allowance = allowance;
    values->product(rows, rows, weights, sums, errors);
    return values->computed;
  };
  return in_f64 || !kernel->has_f32_values() ? multiply(kernel->f64_values(pool)) : multiply(kernel->f32_values(pool));
}

}  // namespace widemargin
