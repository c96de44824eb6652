#include "model/weights.h"

#include "kernel/linear_rows.h"

namespace widemargin {

OutputTerms terms_of(const PairLayout& layout, const double* coefficients, Pair pair) {
  OutputTerms terms;
  layout.for_each_item(pair, [&](Index s, Index line, double) {
    const double b = coefficients[line * layout.items() + s];
    if (b == 0) return;
    terms.vectors.push_back(s);
    terms.coefficients.push_back(b);
  });
  return terms;
}

bool is_balanced(const PairLayout& layout, const double* coefficients, double share) {
  for (const Pair pair : pairs_of(layout.classes())) {
    double sum = 0, lost = 0, size = 0;
    layout.for_each_item(pair, [&](Index s, Index line, double) {
      const double b = coefficients[line * layout.items() + s];
      add_exactly(b, sum, lost);
      size += std::abs(b);
    });
    if (!(std::abs(sum + lost) <= share * size)) return false;
  }
  return true;
}

OwnMatrix weights_of(const Matrix& vectors, const PairLayout& layout, const double* coefficients, bool balanced,
                     ThreadPool& pool) {
  const UsedColumns used(vectors);
  const LinearRows X(used.matrix(), balanced && vectors.rows > 0 && is_far_from_origin(vectors), pool);
  const Index outputs = output_count(layout.classes());
  OwnMatrix weights =
      X.sparse() ? OwnMatrix::sparse_of_width(vectors.columns) : OwnMatrix::zeros(outputs, X.features());
  for (const Pair pair : pairs_of(layout.classes())) {
    const OutputTerms terms = terms_of(layout, coefficients, pair);
    std::vector<double> w;
    if (!terms.vectors.empty()) w = X.weighted_sum(terms.vectors, terms.coefficients.data(), pool);
    if (X.sparse()) {
      for (Index j = 0; j < length(w); ++j) {
        if (w[j] != 0) weights.add_entry(used.original(j), w[j]);
      }
      weights.end_row();
    } else {
      std::copy(w.begin(), w.end(), weights.values.begin() + layout.output_of(pair) * X.features());
    }
  }
  return weights;
}

WeightsAsVectors::WeightsAsVectors(const Matrix& weights, Index classes)
    : class_sizes(classes, 2 * weights.rows / classes), coefficients(line_count(classes) * 2 * weights.rows) {
  // A model without classes has both halves in its one line, as a binary model does.
  const Index sides = std::max<Index>(classes, 2), count = 2 * weights.rows;
  const PairLayout layout(std::vector<Index>(sides, sides - 1));
  std::vector<Index> outputs(count);
  std::vector<double> signs(count);
  for (const Pair pair : pairs_of(sides)) {
    for (const auto [own, other] : {pair, Pair{pair.j, pair.i}}) {
      const Index line = line_against(own, other), s = layout.starts()[own] + line;
      outputs[s] = layout.output_of(pair);
      signs[s] = own < other ? 1 : -1;
      coefficients[line * count + s] = signs[s];
    }
  }
  vectors = OwnMatrix::rows_of(weights, outputs);
  for (Index s = 0; s < count; ++s) vectors.for_each_entry(s, [&](Index, double& value) { value *= signs[s] / 2; });
}

}  // namespace widemargin
