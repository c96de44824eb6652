#include "linear/normal_matrix.h"

namespace widemargin {
namespace {

// The rows are summed in parts that the data alone sets, so the threads do not change the result.
constexpr double kMaxParts = 16, kPartsBytes = 16 << 20, kMinPartCycles = 1e5;

void add_sparse(const Problem& problem, const LinearRows& X, Indices variables, double* sum) {
  const Index d = X.features(), side = d + 2;
  for (const Index v : variables) {
    const SparseRow row = X.sparse_row(problem.rows[v]);
    const Index bias = d + problem.group_of(v);
    for (Index a = 0; a < row.count; ++a) {
      double* line = sum + row.columns[a] * side;
      const double value = row.values[a];
      for (Index c = a; c < row.count; ++c) line[row.columns[c]] += value * row.values[c];
      line[bias] += value;
    }
    sum[bias * side + bias] += 1;
  }
}

// At most kRunDepth variables.
void add_dense(const Problem& problem, const LinearRows& X, Indices variables, Buffer<double>& scratch, double* sum) {
  const Loops<double>& simd = loops<double>();
  const Index d = X.features(), side = d + 2, width = round_up(side, kPad), stride = width + 8;
  double* rows = scratch.zeros((variables.size() + kTileRows) * stride);
  double* products = rows + variables.size() * stride;
  for (Index k = 0; k < variables.size(); ++k) {
    double* row = rows + k * stride;
    if (X.sparse()) {
      X.add(problem.rows[variables[k]], 1, row);
    } else {
      std::copy_n(X.dense_row(problem.rows[variables[k]]), d, row);
    }
    row[d + problem.group_of(variables[k])] = 1;
  }
  for (Index i = 0; i < side; i += kTileRows) {
    const int count = std::min<Index>(kTileRows, side - i);
    const Index left = i / kPad * kPad;
    const double* columns[kTileRows];
    for (int r = 0; r < count; ++r) columns[r] = rows + i + r;
    simd.measure(Measure::dot, {columns, count, stride, rows + left, width - left, variables.size(), stride, simd.group,
                                products + left, stride});
    for (int r = 0; r < count; ++r) {
      for (Index j = i + r; j < side; ++j) sum[(i + r) * side + j] += products[r * stride + j];
    }
  }
}

}  // namespace

std::vector<double> normal_matrix(const Problem& problem, const LinearRows& X, Indices variables, ThreadPool& pool) {
  const Index side = X.features() + 2, count = variables.size();
  const double dense_cycles = side * (2 + side / (2.0 * loops<double>().lanes));
  const double sparse_cycles = X.sparse() ? X.row_entries() * (X.row_entries() + 8) : kInfinity;
  const double cycles = count * std::min(dense_cycles, sparse_cycles);
  const Index parts = std::max(
      1.0, std::min({kMaxParts, kPartsBytes / (8 * side * side), cycles / (kMinPartCycles + 4 * side * side)}));
  std::vector<std::vector<double>> sums(parts);
  pool.run(parts, cycles, [&](Index part, int) {
    sums[part].resize(side * side);
    Buffer<double> scratch;
    const Index first = part * count / parts, last = (part + 1) * count / parts;
    for (Index k = first; k < last; k += kRunDepth) {
      pool.monitor().check();
      const Indices run = variables.slice(k, std::min(kRunDepth, last - k));
      sparse_cycles < dense_cycles ? add_sparse(problem, X, run, sums[part].data())
                                   : add_dense(problem, X, run, scratch, sums[part].data());
    }
  });
  for (Index part = 1; part < parts; ++part) {
    for (Index k = 0; k < side * side; ++k) sums[0][k] += sums[part][k];
  }
  return std::move(sums[0]);
}

}  // namespace widemargin
