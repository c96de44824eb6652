#include "capi/packed_models.h"

#include <cstring>
#include <list>
#include <unordered_map>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace widemargin::capi {
namespace {

// A program that builds its models by hand never says when they end. So beyond this, the least recently used go.
constexpr double kTableBytes = 1 << 30;

class Table {
 public:
  using Entry = std::shared_ptr<const PackedModel>;

  Entry find(const svm_model* model) {
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto found = places_.find(model);
    if (found == places_.end()) return nullptr;
    by_use_.splice(by_use_.begin(), by_use_, found->second);
    return found->second->second;
  }

  // A null entry only removes the old one.
  void replace(const svm_model* model, Entry entry) {
    const std::lock_guard<std::mutex> lock(mutex_);
    remove(model);
    if (!entry) return;
    while (!by_use_.empty() && bytes_ + entry->bytes() > kTableBytes) remove(by_use_.back().first);
    Order added = {{model, entry}};
    places_.emplace(model, added.begin());
    by_use_.splice(by_use_.begin(), added);
    bytes_ += entry->bytes();
  }

 private:
  using Order = std::list<std::pair<const svm_model*, Entry>>;

  void remove(const svm_model* model) {
    const auto found = places_.find(model);
    if (found == places_.end()) return;
    bytes_ -= found->second->second->bytes();
    by_use_.erase(found->second);
    places_.erase(found);
  }

  std::mutex mutex_;
  Order by_use_;
  std::unordered_map<const svm_model*, Order::iterator> places_;
  double bytes_ = 0;
};

// It is never destroyed, since a program may free its models while it exits.
Table* table = new Table;

#ifndef _WIN32
// Another thread may have held any of its locks at a fork, so the child leaves it behind.
const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { table = new Table; });
#endif

bool are_equal(const void* a, const void* b, Index bytes) { return bytes == 0 || std::memcmp(a, b, bytes) == 0; }

}  // namespace

PackedModel::PackedModel(const svm_model& model, ThreadPool& pool)
    : predictor_(sums_of(model), pool), vectors_(model.SV, model.SV + model.l) {
  const bool is_precomputed = model.param.kernel_type == PRECOMPUTED;
  for (const svm_node* const first : vectors_) {
    Index count = 1;
    while (!is_precomputed && first[count - 1].index != -1) ++count;
    if (is_precomputed) last_serial_number_ = std::max<Index>(last_serial_number_, first->value);
    if (runs_.empty() || runs_.back().first + runs_.back().count != first) runs_.push_back({first, 0});
    runs_.back().count += count;
    nodes_.insert(nodes_.end(), reinterpret_cast<const char*>(first), reinterpret_cast<const char*>(first + count));
  }
}

bool PackedModel::matches(const svm_model& model) const {
  const libsvm::Sums& sums = predictor_.sums();
  const libsvm::KernelParameters kernel = kernel_of(model.param), &own = sums.kernel;
  if (model.param.svm_type != static_cast<int>(sums.type) || model.l != length(vectors_) || !has_arrays(model) ||
      kernel.type != own.type || kernel.degree != own.degree || kernel.gamma != own.gamma ||
      kernel.coef0 != own.coef0) {
    return false;
  }
  if (has_classes(model) &&
      !std::equal(model.nSV, model.nSV + model.nr_class, sums.class_sizes.begin(), sums.class_sizes.end())) {
    return false;
  }
  if (!are_equal(model.SV, vectors_.data(), sizeof(svm_node*) * model.l)) return false;
  for (Index line = 0; line < lines_of(model) && model.l > 0; ++line) {
    if (!are_equal(model.sv_coef[line], &sums.coefficients[line * model.l], sizeof(double) * model.l)) return false;
  }
  const char* kept = nodes_.data();
  for (const Run& run : runs_) {
    if (!are_equal(run.first, kept, sizeof(svm_node) * run.count)) return false;
    kept += sizeof(svm_node) * run.count;
  }
  return true;
}

// Roughly: the vectors are held in two more forms, and the coefficients in one more.
double PackedModel::bytes() const {
  constexpr double kFixed = 4096;
  return kFixed + 3.0 * length(nodes_) + 2.0 * sizeof(double) * length(predictor_.sums().coefficients);
}

std::shared_ptr<const PackedModel> packed(const svm_model& model, ThreadPool& pool) {
  std::shared_ptr<const PackedModel> found = table->find(&model);
  if (found && found->matches(model)) return found;
  found = std::make_shared<const PackedModel>(model, pool);
  table->replace(&model, found);
  return found;
}

void forget(const svm_model& model) { table->replace(&model, nullptr); }

}  // namespace widemargin::capi
