#pragma once

#include <cstdint>
#include <vector>

#include "common/span.h"
#include "simd/dispatch.h"

namespace widemargin {

// Copies the items at fixed positions out of padded rows. `positions` must outlive it.
class Gather {
 public:
  explicit Gather(Indices positions) : positions_(positions) {
    while (run_ < positions.size() && (run_ == 0 || positions[run_] > positions[run_ - 1])) ++run_;
    // Whole vectors are compressed if they hold enough wanted items to beat fetching those one by one.
    constexpr Index kItemsPerVector = 2;
    if (run_ == 0 || run_ * kPad < kItemsPerVector * positions[run_ - 1] || !loops<float>().compress) run_ = 0;
    if (run_ > 0) masks_.resize(positions[run_ - 1] / kPad + 1);
    for (Index c = 0; c < run_; ++c) masks_[positions[c] / kPad] |= 1 << positions[c] % kPad;
  }

  // out[c] = row[positions[c]]. `out` may be `row` if the positions ascend.
  template <class Real>
  void operator()(const Real* row, Real* out) const {
    if (run_ > 0) loops<Real>().compress(row, masks_.data(), run_, out);
    for (Index c = run_; c < positions_.size(); ++c) out[c] = row[positions_[c]];
  }

 private:
  const Indices positions_;
  Index run_ = 0;  // how many of the first positions the masks cover
  std::vector<std::uint16_t> masks_;
};

}  // namespace widemargin
