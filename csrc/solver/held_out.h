#pragma once

#include <vector>

#include "kernel/gram.h"
#include "qp/problem.h"

namespace widemargin {

// Takes the variables whose box is [0, 0], such as a fold's, out of a problem. They cannot move, so their gradient is
// found once, at the end. `Real` is the precision of that, and of moving the start's gradient off them.
class HeldOut {
 public:
  explicit HeldOut(const Problem& whole);

  // Whether any are held out, and each group keeps some.
  bool applies() const;

  // The problem in the other variables. It views arrays of this object.
  template <class Real>
  Problem reduce(Gram<Real>& gram);
  // Turns that problem's solution into the whole one's.
  template <class Real>
  void restore(Solution& solution, Gram<Real>& gram) const;

 private:
  const Problem& whole_;
  std::vector<Index> kept_, held_, rows_;
  Index split_ = 0;
  std::vector<double> p_, lower_, upper_, start_, start_gradient_, start_error_;
};

}  // namespace widemargin
