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
    group_of_[c] = groups() - 1, place_[c] = length(group.rows), offset_[c] = values;
    group.classes.push_back(c);
    group.rows.insert(group.rows.end(), order.begin() + starts[c], order.begin() + starts[c + 1]);
    values += size * size;
  }
  own_.reserve(values);
}

void ClassBlocks::Tile::compute(ClassBlocks& blocks, Index a, Index b, Evaluator<double>& evaluator, bool may_be_asymmetric) {
  blocks_ = &blocks;
  Group& first = blocks.groups_[a];
  const std::vector<Index>&rows = first.rows, &columns = blocks.groups_[b].rows;
  const Index height = length(rows), width = length(columns);
  double* const storage = storage_.reserve((a == b ? 1 : 2) * height * width);
  forward_.resize(height), backward_.resize(width);
  for (Index r = 0; r < height; ++r) forward_[r] = storage + r * width;
  for (Index c = 0; c < width; ++c) backward_[c] = storage + (a == b ? 0 : height * width) + c * height;
  if (a != b) {
    evaluator.block(rows, columns, forward_.data());
    if (may_be_asymmetric) return evaluator.block(columns, rows, backward_.data());
    return loops<double>().transpose(forward_.data(), 0, height, width, backward_.data(), 0);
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
  // The rows of class c, which begins at `at`, against its own and those of the other, which begins at `other_at`.
  const auto write = [&](Index c, Index at, Index other, Index other_at, const std::vector<double*>& lines) {
    const Index own = blocks.size_of(c), others = blocks.size_of(other), end = at > 0 ? size : second;
    const Index other_end = other_at > 0 ? size : second;
    for (Index r = 0; r < own; ++r) {
      double* const line = out + (at + r) * size;
      const double* const within = &blocks.own_[blocks.offset_[c] + r * own];
      const double* const between = lines[blocks.place_[c] + r] + blocks.place_[other];
      std::fill(std::copy_n(within, own, line + at), line + end, 0.0);
      std::fill(std::copy_n(between, others, line + other_at), line + other_end, 0.0);
    }
    std::fill(out + (at + own) * size, out + end * size, 0.0);
    const double* const factors = &blocks.groups_[blocks.group_of_[c]].errors[blocks.place_[c]];
    std::fill(std::copy_n(factors, own, errors + at), errors + end, 0.0);
  };
  write(i, 0, j, second, forward_);
  write(j, second, i, 0, backward_);
}

}  // namespace widemargin
