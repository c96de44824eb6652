#include "linear/design_matrix.h"

namespace widemargin {
namespace {

constexpr Index kBlock = 256;

}  // namespace

// Calls use(first place, rows of the data, the constant's column) for runs of variables of one group.
template <class Use>
void DesignMatrix::for_each_block(Indices variables, Use use) const {
  const Index split = std::lower_bound(variables.begin(), variables.end(), problem.split) - variables.begin();
  Index rows[kBlock];
  Index first = 0;
  while (first < variables.size()) {
    const int group = first >= split;
    const Index group_end = group == 0 ? split : variables.size();
    const Index count = std::min(kBlock, group_end - first);
    for (Index k = 0; k < count; ++k) rows[k] = problem.rows[variables[first + k]];
    use(first, Indices(rows, count), X.features() + group);
    first += count;
  }
}

void DesignMatrix::dots(Indices variables, const double* w, double* out) const {
  for_each_block(variables, [&](Index first, Indices rows, Index bias) {
    X.dots(rows, w, out + first);
    const double offset = problem.constant * w[bias];
    for (Index k = 0; k < rows.size(); ++k) out[first + k] += offset;
  });
}

void DesignMatrix::add(Indices variables, const double* weights, double* sum) const {
  static const std::vector<double> ones(kBlock, 1.0);
  for_each_block(variables, [&](Index first, Indices rows, Index bias) {
    X.add(rows, weights + first, sum);
    sum[bias] += problem.constant * loops<double>().dot(weights + first, ones.data(), rows.size());
  });
}

void DesignMatrix::times(Indices variables, const double* w, double* out) const {
  pool.run_ranges(variables.size(), 3e4 / X.row_cycles() + 4, X.row_cycles() * variables.size(),
                  [&](Index first, Index last, int) { dots(variables.slice(first, last - first), w, out + first); });
}

std::vector<double> DesignMatrix::transposed_times(Indices variables, const double* weights) const {
  return sum_in_parts(variables.size(), X.row_cycles(), columns(), pool, [&](Index first, Index last, double* sum) {
    add(variables.slice(first, last - first), weights + first, sum);
  });
}

std::vector<double> DesignMatrix::column_squares(Indices variables) const {
  const auto add = [&](Index first, Index last, double* sum) {
    for (const Index v : variables.slice(first, last - first)) {
      for_each_entry(v, [sum, scale = problem.scale(v)](Index j, double x) { sum[j] += scale * x * x; });
    }
  };
  return sum_in_parts(variables.size(), 2 * X.row_cycles(), columns(), pool, add);
}

std::vector<double> DesignMatrix::normal_times(Indices variables, const double* w) const {
  return sum_in_parts(variables.size(), 2 * X.row_cycles(), columns(), pool, [&](Index first, Index last, double* sum) {
    for_each_block(variables.slice(first, last - first), [&](Index place, Indices rows, Index bias) {
      double scales[kBlock];
      for (Index k = 0; k < rows.size(); ++k) scales[k] = problem.scale(variables[first + place + k]);
      X.matrix().with_rows([&](const auto& data) {
        const double offset = problem.constant * w[bias];
        const double total = loops_for(data).add_projections(data, rows.begin(), scales, rows.size(), w, offset, sum);
        sum[bias] += problem.constant * total;
      });
    });
  });
}

}  // namespace widemargin
