#include "linear/normal_matrix.h"

#include <iterator>

namespace widemargin {
namespace {

// N is summed afresh once a diagonal item has fallen by this factor, and so lost half of its digits.
constexpr double kCancellation = 1e7;

// One thread's products of a tile of columns with the others.
struct TileProducts : Buffer<double> {};

double dense_cycles(const LinearRows& X) {
  const double side = X.features() + 2;
  return 10 + side * (1.5 + (side + 8) / (3.2 * loops<double>().lanes));
}

double sparse_cycles(const LinearRows& X) { return X.sparse() ? X.row_entries() * (X.row_entries() + 12) : kInfinity; }

std::vector<Index> difference(Indices a, Indices b) {
  std::vector<Index> rest;
  std::set_difference(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(rest));
  return rest;
}

}  // namespace

double NormalMatrix::cycles_per_variable(const LinearRows& X) { return std::min(dense_cycles(X), sparse_cycles(X)); }

double NormalMatrix::update_cycles(Indices variables) const {
  const Index joining = length(difference(variables, members_));
  return cycles_per_variable(A_.X) * std::min(variables.size(), 2 * joining + length(members_) - variables.size());
}

// Returns false if a fresh sum would be cheaper, or if the changes have cancelled too many digits.
bool NormalMatrix::update_by_changes(Indices variables, double ridge) {
  if (members_.empty() || length(members_) >= 2 * variables.size()) return false;
  const std::vector<Index> joining = difference(variables, members_), leaving = difference(members_, variables);
  if (length(joining) + length(leaving) >= variables.size()) return false;
  add(joining, 1);
  add(leaving, -1);
  for (Index j = 0; j < side_; ++j) {
    if (!(peaks_[j] <= kCancellation * (half_[j * side_ + j] + ridge))) return false;
  }
  return true;
}

void NormalMatrix::update(Indices variables, double ridge) {
  if (!update_by_changes(variables, ridge)) {
    half_.assign(side_ * side_, 0);
    peaks_.assign(side_, 0);
    add(variables, 1);
  }
  members_.assign(variables.begin(), variables.end());
}

void NormalMatrix::read_row(Index i, double factor, double* out) const {
  for (Index j = i; j < side_; ++j) out[j] = factor * half_[i * side_ + j];
  // Dense rows write only the upper triangle of `half_`.
  const Index last = sparse_cycles(A_.X) < dense_cycles(A_.X) ? side_ : i + 1;
  for (Index j = i; j < last; ++j) out[j] += factor * half_[j * side_ + i];
}

void NormalMatrix::add(Indices variables, double sign) {
  const bool is_sparse = sparse_cycles(A_.X) < dense_cycles(A_.X);
  const auto add_to = [&](Indices some, double* half) {
    if (is_sparse) {
      add_sparse(some, sign, half);
    } else {
      add_dense(some, sign, half);
    }
  };
  // A small matrix is summed in parts, each over some of the variables and in a matrix of its own.
  constexpr Index kSmallSide = 256;
  if (side_ > (is_sparse ? 4 : 1) * kSmallSide || variables.size() < side_) {
    add_to(variables, half_.data());
  } else {
    const auto add_part = [&](Index first, Index last, double* half) {
      add_to(variables.slice(first, last - first), half);
    };
    add_scaled(1, sum_in_parts(variables.size(), cycles_per_variable(A_.X), side_ * side_, A_.pool, add_part), half_);
  }
  for (Index j = 0; j < side_; ++j) peaks_[j] = std::max(peaks_[j], half_[j * side_ + j]);
}

void NormalMatrix::add_sparse(Indices variables, double sign, double* half) const {
  struct Entry {
    Index column;
    double value;
  };
  std::vector<Entry> row;
  for (Index k = 0; k < variables.size(); ++k) {
    if (k % 1024 == 1023) A_.pool.monitor().check();
    const Index v = variables[k];
    row.resize(std::max(length(row), A_.X.entries_of(A_.problem.rows[v]) + 1));
    Entry* end = row.data();
    A_.for_each_entry(v, [&](Index j, double x) { *end++ = {j, x}; });
    const double scale = sign * A_.problem.scale(v);
    for (const Entry* a = row.data(); a < end; ++a) {
      double* line = half + a->column * side_;
      const double factor = scale * a->value;
      line[a->column] += factor * a->value / 2;
      for (const Entry* c = a + 1; c < end; ++c) line[c->column] += factor * c->value;
    }
  }
}

// Runs of rows are packed as panels of columns, each times the root of its scale, and multiplied a tile at a time.
void NormalMatrix::add_dense(Indices variables, double sign, double* half) const {
  const Loops<double>& simd = loops<double>();
  const Index group = simd.group, width = round_up(side_, group), depth = std::min(kRunDepth, variables.size());
  Buffer<double> panels(width * depth);
  for (Index first = 0; first < variables.size(); first += depth) {
    if (first > 0) A_.pool.monitor().check();
    const Indices run = variables.slice(first, depth);
    A_.X.matrix().with_rows([&](const auto& X) {
      for (Index k = 0; k < run.size(); ++k) {
        const Index v = run[k];
        loops_for(X).pack(X, A_.problem.rows[v], X.features + A_.problem.group_of(v), A_.problem.constant,
                          std::sqrt(A_.problem.scale(v)), width, depth * group, &panels[k * group]);
      }
    });
    A_.pool.run_ranges(side_, kTileRows, run.size() * dense_cycles(A_.X), [&](Index top, Index bottom, int thread) {
      const Index left = top / group * group;
      const double* columns[kTileRows];
      for (Index i = top; i < bottom; ++i) columns[i - top] = &panels[i / group * group * depth + i % group];
      double* out = A_.pool.scratch<TileProducts>(thread).reserve(kTileRows * width);
      simd.measure(Measure::dot,
                   {columns, static_cast<int>(bottom - top), group, &panels[left * depth],
                    round_up(side_, simd.lanes) - left, run.size(), group, group * depth, out + left, width});
      for (Index i = top; i < bottom; ++i) {
        double* const line = out + (i - top) * width;
        line[i] /= 2;
        simd.combine(&line, &sign, 1, i, side_ - i, half + i * side_ + i);
      }
    });
  }
}

}  // namespace widemargin
