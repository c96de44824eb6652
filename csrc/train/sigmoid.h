// Platt's sigmoid (Platt, 1999): a score s gives the first class the probability 1 / (1 + exp(A s + B)).
#pragma once

#include "common/span.h"

namespace widemargin {

struct Sigmoid {
  double A, B;
};

// The sigmoid of greatest weighted likelihood, where y > 0 marks the first class. The weights count rows, and the
// targets add `prior_rows` of the other class to each class. If -A is below `least_slope`, the result is instead the
// sigmoid of that slope which gives the score `pivot` the probability that the mean score had.
Sigmoid fit_sigmoid(Span<double> scores, Span<double> y, Span<double> weights, double prior_rows, double least_slope,
                    double pivot);

}  // namespace widemargin
