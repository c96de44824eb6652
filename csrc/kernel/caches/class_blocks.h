#pragma once

#include <tuple>

#include "kernel/evaluator.h"

namespace widemargin {

// The Gram matrix of many small classes, with each value computed once and few kept. Consecutive classes form groups.
// The values within a group's classes are float64, and are kept. Those between two groups last only while their pairs
// are being solved, and may be float32.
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
    // Takes the tile of a group with itself, which must come before the group's others. With an evaluator for float32,
    // those may then be in float32. Different tiles may be computed at once.
    void compute_within(ClassBlocks& blocks, Index a, Evaluator<double>& f64, Evaluator<float>* f32);
    template <class Real>
    void compute_between(const ClassBlocks& blocks, Index a, Index b, Evaluator<Real>& evaluator,
                         bool may_be_asymmetric);
    bool is_f32() const { return is_f32_; }

    // Writes the block of class i of group a, followed by class j of group b, and the rows' float64 error factors.
    // Class j begins at place `second`, unless that is within class i. What is left of the `size` places is zero.
    // If there is an evaluator, the values between the two classes come from that.
    void assemble(Index i, Index j, Index second, Index size, Evaluator<double>* evaluator, double* out,
                  double* errors) const;
    // For a float32 tile, and the rows of class i and then class j: adds the bound on the part of K weights that lies
    // between the two classes.
    void add_f32_errors(Index i, Index j, ErrorForm form, const double* weights, double* errors) const;

   private:
    template <class Real>
    struct Values {
      void lay_out(Index height, Index width, bool is_square);

      Buffer<Real> storage;
      std::vector<Real*> forward, backward;  // the lines of a's rows, and of b's
    };

    const ClassBlocks* blocks_ = nullptr;
    bool is_f32_ = false;
    std::tuple<Values<float>, Values<double>> values_;
  };

 private:
  struct Group {
    std::vector<Index> classes, rows;
    std::vector<double> errors, f32_errors;
  };

  Index size_of(Index c) const { return starts_[c + 1] - starts_[c]; }
  Indices rows_of(Index c) const { return Indices(groups_[group_of_[c]].rows).slice(place_[c], size_of(c)); }

  const Indices starts_;
  std::vector<Group> groups_;
  // For each class: its group, its first row's place there or -1, and where its own block is.
  std::vector<Index> group_of_, place_, offset_;
  Buffer<double> own_;
};

}  // namespace widemargin
