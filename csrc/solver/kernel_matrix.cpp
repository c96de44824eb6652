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

void KernelMatrix::stop_caching() {
  pool().monitor().note("dropped_cache");
  drop_cache();
  arena_.reset();
  is_cached_ = false;
}

void KernelMatrix::use_f64() {
  if (!is_f32()) return;
  drop_cache();
  block_rows_.clear();
  precision_ = Precision::f64;
}

void KernelMatrix::take_block_from(const ClassBlocks::Tile& tile, Index i, Index j) {
  source_ = {&tile, i, j};
  precision_ = tile.is_f32() ? Precision::f32 : Precision::f64;
}

void KernelMatrix::avoid_whole_block() {
  is_lazy_ = is_small_ && kernel().lazy_share(rows_.size(), settings().tuning) > 0;
}

void KernelMatrix::add_f32_errors(const double* b, double* errors) const {
  source_.tile->add_f32_errors(source_.i, source_.j, workspace_.f32->error_form(), b, errors);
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

bool KernelMatrix::has_room_for_all_rows() {
  const Index most = std::min(kernel().whole_problem(settings().tuning), kMaxSmoSize);
  return rows_.size() <= most && cache<float>() && cache<float>()->has_room_for_all();
}

bool KernelMatrix::has_rows_at_hand() const {
  return kernel().has_cheap_rows(settings().tuning) || std::get<0>(caches_)->has_all();
}

// In float64 the block shares its room with a factor of the same size. Each group may need padding.
Index KernelMatrix::max_block_size() const {
  const Index side = std::clamp<double>(std::sqrt(all_.block_bytes() / (is_f32() ? 4 : 16)), 128, kMaxSmoSize);
  return std::min(side / kPad * kPad - 2 * kPad, round_up(rows_.size(), kPad));
}

void KernelMatrix::with_blocks(std::vector<Subproblem>& sets, const std::function<void(Index)>& use) {
  if (sets[0].kind == Subproblem::Kind::first_whole || sets[0].kind == Subproblem::Kind::whole) {
    sets[0].block = block_of_cached_rows(sets[0].rows);
    use(0);
    return;
  }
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
  if (is_f32() && !source_.tile) {
    // Rows whose starts are an even number of cache lines apart would compete for a part of the cache's sets.
    const Index stride = q | kPad;
    float* const values = reinterpret_cast<float*>(all_.reserve_block(workspace, sizeof(float) * q * stride));
    fill_block(set.rows, *workspace.f32, values, stride, nullptr);
    return {values, nullptr, nullptr, stride};
  }
  const Index bytes = sizeof(double) * (q * q + Cholesky::storage_size(q));
  double* const values = reinterpret_cast<double*>(all_.reserve_block(workspace, bytes));
  if (is_small_) workspace.block_errors.resize(q);
  double* const errors = is_small_ ? workspace.block_errors.data() : nullptr;
  if (source_.tile) {
    Evaluator<double>* const exact = source_.tile->is_f32() && !is_f32() ? workspace.f64.get() : nullptr;
    source_.tile->assemble(source_.i, source_.j, set.split < q ? set.split : 0, q, exact, values, errors);
  } else if (is_lazy_) {
    begin_lazy_block(set.rows, values, errors);
    return {nullptr, values, values + q * q, q, nullptr, &lazy_rows_};
  } else if (const Index half = set.split;
             2 * half == q && std::equal(&set.rows[0], &set.rows[half], &set.rows[half])) {
    // Nu-SVR has each row in both groups.
    fill_block(Indices(set.rows).slice(0, half), *workspace.f64, values, q, errors);
    for (Index i = 0; i < half; ++i) std::copy_n(values + i * q, half, values + i * q + half);
    std::copy_n(values, half * q, values + half * q);
    if (errors) std::copy_n(errors, half, errors + half);
  } else {
    fill_block(set.rows, *workspace.f64, values, q, errors);
  }
  return {nullptr, values, values + q * q, q};
}

void KernelMatrix::begin_lazy_block(const std::vector<Index>& rows, double* values, double* errors) {
  pool().monitor().note("lazy_block");
  const Index q = length(rows);
  Columns<double>& columns = workspace_.block_columns;
  workspace_.f64->pack(rows, columns);
  std::copy_n(columns.errors.begin(), q, errors);
  lazy_rows_.is_written.assign(q, false);
  lazy_rows_.diagonal.assign(q, 1);
  if (const LinearRows* const linear = kernel().linear_rows()) {
    for (Index i = 0; i < q; ++i) lazy_rows_.diagonal[i] = linear->squared_norm(rows[i]);
  } else if (!kernel().is_radial()) {
    workspace_.f64->diagonal(rows, lazy_rows_.diagonal.data());
  }
  rows_written_ = 0;
  lazy_rows_.write = [this, values, q, &columns](Index i) {
    if (rows_written_ >= settings().tuning.abandoned_lazy_share * q) {
      fill_block(columns.rows, *workspace_.f64, values, q, nullptr);
      lazy_rows_.is_written.assign(q, true);
      rows_written_ = q;
      return;
    }
    workspace_.f64->fill_row(columns.rows[i], columns, values + i * q);
    lazy_rows_.is_written[i] = true;
    ++rows_written_;
  };
}

Block KernelMatrix::block_of_cached_rows(const std::vector<Index>& rows) {
  const PhaseTimer timer(pool().monitor(), "block");
  KernelCache<float>& all = *cache<float>();
  pool().monitor().note(kernel().has_cheap_rows(settings().tuning) ? "lazy_rows" : "whole_problem");
  if (!has_rows_at_hand()) all.fill_all();
  if (rows != cached_rows_.rows) {
    cached_rows_ = {rows, std::vector<float>(rows.size(), 1), [this](Index i) { return cache<float>()->row_at(i); }};
    if (!kernel().is_radial()) all.diagonal(cached_rows_.diagonal.data());
  }
  Block block;
  block.cached = &cached_rows_;
  return block;
}

template <class Real>
void KernelMatrix::fill_block(Indices rows, Evaluator<Real>& evaluator, Real* out, Index stride, double* errors) {
  std::vector<Real*> lines(rows.size());
  for (Index i = 0; i < rows.size(); ++i) lines[i] = out + i * stride;
  if (cache<Real>()) {
    cache<Real>()->block(rows, evaluator, lines.data());
  } else {
    evaluator.square(kernel().columns_of({rows.begin(), rows.end()}), lines.data(), errors);
  }
}

void KernelMatrix::exact_block(Indices rows, double* out) {
  std::vector<double*> lines(rows.size());
  for (Index i = 0; i < rows.size(); ++i) lines[i] = out + i * rows.size();
  workspace_.f64->square(kernel().columns_of({rows.begin(), rows.end()}), lines.data(), nullptr);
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
