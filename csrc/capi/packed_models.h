// Models packed for prediction, in a table beside the program's own structures. The program may change a model, or put
// another at its address, without a call to the library. So each use first compares all that was packed.
#pragma once

#include "capi/structures.h"
#include "libsvm/predictor.h"

namespace widemargin::capi {

class PackedModel {
 public:
  PackedModel(const svm_model& model, ThreadPool& pool);

  bool matches(const svm_model& model) const;
  const libsvm::Predictor& predictor() const { return predictor_; }
  // The last item that is read of a row, for a precomputed kernel.
  Index last_serial_number() const { return last_serial_number_; }
  double bytes() const;

 private:
  // Nodes that lay next to each other in the program's memory.
  struct Run {
    const svm_node* first;
    Index count;
  };

  const libsvm::Predictor predictor_;
  std::vector<const svm_node*> vectors_;
  std::vector<Run> runs_;
  std::vector<char> nodes_;  // the bytes of those runs
  Index last_serial_number_ = 0;
};

// Both are safe from many threads, and after a fork.
std::shared_ptr<const PackedModel> packed(const svm_model& model, ThreadPool& pool);
void forget(const svm_model& model);

}  // namespace widemargin::capi
