// The table of loops for the instruction set that the including file is compiled for.
#pragma once

#include "simd/box_loops.h"
#include "simd/checksum.h"
#include "simd/integer_loops.h"
#include "simd/link_loops.h"
#include "simd/ramp_loops.h"
#include "simd/row_loops.h"
#include "simd/selection_loops.h"
#include "simd/sparse_loops.h"
#include "simd/sweep_loop.h"
#include "simd/tile_loops.h"
#include "simd/transpose.h"

namespace widemargin {
namespace {

template <class Real>
constexpr Loops<Real> kLoops = {kLanes<Real>,
                                kTileVectors * kLanes<Real>,
                                measure<Real>,
                                apply<Real>,
                                apply_and_sum<Real>,
                                apply_both_ways<Real>,
                                apply_and_spread<Real>,
                                transpose<Real>,
                                centre_row<Real>,
                                dot<Real>,
                                combine<Real>,
                                combine_lines<Real>,
                                scatter<Real>,
                                combine_with_mass<Real, Real>,
                                combine_with_mass<Real, float>,
                                rotate<Real>,
                                kCompress<Real>,
                                fold_slopes<Real>,
                                at_least<Real>,
                                step_and_scan<Real>,
                                best_partner<Real>,
                                widen_box<Real>,
                                box_distances,
                                kShortProducts<Real>,
                                nullptr,
                                round_row,
                                {dots<Real>, add_rows<Real>, add_projections<Real>, squared_norms<Real>,
                                 row_times<Real>, pack<Real>, sweep<Real>, slope_at, advance}};

}  // namespace
}  // namespace widemargin
