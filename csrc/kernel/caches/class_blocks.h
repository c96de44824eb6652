#pragma once

#include "kernel/evaluator.h"

namespace widemargin {

// The Gram matrix of many small classes, with each value computed once and few kept. Consecutive classes form groups.
// The values within a class are kept, and those between two groups only while their pairs are being solved.
class ClassBlocks {
 public:
  // `order` has the rows of each class in turn, and class c begins at starts[c]. Of the classes that have at most
  // `largest` rows, as many are taken as fit into `bytes`.
  ClassBlocks(Indices order, Indices starts, Index largest, double bytes);

  bool has(Index c) const { return place_[c] >= 0; }
  Index groups() const { return length(groups_); }
  Indices classes_of(Index group) const { return groups_[group].classes; }

  // The values between two groups a <= b.
  class Tile {
   public:
    // Needs the tiles of each group with itself to have been computed first. Different tiles may be computed at once.
    void compute(ClassBlocks& blocks, Index a, Index b, Evaluator<double>& evaluator, bool may_be_asymmetric);
    // Writes the block of class i of group a, followed from place `second` on by class j of group b, and the rows'
    // error factors. What is left of the `size` places is zero.
    void assemble(Index i, Index j, Index second, Index size, double* out, double* errors) const;

   private:
    const ClassBlocks* blocks_ = nullptr;
    Buffer<double> storage_;
    std::vector<double*> forward_, backward_;  // the lines of a's rows, and of b's
  };

 private:
  struct Group {
    std::vector<Index> classes, rows;
    std::vector<double> errors;
  };

  Index size_of(Index c) const { return starts_[c + 1] - starts_[c]; }

  const Indices starts_;
  std::vector<Group> groups_;
  // For each class: its group, its first row's place there or -1, and where its own block is.
  std::vector<Index> group_of_, place_, offset_;
  Buffer<double> own_;
};

}  // namespace widemargin
