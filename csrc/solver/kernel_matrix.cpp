#include "solver/kernel_matrix.h"

#include "qp/cholesky.h"
#include "solver/smo.h"

namespace widemargin {

KernelMatrix::KernelMatrix(Indices rows, Workspace& workspace)
    : rows_(rows), workspace_(workspace), exact_(*workspace.f64, rows, {}, workspace.pool) {
  if (is_small()) return;
  if (workspace.f32) {
    f32_.emplace(*workspace.f32, rows, workspace.cache, workspace.pool);
  } else {
    use_f64();
  }
}

void KernelMatrix::use_f64() {
  earlier_hits_ = cache_hits();
  f32_.reset();
  block_variables_.clear();
  CachePlan plan = workspace_.cache;
  plan.store = nullptr;
  if (is_cached()) f64_.emplace(*workspace_.f64, rows_, plan, workspace_.pool);
}

// In float64 the block shares its room with a factor of the same size. Each group may need padding.
Index KernelMatrix::max_block_size() const {
  const Index side = std::clamp<double>(std::sqrt(workspace_.block_bytes / (is_f32() ? 4 : 16)), 128, kMaxSmoSize);
  return std::min(side / kPad * kPad - 2 * kPad, round_up(rows_.size(), kPad));
}

char* KernelMatrix::reserve_block(Index q) {
  const auto bytes_for = [&](Index side) {
    return is_f32() ? 4 * side * side : 8 * (side * side + Cholesky::storage_size(side));
  };
  // Allocators reuse a block of up to this size from fit to fit, where a larger one would be new pages each time.
  constexpr Index kReusedBytes = 28 << 20;
  const Index most = bytes_for(std::max(q, max_block_size() + 2 * kPad));
  return workspace_.block.reserve(bytes_for(q) <= kReusedBytes ? std::min(kReusedBytes, most) : most);
}

Block KernelMatrix::small_block(const std::vector<Index>& variables, Index split) {
  if (variables == block_variables_) return block_;
  const Index q = length(variables);
  double* const values = reinterpret_cast<double*>(workspace_.block.reserve(8 * (q * q + Cholesky::storage_size(q))));
  workspace_.block_errors.resize(q);
  if (source_.tile) {
    source_.tile->assemble(source_.i, source_.j, split < q ? split : source_.first_size, q, values,
                           workspace_.block_errors.data());
  } else {
    std::vector<double*> lines(q);
    for (Index i = 0; i < q; ++i) lines[i] = values + i * q;
    workspace_.f64->square(gather(rows_.begin(), variables), lines.data(), workspace_.block_errors.data());
  }
  block_variables_ = variables;
  return block_ = {nullptr, values, values + q * q};
}

Block KernelMatrix::block(const std::vector<Index>& variables) {
  if (variables == block_variables_) return block_;
  const Index q = length(variables);
  char* const room = reserve_block(q);
  if (f32_) {
    f32_->block(variables, reinterpret_cast<float*>(room), q);
    block_ = {reinterpret_cast<float*>(room)};
  } else {
    double* const values = reinterpret_cast<double*>(room);
    (f64_ ? *f64_ : exact_).block(variables, values, q);
    block_ = {nullptr, values, values + q * q};
  }
  block_variables_ = variables;
  return block_;
}

}  // namespace widemargin
