// A problem's classes, in LIBSVM's order: that of their first rows, but with +1 before -1.
#pragma once

#include "libsvm/parameters.h"
#include "libsvm/rows.h"
#include "train/training.h"

namespace widemargin::libsvm {

// Reads only the rows' count and labels. A model without classes has no labels here.
struct Classes {
  // Throws std::invalid_argument if a label is not an integer.
  Classes(const Rows& rows, const Parameters& parameters);

  // All the rows, which are valid while this and `rows` are.
  TrainingSet training_set(const Rows& rows) const;
  // The one class that has any weight among these rows, if there is just one.
  static std::optional<Index> sole_class(const TrainingSet& data);

  std::vector<int> labels;
  std::vector<double> factors;  // on each class's C
  std::vector<Index> class_of;
  std::vector<double> row_weights;
  std::vector<std::string> warnings;
};

// All that svm_check_parameter asks of a problem. Throws std::invalid_argument. Reads the rows' count and labels.
void require_feasible_nu(const Rows& rows, const Parameters& parameters);

}  // namespace widemargin::libsvm
