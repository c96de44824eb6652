#pragma once

#include "kernel/values.h"
#include "parallel/thread_pool.h"

namespace widemargin {

// Blocks and products of a kernel formula, spread over a pool's threads.
template <class Real>
class TiledValues : public Values<Real> {
 public:
  // The rows of blocks and products are those of `from`; the columns are always those of the tiles' own matrix.
  TiledValues(const Tiles<Real>& tiles, const Matrix& from, ThreadPool& pool)
      : tiles_(tiles), from_(from), pool_(pool), scratch_(pool.size()) {}

  void pack(Indices rows, Columns<Real>& columns) override;
  void fill(Indices rows, const Columns<Real>& columns, Real* const* out) override;
  void product(Indices rows, Indices columns, const double* weights, double* sums, double* errors) override;
  void block(Indices rows, Indices columns, Real* const* out) override;
  void square(Indices rows, Real* const* out) override;
  bool has_relative_errors() const override { return tiles_.traits().relative; }

 protected:
  // How many rows, in multiples of `unit`, are loaded or packed at once.
  Index batch_size(Index unit) const;

  const Tiles<Real>& tiles_;
  const Matrix& from_;
  ThreadPool& pool_;
  std::vector<Scratch<Real>> scratch_;
  Columns<Real> batch_;

 private:
  template <class Visit>
  void visit_pairs(Indices rows, const Columns<Real>& columns, Visit visit);
  void write(const Strip<Real>& strip, const Panel<Real>& panel, Index count, Real* const* out, Index offset,
             Scratch<Real>& scratch) const;

  std::vector<Strip<Real>> strips_;
  ScaledWeights<Real> scaled_;
};

}  // namespace widemargin
