#include "train/folds.h"

#include <map>

#include "train/calibration.h"

namespace widemargin {
namespace {

// The rows of the other class that Platt's targets add to each class. His 1 leaves separable classes underconfident.
constexpr double kPriorRows = 0.75;

// The fold of each first copy: they are shuffled, and dealt in turn, one class after another.
std::vector<Index> deal(Indices first, Indices labels, std::uint64_t seed) {
  std::vector<Index> order = indices_where(first.size(), [&](Index i) { return first[i] == i; });
  shuffle(order.data(), length(order), seed);
  std::vector<Index> turns(*std::max_element(labels.begin(), labels.end()) + 2);  // where each class begins
  for (const Index i : order) ++turns[labels[i] + 1];
  std::partial_sum(turns.begin(), turns.end(), turns.begin());
  std::vector<Index> folds(first.size());
  for (const Index i : order) {
    Index& turn = turns[labels[i]];
    folds[i] = turn % kFolds;
    ++turn;
  }
  return folds;
}

// Takes the rows of each class that lies in one fold out of it, with their copies. Returns the number of classes.
Index keep_every_class(Indices first, Indices labels, std::vector<Index>& folds) {
  std::vector<unsigned> fold_bits(*std::max_element(labels.begin(), labels.end()) + 1);
  for (Index i = 0; i < first.size(); ++i) fold_bits[labels[i]] |= 1u << folds[first[i]];
  for (Index i = 0; i < first.size(); ++i) {
    const unsigned bits = fold_bits[labels[i]];
    const bool is_in_one_fold = (bits & (bits - 1)) == 0;
    if (is_in_one_fold) folds[first[i]] = -1;
  }
  return length(fold_bits) - std::count(fold_bits.begin(), fold_bits.end(), 0u);
}

}  // namespace

double assign_folds(const double* projections, const Matrix* features, Indices labels, const double* weights,
                    std::uint64_t seed, Index* folds, double* merged_weights) {
  const std::vector<Index> rows = indices_where(labels.size(), [&](Index i) { return weights[i] > 0; });
  std::fill_n(folds, labels.size(), -1);
  std::fill_n(merged_weights, labels.size(), 0.0);
  if (rows.empty()) return kPriorRows;
  const std::vector<Index> places = first_indices(length(rows));
  std::vector<Index> first = first_copies(projections, labels.begin(), rows);
  if (first != places && features && repeats_by_chance(*features, length(rows))) first = places;
  const std::vector<Index> row_labels = gather(labels.begin(), rows);
  std::vector<Index> fold_of_first = deal(first, row_labels, seed);
  const Index classes = keep_every_class(first, row_labels, fold_of_first);

  std::map<std::pair<Index, Index>, Index> first_with_label;  // by first copy and label, where that copy has another
  for (Index i = 0; i < length(rows); ++i) {
    Index holder = first[i];
    if (row_labels[holder] != row_labels[i]) {
      holder = first_with_label.try_emplace({first[i], row_labels[i]}, i).first->second;
    }
    folds[rows[i]] = fold_of_first[first[i]];
    merged_weights[rows[holder]] += weights[rows[i]];
  }
  // Coupling adds up the doubt that a class has in each of its pairs, so they share one prior.
  return kPriorRows / std::max<Index>(classes - 1, 1);
}

}  // namespace widemargin
