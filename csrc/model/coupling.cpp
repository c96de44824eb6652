// The probabilities p minimise the sum over pairs of (r_ji p_i - r_ij p_j)^2 = p'Qp, with sum(p) = 1. They are
// therefore proportional to the solution of (Q + 11')p = 1, whose matrix is positive definite. Scaled by its diagonal
// it has few distinct eigenvalues, so conjugate gradients reach the last digits in a few passes over the pairs.
#include "model/coupling.h"

#include "common/pairs.h"
#include "simd/dispatch.h"

namespace widemargin {
namespace {

constexpr double kResidual = 1e-14;
constexpr double kLibsvmResidual = 0.005;  // over the number of classes

// Turns each score into the probability of its pair's first class, as (1 - tanh((A s + B) / 2)) / 2.
void to_probabilities(double* scores, const double* A, const double* B, Index pairs) {
  for (Index p = 0; p < pairs; ++p) scores[p] = A[p] * scores[p] + B[p];
  std::fill(scores + pairs, scores + round_up(pairs, kPad), 0.0);
  loops<double>().apply({{Shape::tanh, 0.5, 0, 0}, scores, 0, 1, nullptr, nullptr}, pairs, &scores);
  for (Index p = 0; p < pairs; ++p)
    scores[p] = std::clamp((1 - scores[p]) / 2, kLeastProbability, 1 - kLeastProbability);
}

// Moves one probability at a time to where (Qp)_t = p'Qp, and normalises them again.
void descend(const double* Q, Index k, double* p, double* Qp) {
  const auto dot = [k](const double* a, const double* b) { return std::inner_product(a, a + k, b, 0.0); };
  std::fill_n(p, k, 1.0 / k);
  for (Index sweep = 0; sweep < std::max<Index>(100, k); ++sweep) {
    for (Index c = 0; c < k; ++c) Qp[c] = dot(Q + c * k, p);
    const auto [least, greatest] = std::minmax_element(Qp, Qp + k);
    if (std::max(*greatest - dot(p, Qp), dot(p, Qp) - *least) < kLibsvmResidual / k) return;
    for (Index t = 0; t < k; ++t) {
      const double step = (dot(p, Qp) - Qp[t]) / Q[t * k + t];
      const double scale = 1 / (1 + step);
      p[t] += step;
      for (Index c = 0; c < k; ++c) {
        p[c] *= scale;
        Qp[c] = (Qp[c] + step * Q[t * k + c]) * scale;
      }
    }
  }
}

}  // namespace

void couple_as_libsvm(const double* scores, Index rows, const double* A, const double* B, Index k, double* out) {
  const Index pairs = pair_count(k);
  Buffer<double> pairwise, work;
  for (Index row = 0; row < rows; ++row) {
    double* const p = out + row * k;
    double* const r = pairwise.zeros(round_up(pairs, kPad));
    std::copy_n(scores + row * pairs, pairs, r);
    to_probabilities(r, A, B, pairs);
    if (k == 2) {
      p[0] = r[0];
      p[1] = 1 - r[0];
      continue;
    }
    double* const Q = work.zeros(k * k + k);
    Index pair = 0;
    for (Index i = 0; i < k; ++i) {
      for (Index j = i + 1; j < k; ++j) {
        const double r_ij = r[pair++], r_ji = 1 - r_ij;
        Q[i * k + j] = Q[j * k + i] = -r_ij * r_ji;
        Q[i * k + i] += r_ji * r_ji;
        Q[j * k + j] += r_ij * r_ij;
      }
    }
    descend(Q, k, p, Q + k * k);
  }
}

void couple(double* scores, const double* A, const double* B, Indices class_sizes, double* p, Buffer<double>& work) {
  const Loops<double>& simd = loops<double>();
  const Index k = class_sizes.size();
  to_probabilities(scores, A, B, pair_count(k));
  double* const present = work.zeros(5 * k);
  double* const diagonal = present + k;
  double* const residual = diagonal + k;
  double* const direction = residual + k;
  double* const image = direction + k;
  const bool has_vectors = *std::max_element(class_sizes.begin(), class_sizes.end()) > 0;
  for (Index c = 0; c < k; ++c) present[c] = class_sizes[c] > 0 || !has_vectors;

  // The upper triangle of Q + 11' overwrites the pairs' probabilities. An absent class has a row and a column of the
  // identity.
  double* line = scores;
  for (Index i = 0; i < k; ++i) {
    double sum = 1;
    for (Index j = i + 1; j < k; ++j) {
      const double both = present[i] * present[j], r = line[j - i - 1];
      sum += both * (1 - r) * (1 - r);
      diagonal[j] += both * r * r;
      line[j - i - 1] = both * (1 - r * (1 - r));
    }
    diagonal[i] += sum;
    line += k - i - 1;
  }

  // Conjugate gradients, with the diagonal as their preconditioner.
  std::fill_n(p, k, 0.0);
  std::copy_n(present, k, residual);
  double last = 1, first = 0;
  for (Index step = 0; step < 2 * k; ++step) {
    double size = 0;
    for (Index c = 0; c < k; ++c) {
      image[c] = residual[c] / diagonal[c];
      size += residual[c] * image[c];
    }
    if (step == 0) first = size;
    if (!(size > kResidual * kResidual * first)) break;
    for (Index c = 0; c < k; ++c) {
      direction[c] = image[c] + size / last * direction[c];
      image[c] = diagonal[c] * direction[c];
    }
    const double* row = scores;
    for (Index i = 0; i < k; ++i) {
      image[i] += simd.dot(row, direction + i + 1, k - i - 1);
      simd.combine(&row, direction + i, 1, 0, k - i - 1, image + i + 1);
      row += k - i - 1;
    }
    const double length = size / simd.dot(direction, image, k);
    for (Index c = 0; c < k; ++c) {
      p[c] += length * direction[c];
      residual[c] -= length * image[c];
    }
    last = size;
  }
  for (Index c = 0; c < k; ++c) p[c] = present[c] * std::max(p[c], std::numeric_limits<double>::min());
  const double sum = std::accumulate(p, p + k, 0.0);
  for (Index c = 0; c < k; ++c) p[c] /= sum;
}

}  // namespace widemargin
