#include "libsvm/classes.h"

#include <unordered_map>

#include "text/numbers.h"
#include "train/fitting.h"

namespace widemargin::libsvm {

Classes::Classes(const Rows& rows, const Parameters& parameters) : row_weights(rows.X.rows, 1.0) {
  const SvmType type = parameters.formulation.type;
  std::unordered_map<int, Index> places;
  for (Index i = 0; i < rows.X.rows && is_classifier(type); ++i) {
    if (!is_int32(rows.y[i])) {
      rows.refuse(i, "the label " + text::written(rows.y[i], 15) +
                         " is not a 32-bit integer, as a class must be. For regression, use -s 3 or -s 4");
    }
    const auto [place, is_new] = places.try_emplace(static_cast<int>(rows.y[i]), length(labels));
    if (is_new) labels.push_back(place->first);
    class_of.push_back(place->second);
  }
  if (labels == std::vector<int>{-1, 1}) {
    labels = {1, -1};
    for (Index& c : class_of) c = 1 - c;
  }
  if (labels.size() == 1) {
    warnings.push_back("Every row of " + rows.source + " has the label " + std::to_string(labels[0]) +
                       ", so the model always predicts it. For a one-class model, use -s 2.");
  }
  factors.assign(labels.size(), 1.0);
  for (const auto [label, weight] : parameters.weights) {
    const Index c = std::find(labels.begin(), labels.end(), label) - labels.begin();
    const std::string ignored = "-w" + text::written(label, 15) + " is ignored, since ";
    if (type != SvmType::c_svc) {
      warnings.push_back(ignored + "weights are only for -s 0.");
    } else if (c == length(labels)) {
      warnings.push_back(ignored + "no row has that label.");
    } else {
      factors[c] *= weight;
    }
  }
  if (!class_of.empty()) row_weights = gather(factors.data(), class_of);
}

TrainingSet Classes::training_set(const Rows& rows) const {
  if (labels.empty()) return {rows.X.rows, 1, nullptr, rows.y, row_weights.data()};
  return {rows.X.rows, length(labels), class_of.data(), nullptr, row_weights.data()};
}

std::optional<Index> Classes::sole_class(const TrainingSet& data) {
  std::optional<Index> found;
  for (Index i = 0; i < data.rows && data.labels; ++i) {
    if (!(data.weights[i] > 0)) continue;
    if (found && *found != data.labels[i]) return std::nullopt;
    found = data.labels[i];
  }
  return found;
}

void require_feasible_nu(const Rows& rows, const Parameters& parameters) {
  if (parameters.formulation.type != SvmType::nu_svc) return;
  const Classes classes(rows, parameters);
  if (classes.labels.size() > 1) require_trainable({classes.training_set(rows), parameters.formulation});
}

}  // namespace widemargin::libsvm
