// The hot loops, as a table of function pointers for each instruction set and precision.
// This header is read by the per-ISA files, so it holds plain data and no inline code.
#pragma once

#include "common/index.h"
#include "simd/linear_loops.h"

namespace widemargin {

// Arrays called padded have a length that is a multiple of this, the lane count of the widest vector.
constexpr Index kPad = 16;
// Rows that a tile holds in registers.
constexpr int kTileRows = 6;
// A tile's sums are taken in runs of this many terms, which keeps their rounding bound small at any depth.
constexpr Index kRunDepth = 128;
// Likewise for the vectors of kernel values in a weighted sum.
constexpr Index kRunVectors = 8;
// 2^t is zero below these exponents, so that no product with it is subnormal.
constexpr int kFloatExpFloor = -64;
constexpr int kDoubleExpFloor = -900;

enum class Measure {
  dot,
  expansion,  // the dot product - row norm - column norm
  squared_distance,
  l1_distance,
  // These two are for rows with no negative value.
  chi2_distance,  // the sum of (x - z)^2 / (x + z)
  overlap,        // the sum of min(x, z)
};

// out[r][c] = the measure between row r and column c, over `depth` features.
// Feature k of row r is rows[r][k * row_step]. The columns come in groups of Loops::group lanes:
// feature k of lane c in group g is panel[g * group_step + k * depth_step + c].
template <class Real>
struct Tile {
  const Real* const* rows;
  int row_count;  // at most kTileRows
  Index row_step;
  const Real* panel;
  Index width;  // padded
  Index depth;
  Index depth_step;
  Index group_step;
  Real* out;
  Index out_stride;
  const Real* row_norms;  // for an expansion only
  const Real* column_norms;
};

// out[r * width + c] = scale * (row_offsets[r] + the dot product of row r and column c), which must fit 32 bits.
// A word holds two 16-bit features, or four bytes that are unsigned in the rows and signed in the columns. Words are
// typed and grouped as floats are in a Tile, so that the same loops pack them.
template <class Real>
struct IntegerTile {
  const float* const* rows;
  const std::int32_t* row_offsets;
  int row_count;
  const float* panel;
  Index width;  // padded
  Index depth;  // in words
  Real scale;
  Real* out;
};

// Of a row that was rounded to integers: their sum, their sum of squares, and its squared distance from them.
struct Rounded {
  double sum, squared_norm, squared_misfit;
};

// The function that turns a measure m into a kernel value.
enum class Shape {
  identity,
  exponent,   // 2^m
  expansion,  // 2^(scale m - row norm - column norm)
  decay,      // 2^(scale m)
  power,      // (scale m + offset)^degree
  tanh,       // tanh(scale m + offset)
  tanimoto,   // m / (row norm + column norm - m), or 1 if that is 0 / 0
  cosine,     // m * row norm * column norm, where the norms are reciprocal lengths
};

template <class Real>
struct Link {
  Shape shape;
  Real scale;
  Real offset;
  int degree;
};

// Rows of measures, padded, on their way through a link.
template <class Real>
struct Measures {
  Link<Real> link;
  const Real* values;
  Index stride;
  int row_count;
  const Real* row_norms;
  const Real* column_norms;
};

// The rows or the columns of a product that runs both ways: their weights, and their running sums.
template <class Real>
struct WeightedSums {
  const Real* weights;
  const Real* magnitudes;
  Real* sums;
  Real* masses;
};

// A row's place in a sparse panel.
using Lane = std::uint16_t;

// The entries that a sparse panel has for one feature, and a row's value of that feature.
template <class Real>
struct List {
  Index first;
  std::int32_t count;
  Real weight;
};

// The best candidate for raising, and the cheapest loss from lowering.
template <class Real>
struct Extremes {
  Index best_up;
  Real min_down;
};

template <class Real>
struct Loops {
  Index lanes;
  Index group;

  void (*measure)(Measure, const Tile<Real>&);
  // out[r][c] = link(m[r][c]) for c < count. Nothing past `count` is written.
  void (*apply)(const Measures<Real>& m, Index count, Real* const* out);
  // sums[r] += link(m[r]) . weights, and masses[r] += |link(m[r])| . magnitudes, over the padded `width`.
  void (*apply_and_sum)(const Measures<Real>& m, Index width, const Real* weights, const Real* magnitudes, double* sums,
                        double* masses);
  // The same into the rows' sums_of, and with rows and columns exchanged into the columns' sums_of.
  void (*apply_both_ways)(const Measures<Real>& m, Index width, const WeightedSums<Real>& rows,
                          const WeightedSums<Real>& columns);
  // For a decay only: sums[c] += link(m[:, c]) . weights, and masses[c] likewise with the weights' sizes.
  void (*apply_and_spread)(const Measures<Real>& m, Index width, const Real* weights, Real* sums, Real* masses);
  // to[c][first_place + r] = from[r][first_column + c].
  void (*transpose)(const Real* const* from, Index first_column, Index rows, Index columns, Real* const* to,
                    Index first_place);

  // out = (in - centre) * scale. Returns |in - centre|^2.
  double (*centre_row)(const double* in, const double* centre, double scale, Index count, Real* out);
  Real (*dot)(const Real* a, const Real* b, Index count);
  // out[c] += sum over k of weights[k] * rows[k][first + c], for c < count.
  void (*combine)(const Real* const* rows, const Real* weights, Index row_count, Index first, Index count, Real* out);
  // out[c] = sum over k < terms of values[k] * table[lines[k] * stride + c], for c < count, which is padded.
  void (*combine_lines)(const Real* table, Index stride, const std::int32_t* lines, const double* values, Index terms,
                        Index count, Real* out);
  // out[lanes[e]] += a term of the weight and values[e], for each list's entries e. For a dot product that is their
  // product, for an overlap the smaller size if their signs agree, and for the chi-squared distance their harmonic
  // mean. No list is empty, and up to kPad entries past the end of one may be read.
  void (*scatter)(Measure, const List<Real>* lists, Index list_count, const Lane* lanes, const Real* values, Real* out);
  // As `combine`, and masses[c] += sum over k of magnitudes[k] * |rows[k][first + c]|. `count` is padded.
  void (*combine_with_mass)(const Real* const* rows, const Real* weights, const Real* magnitudes, Index row_count,
                            Index first, Index count, Real* out, Real* masses);
  void (*combine_f32_with_mass)(const float* const* rows, const Real* weights, const Real* magnitudes, Index row_count,
                                Index first, Index count, Real* out, Real* masses);
  // (a, b) = (cosine a + sine b, cosine b - sine a).
  void (*rotate)(Real* a, Real* b, Real cosine, Real sine, Index count);
  // Packs the `count` items of `row` whose bits are set, kPad to a mask. Null if the instruction set has no quick way.
  void (*compress)(const Real* row, const std::uint16_t* masks, Index count, Real* out);
  // For each k < count, raises highs[k % buckets] to r + up, and lows[k % buckets] to -(r + down). NaN raises neither.
  void (*fold_slopes)(const Real* r, const Real* up, const Real* down, Index count, Index buckets, Real* highs,
                      Real* lows);
  // Lists the k in [first, last) with sign * (a[k] + b[k]) >= least, of which there should be few. Returns their count.
  Index (*at_least)(const Real* a, const Real* b, Real sign, Real least, Index first, Index last, Index* out);

  // The two passes of an SMO step, over padded arrays of at most 4096 items. Both compare keys rounded to a few
  // digits, and give ties to the last index. The first does r -= step * (row_i - row_j), unless row_i is null, and
  // needs the greatest r + up to be positive.
  Extremes<Real> (*step_and_scan)(Real* r, const Real* row_i, const Real* row_j, Real step, const Real* up,
                                  const Real* down, Index count);
  // The j with the greatest (gain_i - r[j] - down[j])^2 / curvature(i, j) among those that gain, or -1.
  Index (*best_partner)(const Real* r, const Real* down, const Real* diagonal, const Real* row_i, Real gain_i,
                        Real diagonal_i, Real min_curvature, Index count);

  // Makes the box between `low` and `high` hold the point.
  void (*widen_box)(const Real* point, Index depth, Real* low, Real* high);
  // out[k] = the squared or L1 distance from points[chosen[k]] to the box. With `flat_only`, just the features count in
  // which the box has no width.
  void (*box_distances)(Measure, const double* const* points, const Index* chosen, Index count, const double* low,
                        const double* high, Index depth, bool flat_only, double* out);

  // Each is null unless the CPU has a way that is quicker than floats.
  void (*short_products)(const IntegerTile<Real>&);
  void (*byte_products)(const IntegerTile<Real>&);
  // Writes the nearest multiples of `step` as unsigned bytes or 16-bit integers, within their range.
  Rounded (*round_row)(const double* row, Index count, double step, bool to_bytes, void* out);

  LinearLoops<Real> linear;
};

// Words of 8 bytes, of any type.
struct WordRun {
  const void* first;
  Index words;
};

struct Checksum {
  std::uint64_t sum, products;
};

struct InstructionSet {
  const char* name;
  Loops<float> f32;
  Loops<double> f64;
  Checksum (*checksum)(const WordRun* runs, Index count);
};

const InstructionSet& baseline_instruction_set();
const InstructionSet& avx2_instruction_set();
const InstructionSet& avx512_instruction_set(bool has_vnni);

}  // namespace widemargin
