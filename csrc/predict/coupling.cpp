// The probabilities p minimise the sum over pairs of (r_ji p_i - r_ij p_j)^2 = p'Qp, with sum(p) = 1. They are
// therefore proportional to the solution of (Q + 11')p = 1, whose matrix is positive definite. Scaled by its diagonal
// it has few distinct eigenvalues, so conjugate gradients reach the last digits in a few passes over the pairs.
#include "predict/coupling.h"

#include "simd/dispatch.h"

namespace widemargin {
namespace {

// Keeps the equations regular, and every logarithm finite.
constexpr double kLeastProbability = 1e-7;
constexpr double kResidual = 1e-14;

// Turns each score into the probability of its pair's first class, as (1 - tanh((A s + B) / 2)) / 2.
void to_probabilities(double* scores, const double* A, const double* B, Index pairs) {
  for (Index p = 0; p < pairs; ++p) scores[p] = A[p] * scores[p] + B[p];
  std::fill(scores + pairs, scores + round_up(pairs, kPad), 0.0);
  loops<double>().apply({{Shape::tanh, 0.5, 0, 0}, scores, 0, 1, nullptr, nullptr}, pairs, &scores);
  for (Index p = 0; p < pairs; ++p)
    scores[p] = std::clamp((1 - scores[p]) / 2, kLeastProbability, 1 - kLeastProbability);
}

}  // namespace

void couple(double* scores, const double* A, const double* B, Indices class_sizes, double* p, Buffer<double>& work) {
  const Loops<double>& simd = loops<double>();
  const Index k = class_sizes.size();
  to_probabilities(scores, A, B, k * (k - 1) / 2);
  double* const present = work.zeros(5 * k);
  double *const diagonal = present + k, *const residual = diagonal + k, *const direction = residual + k,
                *const image = direction + k;
  const bool has_vectors = *std::max_element(class_sizes.begin(), class_sizes.end()) > 0;
  for (Index c = 0; c < k; ++c) present[c] = class_sizes[c] > 0 || !has_vectors;

  // The pairs' places take the upper triangle of the matrix. An absent class has a row and a column of the identity.
  double* line = scores;
  for (Index i = 0; i < k; line += k - ++i) {
    double sum = 1;
    for (Index j = i + 1; j < k; ++j) {
      const double both = present[i] * present[j], r = line[j - i - 1];
      sum += both * (1 - r) * (1 - r);
      diagonal[j] += both * r * r;
      line[j - i - 1] = both * (1 - r * (1 - r));
    }
    diagonal[i] += sum;
  }

  std::fill_n(p, k, 0.0);
  std::copy_n(present, k, residual);
  double last = 1, first = 0;
  for (Index step = 0; step < 2 * k; ++step) {
    double size = 0;
    for (Index c = 0; c < k; ++c) size += residual[c] * (image[c] = residual[c] / diagonal[c]);
    if (step == 0) first = size;
    if (!(size > kResidual * kResidual * first)) break;
    for (Index c = 0; c < k; ++c) {
      direction[c] = image[c] + size / last * direction[c];
      image[c] = diagonal[c] * direction[c];
    }
    const double* row = scores;
    for (Index i = 0; i < k; row += k - ++i) {
      image[i] += simd.dot(row, direction + i + 1, k - i - 1);
      simd.combine(&row, direction + i, 1, 0, k - i - 1, image + i + 1);
    }
    const double length = size / simd.dot(direction, image, k);
    for (Index c = 0; c < k; ++c) p[c] += length * direction[c], residual[c] -= length * image[c];
    last = size;
  }
  for (Index c = 0; c < k; ++c) p[c] = present[c] * std::max(p[c], std::numeric_limits<double>::min());
  const double sum = std::accumulate(p, p + k, 0.0);
  for (Index c = 0; c < k; ++c) p[c] /= sum;
}

}  // namespace widemargin
