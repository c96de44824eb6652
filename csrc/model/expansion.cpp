#include "model/expansion.h"

#include "kernel/tiles/tiled_evaluator.h"

namespace widemargin {

template <class Real>
Expansion<Real>::Expansion(const Tiles<Real>& tiles, const double* weights, ThreadPool& pool) : tiles_(tiles) {
  const Index count = tiles.matrix().rows;
  TiledEvaluator<Real>(tiles, nullptr, pool).pack(first_indices(count), vectors_);
  if (weights) weights_.assign({weights, count}, vectors_.errors.data());
}

template <class Real>
void Expansion<Real>::values(const Matrix& X, Indices rows, Real* out, Index stride, Scratch<Real>& scratch) const {
  tiles_.load(X, rows, scratch.strip, scratch);
  Real* lines[kStripRows];
  for (Index r = 0; r < rows.size(); ++r) lines[r] = out + r * stride;
  for (Index p = 0; p < length(vectors_.panels); ++p) {
    const Panel<Real>& panel = vectors_.panels[p];
    write_strip(tiles_, scratch.strip, panel, panel.rows.size(), lines, p * traits().panel_width, scratch);
  }
}

template <class Real>
void Expansion<Real>::sums(const Matrix& X, Indices rows, double* sums, double* errors, Scratch<Real>& scratch) const {
  std::fill_n(sums, rows.size(), 0.0);
  std::fill_n(errors, rows.size(), 0.0);
  tiles_.load(X, rows, scratch.strip, scratch);
  sum_strip(tiles_, vectors_, weights_, sums, errors, scratch);
}

template class Expansion<float>;
template class Expansion<double>;

}  // namespace widemargin
