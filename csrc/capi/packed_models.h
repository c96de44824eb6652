// Models packed for prediction, in a table beside the program's own structures. The program may change a model, or put
// another at its address, without a call to the library. So each use first reads all that was packed, for a checksum.
#pragma once

#include "capi/structures.h"
#include "libsvm/predictor.h"
#include "simd/dispatch.h"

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
  // The vector at the end of some that lie next to each other, and the number of its nodes.
  struct End {
    const svm_node* first;
    Index count;
  };

  Index node_count(const svm_node* first) const;

  const libsvm::Predictor predictor_;
  const std::vector<const svm_node*> vectors_;
  std::vector<const double*> lines_;  // of coefficients
  std::vector<End> ends_;
  std::vector<WordRun> runs_;  // of all the nodes and coefficients, in the program's memory
  Checksum checksum_;
  Index nodes_ = 0;
  Index last_serial_number_ = 0;
};

// Both are safe from many threads, and after a fork.
std::shared_ptr<const PackedModel> packed(const svm_model& model, ThreadPool& pool);
void forget(const svm_model& model);

}  // namespace widemargin::capi
