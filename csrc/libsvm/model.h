// A model in LIBSVM's own terms: its order of labels, its signs and its feature indices. Every score is the sum over
// the vectors less rho, and is positive for the first label of its pair.
#pragma once

#include "common/pairs.h"
#include "kernel/own_matrix.h"
#include "libsvm/parameters.h"

namespace widemargin::libsvm {

constexpr int kDensityMarks = 10;

// The part of a model that is packed for prediction.
struct Sums {
  Index classes() const { return length(class_sizes); }
  Index outputs() const { return output_count(classes()); }

  SvmType type = SvmType::c_svc;
  KernelParameters kernel;
  OwnMatrix vectors;               // sparse. With a precomputed kernel, index 0 has the serial number
  std::vector<Index> class_sizes;  // one item if there are no classes
  std::vector<double> coefficients;
};

// A view of the rest, which is read anew for each prediction. Only what that prediction needs must be there.
struct Constants {
  const double* rho = nullptr;
  const int* labels = nullptr;
  const double *probA = nullptr, *probB = nullptr, *density_marks = nullptr;
};

// A classifier of one class has one output, which no file holds.
struct Model {
  Constants constants() const { return {rho.data(), labels.data(), probA.data(), probB.data(), density_marks.data()}; }

  Sums sums;
  std::vector<double> rho;
  std::vector<int> labels;
  // A classifier then has probA and probB. A regression has the scale of its errors' Laplace distribution in probA, and
  // a one-class model has the marks.
  bool has_probabilities = false;
  std::vector<double> probA, probB, density_marks;
};

}  // namespace widemargin::libsvm
