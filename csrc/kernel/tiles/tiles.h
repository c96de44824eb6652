// Kernel values between a strip of rows and a panel of columns. Dense or sparse is decided below this interface.
// A value depends on its row and its panel alone: never on the other rows of the strip, or on the thread.
#pragma once

#include <memory>
#include <vector>

#include "common/buffer.h"
#include "kernel/formulas/formula.h"
#include "kernel/formulas/rounding.h"
#include "kernel/geometry.h"
#include "kernel/matrix.h"
#include "kernel/tiles/column_index.h"
#include "kernel/tiles/sparse_copy.h"
#include "simd/dispatch.h"

namespace widemargin {

constexpr Index kStripRows = 8 * kTileRows;

// Rows made ready to meet panels.
template <class Real>
struct Strip {
  int count = 0;
  Buffer<Real> norms;  // kStripRows for each factor
  RowBound bounds[kStripRows];
  const Real* features[kStripRows];  // dense
  SparseRow entries[kStripRows];     // sparse
  const float* words[kStripRows];    // integers: see IntegerTile
  std::int32_t offsets[kStripRows];
  Buffer<Real> storage;
  SparseCopy copy;  // of dense rows that meet sparse panels
};

// Rows packed side by side, one to a SIMD lane.
template <class Real>
struct Panel {
  Indices rows;
  Index width = 0;  // the row count, padded
  Buffer<Real> values;
  Buffer<float> words;  // in place of the values, if they are integers
  Buffer<Real> norms;   // `width` for each factor
  std::vector<double> errors;
  // Sparse: features that many rows share are dense rows of `values`; the others are lists of entries.
  // In a table every feature is such a row, at its own number, and there is no index.
  bool is_table = false;
  std::vector<SparseRow> entries;  // of each lane
  SparseCopy copy;                 // of dense rows
  ColumnIndex index;
  Buffer<Lane> lanes;
  Buffer<Real> listed;
  Index entered = 0;  // the rows whose entries are in
  RowSize largest{};
  double excess_bytes = 0;  // what it takes beyond a float64 copy of its entries
};

// One thread's working memory.
template <class Real>
struct alignas(64) Scratch {
  Strip<Real> strip;
  Buffer<Real> tile, exponents, combined;
  Buffer<double> row, sums;
  Buffer<const Real*> pointers;
  Buffer<Real> factors;
  Buffer<List<Real>> lists;
  Buffer<ColumnIndex::Place*> places;
};

struct TileTraits {
  Index panel_width;  // the most rows in a panel
  Index strip_rows;   // the most rows in a strip
  double row_bytes;   // what a row takes in a strip or a panel
  double cycles;      // the rough cost of one value
  ErrorForm error_form;
};

template <class Real>
class Tiles {
 public:
  virtual ~Tiles() = default;

  // Readies rows of any matrix that has this one's width, and is dense if this one is.
  virtual void load(const Matrix& from, Indices rows, Strip<Real>& strip, Scratch<Real>& scratch) const = 0;
  // Packs such rows, as part of a set of `total` that are packed at once. `from` and `rows` must outlive the panel.
  virtual void pack(const Matrix& from, Indices rows, Index total, Panel<Real>& panel,
                    Scratch<Real>& scratch) const = 0;
  // Packs in steps, for a form whose measures cost less while later rows are still out. A row's lane is good for
  // measuring once a call of `extend` has had an `end` past it.
  virtual void begin_packing(const Matrix& from, Indices rows, Index total, Panel<Real>& panel,
                             Scratch<Real>& scratch) const {
    pack(from, rows, total, panel, scratch);
  }
  virtual void extend(Panel<Real>&, Index /* end */) const {}
  // The measures between at most kTileRows rows of the strip and the panel's first `width` lanes, a padded number.
  // They are valid until `scratch` is next used.
  virtual Measures<Real> measure(const Strip<Real>& strip, int first, int count, const Panel<Real>& panel, Index width,
                                 Scratch<Real>& scratch) const = 0;
  // Calls use(first row, measures) for each tile of the strip.
  template <class Use>
  void for_each_tile(const Strip<Real>& strip, const Panel<Real>& panel, Index width, Scratch<Real>& scratch,
                     Use use) const {
    for (int first = 0; first < strip.count; first += kTileRows) {
      use(first, measure(strip, first, std::min(kTileRows, strip.count - first), panel, width, scratch));
    }
  }
  // Spends memory to make loading this matrix's own rows free, where that pays.
  virtual void keep_rows_ready(ThreadPool&) {}
  // Likewise for imported rows, of which those before `first` are as they were at the last call.
  virtual void keep_imported_ready(const Matrix& /* imported */, Index /* first */) {}

  const Matrix& matrix() const { return X_; }
  const TileTraits& traits() const { return traits_; }

 protected:
  struct SizeAndBound {
    RowSize size;
    RowBound bound;
  };

  explicit Tiles(const Matrix& X) : X_(X) {}

  const Matrix X_;
  TileTraits traits_{};
};

template <class Real>
std::unique_ptr<Tiles<Real>> dense_tiles(const Matrix& X, const Formula& formula, const Geometry& geometry);
template <class Real>
std::unique_ptr<Tiles<Real>> sparse_tiles(std::shared_ptr<const Matrix> X, const Formula& formula,
                                          const Geometry& geometry);

// Lays out a strip's items as lanes of a panel, from `first` on, which is a multiple of the strip's size.
template <class Real>
void write_lanes(const Real* const* rows, Index count, Index depth, Index first, Real* panel) {
  const Loops<Real>& simd = loops<Real>();
  Real* const lanes = panel + first / simd.group * simd.group * depth + first % simd.group;
  for (Index k = 0; k < depth; k += kPad) {
    Real* lines[kPad];
    for (Index l = 0; l < std::min(kPad, depth - k); ++l) lines[l] = lanes + (k + l) * simd.group;
    simd.transpose(rows, k, count, std::min(kPad, depth - k), lines, 0);
  }
}

// The choices that tiles make from their data.
struct TilePlan {
  bool is_sparse = false;  // a dense matrix that is mostly zeros gets a sparse copy
  Geometry geometry;
};

// One kernel on one matrix, in both precisions.
struct TilePair {
  // With `may_centre`, a linear kernel is that of the centred rows.
  // Throws std::domain_error if float64 cannot hold the values.
  TilePair(const Matrix& X, const Formula& formula, bool may_centre, ThreadPool& pool);
  TilePair(const Matrix& X, const Formula& formula, const TilePlan& plan);

  // The rough cost of one value, in the quicker precision.
  double cycles() const { return f32 ? f32->traits().cycles : f64->traits().cycles; }

  // Changes to integer products if X holds small multiples of one step and they cost at most this share of the time.
  // The tiles then serve only X's own rows.
  void try_integers(const Matrix& X, const Formula& formula, double share, ThreadPool& pool);

  std::unique_ptr<Tiles<float>> f32;  // null if float32 lacks the range
  std::unique_ptr<Tiles<double>> f64;
  TilePlan plan;

 private:
  void make_tiles(std::shared_ptr<const Matrix> X, const Formula& formula);
};

// Whether X is sparse, and a dense copy would be quicker: if it is mostly full, or has an entry such as a timestamp.
bool is_quicker_dense(const Matrix& X, const Formula& formula);

// Whether the tiles measure dense rows from their centre.
bool is_centred(const Formula& formula, bool may_centre_linear);

}  // namespace widemargin
