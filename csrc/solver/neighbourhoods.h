#pragma once

#include <vector>

#include "solver/kernel_matrix.h"

namespace widemargin {

// Disjoint working sets for a radial kernel that is local. Strongly coupled variables converge only together, so each
// set is a neighbourhood of a violator. Those centres lie far apart, so the sets hardly interact. They change from
// round to round, which makes the neighbourhoods overlap in time, as in Schwarz's alternating method.
struct Neighbourhoods {
  // Of each candidate: its row of the data, and how far its slope lies beyond its group's level.
  Indices rows;
  Span<double> excess;
  Index size;  // the most members of a set
  Index most_sets;
  double least_excess;  // of a centre but the first
  std::uint64_t seed;

  // Each set's ascending places among the candidates. The first set has the one with the greatest excess.
  std::vector<std::vector<Index>> find(KernelMatrix& matrix) const;
};

}  // namespace widemargin
