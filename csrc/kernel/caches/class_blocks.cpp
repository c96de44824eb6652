#include "kernel/caches/class_blocks.h"

#include "simd/dispatch.h"

namespace widemargin {
namespace {

// Larger groups convert each row fewer times. Smaller ones keep a tile in L2, and give the threads more tiles.
constexpr Index kLeastGroup = 160, kGreatestGroup = 384, kWantedGroups = 8;

}  // namespace

ClassBlocks::ClassBlocks(Indices order, Indices starts, Index largest, double bytes)
    : starts_(starts), group_of_(starts.size() - 1), place_(starts.size() - 1, -1), offset_(starts.size() - 1) {
  const Index most = std::clamp(order.size() / kWantedGroups, kLeastGroup, kGreatestGroup);
  Index values = 0;
  for (Index c = 0; c < length(place_); ++c) {
    const Index size = size_of(c);
    if (size == 0 || size > largest || (values + size * size) * sizeof(double) > bytes) continue;
    if (groups_.empty() || length(groups_.back().rows) + size > most) groups_.emplace_back();
    Group& group = groups_.back();
    group_of_[c] = groups() - 1;
    place_[c] = length(group.rows);
    offset_[c] = values;
    group.classes.push_back(c);
    group.rows.insert(group.rows.end(), order.begin() + starts[c], order.begin() + starts[c + 1]);
    values += size * size;
  }
  own_.reserve(values);
}

void ClassBlocks::Tile::compute(ClassBlocks& blocks, Index a, Index b, Evaluator<double>& evaluator,
                                bool may_be_asymmetric) {
  blocks_ = &blocks;
  Group& first = blocks.groups_[a];
  const std::vector<Index>& rows = first.rows;
  const std::vector<Index>& columns = blocks.groups_[b].rows;
  const Index height = length(rows), width = length(columns);
  double* const storage = storage_.reserve((a == b ? 1 : 2) * height * width);
  forward_.resize(height);
  backward_.resize(width);
  for (Index r = 0; r < height; ++r) forward_[r] = storage + r * width;
  for (Index c = 0; c < width; ++c) backward_[c] = storage + (a == b ? 0 : height * width) + c * height;
  if (a != b) {
    evaluator.block(rows, columns, forward_.data());
    if (may_be_asymmetric) {
      evaluator.block(columns, rows, backward_.data());
    } else {
      loops<double>().transpose(forward_.data(), 0, height, width, backward_.data(), 0);
    }
    return;
  }
  first.errors.resize(height);
  evaluator.square(rows, forward_.data(), first.errors.data());
  for (const Index c : first.classes) {
    const Index size = blocks.size_of(c), place = blocks.place_[c];
    for (Index r = 0; r < size; ++r)
      std::copy_n(forward_[place + r] + place, size, &blocks.own_[blocks.offset_[c] + r * size]);
  }
}

void ClassBlocks::Tile::assemble(Index i, Index j, Index second, Index size, double* out, double* errors) const {
  const ClassBlocks& blocks = *blocks_;
  // The block is [K_ii K_ij; K_ji K_jj]. Class i has the places [0, second) and class j has [second, size), and each
  // is padded with zeros to the end of its places.
  struct Side {
    Index c, begin, end;
  };
  const auto write = [&](const Side& side, const Side& other, const std::vector<double*>& lines) {
    const Index own = blocks.size_of(side.c), others = blocks.size_of(other.c);
    for (Index r = 0; r < own; ++r) {
      double* const line = out + (side.begin + r) * size;
      const double* const within = &blocks.own_[blocks.offset_[side.c] + r * own];
      const double* const between = lines[blocks.place_[side.c] + r] + blocks.place_[other.c];
      std::fill(std::copy_n(within, own, line + side.begin), line + side.end, 0.0);
      std::fill(std::copy_n(between, others, line + other.begin), line + other.end, 0.0);
    }
    std::fill(out + (side.begin + own) * size, out + side.end * size, 0.0);
    const double* const factors = &blocks.groups_[blocks.group_of_[side.c]].errors[blocks.place_[side.c]];
    std::fill(std::copy_n(factors, own, errors + side.begin), errors + side.end, 0.0);
  };
  write({i, 0, second}, {j, second, size}, forward_);
  write({j, second, size}, {i, 0, second}, backward_);
}

}  // namespace widemargin
