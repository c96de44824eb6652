#include "solver/kernel_matrix.h"

#include "qp/cholesky.h"
#include "solver/smo.h"

namespace widemargin {

KernelMatrix::KernelMatrix(Indices rows, Workspace& workspace) : rows_(rows), workspace_(workspace) {}

template <class Use>
void KernelMatrix::with_cache(Use use) const {
  if (std::get<0>(caches_)) use(*std::get<0>(caches_));
  if (std::get<1>(caches_)) use(*std::get<1>(caches_));
}

void KernelMatrix::drop_cache() {
  earlier_hits_ = cache_hits();
  cache<float>().reset();
  cache<double>().reset();
}

void KernelMatrix::use_f64() {
  if (!is_f32()) return;
  drop_cache();
  block_rows_.clear();
  precision_ = Precision::f64;
}

void KernelMatrix::release() {
  drop_cache();
  arena_.reset();
  block_rows_.clear();
  workspace_.block.reset();
}

void KernelMatrix::add(Product product, Precision precision) {
  const std::vector<Index> columns = kernel().columns_of({product.columns.begin(), product.columns.end()});
  product.columns = columns;
  if (precision == Precision::f32) {
    workspace_.f32->add(product);
  } else {
    workspace_.f64->add(product);
  }
}

void KernelMatrix::set_active(Indices rows) {
  if (!is_cached()) return;
  if (!arena_) arena_ = all_.borrow_arena();
  if (is_f32()) {
    if (!cache<float>())
      cache<float>().emplace(*workspace_.f32, rows_, all_.cache_bytes(), *arena_, all_.class_store(), pool());
    cache<float>()->set_active(rows);
  } else {
    if (!cache<double>()) cache<double>().emplace(*workspace_.f64, rows_, all_.cache_bytes(), *arena_, nullptr, pool());
    cache<double>()->set_active(rows);
  }
}

void KernelMatrix::add_at_active(const Product& product) {
  if (cache<float>()) {
    cache<float>()->add(product);
    return;
  }
  if (cache<double>()) {
    cache<double>()->add(product);
    return;
  }
  add(product, precision_);
}

double KernelMatrix::cycles_on_long_rows() const {
  double cycles = 0;
  with_cache([&](const auto& cache) {
    cycles = kCachedValueCycles * cache.values_read() + kernel().cycles() * cache.values_recomputed();
  });
  return cycles;
}

Index KernelMatrix::cache_hits() const {
  Index hits = earlier_hits_;
  with_cache([&](const auto& cache) { hits += cache.hits(); });
  return hits;
}

// In float64 the block shares its room with a factor of the same size. Each group may need padding.
Index KernelMatrix::max_block_size() const {
  const Index side = std::clamp<double>(std::sqrt(all_.block_bytes() / (is_f32() ? 4 : 16)), 128, kMaxSmoSize);
  return std::min(side / kPad * kPad - 2 * kPad, round_up(rows_.size(), kPad));
}

void KernelMatrix::with_blocks(std::vector<Subproblem>& sets, const std::function<void(Index)>& use) {
  if (sets.size() == 1) {
    if (sets[0].rows != block_rows_) {
      block_ = block(sets[0], workspace_);
      block_rows_ = sets[0].rows;
    }
    sets[0].block = block_;
    use(0);
    return;
  }
  block_rows_.clear();
  workspace_.block.reset();
  const double side = sets[0].size();
  pool().run(length(sets), 4 * side * side * length(sets), [&](Index k, int) {
    const auto workspace = all_.borrow();
    sets[k].block = block(sets[k], *workspace);
    use(k);
  });
}

Block KernelMatrix::block(const Subproblem& set, Workspace& workspace) {
  const PhaseTimer timer(pool().monitor(), "block");
  const Index q = set.size();
  if (is_f32()) {
    float* const values = reinterpret_cast<float*>(all_.reserve_block(workspace, sizeof(float) * q * q));
    fill_block(set.rows, *workspace.f32, values, nullptr);
    return {values};
  }
  const Index bytes = sizeof(double) * (q * q + Cholesky::storage_size(q));
  double* const values = reinterpret_cast<double*>(all_.reserve_block(workspace, bytes));
  if (is_small_) workspace.block_errors.resize(q);
  double* const errors = is_small_ ? workspace.block_errors.data() : nullptr;
  if (source_.tile) {
    source_.tile->assemble(source_.i, source_.j, set.split < q ? set.split : source_.first_size, q, values, errors);
  } else {
    fill_block(set.rows, *workspace.f64, values, errors);
  }
  return {nullptr, values, values + q * q};
}

template <class Real>
void KernelMatrix::fill_block(Indices rows, Evaluator<Real>& evaluator, Real* out, double* errors) {
  if (cache<Real>()) return cache<Real>()->block(rows, evaluator, out);
  std::vector<Real*> lines(rows.size());
  for (Index i = 0; i < rows.size(); ++i) lines[i] = out + i * rows.size();
  evaluator.square(kernel().columns_of({rows.begin(), rows.end()}), lines.data(), errors);
}

std::vector<double> KernelMatrix::exact_block(Indices rows) {
  std::vector<double> values(rows.size() * rows.size());
  std::vector<double*> lines(rows.size());
  for (Index i = 0; i < rows.size(); ++i) lines[i] = &values[i * rows.size()];
  workspace_.f64->square(kernel().columns_of({rows.begin(), rows.end()}), lines.data(), nullptr);
  return values;
}

std::vector<double> KernelMatrix::rough_block(Indices rows, Indices columns) {
  std::vector<double> values(rows.size() * columns.size());
  for_each_rough_row(rows, columns, [&](Index r, const double* line) {
    std::copy_n(line, columns.size(), &values[r * columns.size()]);
  });
  return values;
}

void KernelMatrix::for_each_rough_row(Indices rows, Indices columns,
                                      const std::function<void(Index, const double*)>& visit) {
  const std::vector<Index> own_rows = kernel().columns_of({rows.begin(), rows.end()});
  const std::vector<Index> own_columns = kernel().columns_of({columns.begin(), columns.end()});
  if (workspace_.f32) {
    workspace_.f32->for_each_row(own_rows, own_columns, visit);
    return;
  }
  workspace_.f64->for_each_row(own_rows, own_columns, visit);
}

}  // namespace widemargin
