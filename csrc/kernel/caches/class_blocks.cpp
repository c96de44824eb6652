#include "kernel/caches/class_blocks.h"

#include "simd/dispatch.h"

namespace widemargin {
namespace {

// Larger groups convert each row fewer times. Smaller ones keep a tile in L2, and give the threads more tiles.
constexpr Index kLeastGroup = 160, kWantedGroups = 8;

}  // namespace

ClassBlocks::ClassBlocks(Indices order, Indices starts, Index largest, double bytes)
    : starts_(starts), group_of_(starts.size() - 1), place_(starts.size() - 1, -1), offset_(starts.size() - 1) {
  const Index most = std::max(std::min(order.size() / kWantedGroups, 2 * largest), kLeastGroup);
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

template <class Real>
void ClassBlocks::Tile::Values<Real>::lay_out(Index height, Index width, bool is_square) {
  Real* const first = storage.reserve((is_square ? 1 : 2) * height * width);
  forward.resize(height);
  backward.resize(width);
  for (Index r = 0; r < height; ++r) forward[r] = first + r * width;
  for (Index c = 0; c < width; ++c) backward[c] = first + (is_square ? 0 : height * width) + c * height;
}

void ClassBlocks::Tile::compute_within(ClassBlocks& blocks, Index a, Evaluator<double>& f64, Evaluator<float>* f32) {
  blocks_ = &blocks;
  is_f32_ = false;
  Group& group = blocks.groups_[a];
  Values<double>& values = std::get<Values<double>>(values_);
  values.lay_out(length(group.rows), length(group.rows), true);
  group.errors.resize(group.rows.size());
  f64.square(group.rows, values.forward.data(), group.errors.data());
  for (const Index c : group.classes) {
    const Index size = blocks.size_of(c), place = blocks.place_[c];
    for (Index r = 0; r < size; ++r) {
      std::copy_n(values.forward[place + r] + place, size, &blocks.own_[blocks.offset_[c] + r * size]);
    }
  }
  if (!f32) return;
  Columns<float> columns;
  f32->pack(group.rows, columns);
  group.f32_errors = std::move(columns.errors);
}

template <class Real>
void ClassBlocks::Tile::compute_between(const ClassBlocks& blocks, Index a, Index b, Evaluator<Real>& evaluator,
                                        bool may_be_asymmetric) {
  const Indices rows = blocks.groups_[a].rows, columns = blocks.groups_[b].rows;
  blocks_ = &blocks;
  is_f32_ = std::is_same_v<Real, float>;
  Values<Real>& values = std::get<Values<Real>>(values_);
  values.lay_out(rows.size(), columns.size(), false);
  evaluator.block(rows, columns, values.forward.data());
  if (may_be_asymmetric) {
    evaluator.block(columns, rows, values.backward.data());
  } else {
    loops<Real>().transpose(values.forward.data(), 0, rows.size(), columns.size(), values.backward.data(), 0);
  }
}

template void ClassBlocks::Tile::compute_between(const ClassBlocks&, Index, Index, Evaluator<float>&, bool);
template void ClassBlocks::Tile::compute_between(const ClassBlocks&, Index, Index, Evaluator<double>&, bool);

void ClassBlocks::Tile::assemble(Index i, Index j, Index second, Index size, Evaluator<double>* evaluator, double* out,
                                 double* errors) const {
  const ClassBlocks& blocks = *blocks_;
  second = std::max(second, blocks.size_of(i));
  // The block is [K_ii K_ij; K_ji K_jj]. Class i has the places [0, second) and class j has [second, size), and each
  // is padded with zeros to the end of its places.
  struct Side {
    Index c, begin, end;
  };
  const auto write = [&](const Side& side, const Side& other, const auto& lines) {
    const Index own = blocks.size_of(side.c), others = blocks.size_of(other.c);
    for (Index r = 0; r < own; ++r) {
      double* const line = out + (side.begin + r) * size;
      const double* const within = &blocks.own_[blocks.offset_[side.c] + r * own];
      const auto* const between = lines[blocks.place_[side.c] + r] + blocks.place_[other.c];
      std::fill(std::copy_n(within, own, line + side.begin), line + side.end, 0.0);
      std::fill(std::copy_n(between, others, line + other.begin), line + other.end, 0.0);
    }
    std::fill(out + (side.begin + own) * size, out + side.end * size, 0.0);
    const double* const factors = &blocks.groups_[blocks.group_of_[side.c]].errors[blocks.place_[side.c]];
    std::fill(std::copy_n(factors, own, errors + side.begin), errors + side.end, 0.0);
  };
  const auto write_both = [&](const auto& values) {
    write({i, 0, second}, {j, second, size}, values.forward);
    write({j, second, size}, {i, 0, second}, values.backward);
  };
  if (is_f32_) {
    write_both(std::get<Values<float>>(values_));
  } else {
    write_both(std::get<Values<double>>(values_));
  }
  if (!evaluator) return;
  std::vector<double*> forward(blocks.size_of(i)), backward(blocks.size_of(j));
  for (Index r = 0; r < length(forward); ++r) forward[r] = out + r * size + second;
  for (Index c = 0; c < length(backward); ++c) backward[c] = out + (second + c) * size;
  evaluator->block(blocks.rows_of(i), blocks.rows_of(j), forward.data());
  loops<double>().transpose(forward.data(), 0, length(forward), length(backward), backward.data(), 0);
}

void ClassBlocks::Tile::add_f32_errors(Index i, Index j, ErrorForm form, const double* weights, double* errors) const {
  const ClassBlocks& blocks = *blocks_;
  const auto factors_of = [&](Index c) { return &blocks.groups_[blocks.group_of_[c]].f32_errors[blocks.place_[c]]; };
  ScaledWeights<float> scaled;
  const auto add = [&](Index c, Index other, const std::vector<float*>& lines, const double* of_other, double* out) {
    const Index others = blocks.size_of(other);
    scaled.assign({of_other, others}, factors_of(other));
    for (Index r = 0; r < blocks.size_of(c); ++r) {
      // Only radial kernels, whose values are positive, need the mass.
      const float* const line = lines[blocks.place_[c] + r] + blocks.place_[other];
      const double mass = form == ErrorForm::absolute ? 0 : loops<float>().dot(line, scaled.magnitudes.data(), others);
      out[r] += scaled.error(factors_of(c)[r], mass, form);
    }
  };
  const Values<float>& values = std::get<Values<float>>(values_);
  add(i, j, values.forward, weights + blocks.size_of(i), errors);
  add(j, i, values.backward, weights, errors + blocks.size_of(i));
}

}  // namespace widemargin
