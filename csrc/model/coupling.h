#pragma once

#include "common/buffer.h"
#include "common/span.h"

namespace widemargin {

// The limit of a pair's probabilities. It keeps the equations regular, and every logarithm finite.
constexpr double kLeastProbability = 1e-7;

// Each class's probability, by the second method of Wu, Lin and Weng (2004). A pair's first class has the probability
// 1 / (1 + exp(A s + B)). `scores` is overwritten, and must have room to be read as padded.
// A class with no support vector has no weight and gets zero, unless no class has any.
void couple(double* scores, const double* A, const double* B, Indices class_sizes, double* out, Buffer<double>& work);

// The same for some rows of scores by the paper's Algorithm 2, stopped as early as LIBSVM stops it. Where two classes
// nearly tie, that point decides the label, so the commands need it to write what svm-predict does. It is the faster of
// the two for a few classes, and the slower for many.
void couple_as_libsvm(const double* scores, Index rows, const double* A, const double* B, Index k, double* out);

}  // namespace widemargin
