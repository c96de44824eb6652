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
  for (const svm_node* const first : vectors_) {
    if (model.param.kernel_type == PRECOMPUTED)
      last_serial_number_ = std::max<Index>(last_serial_number_, first->value);
    if (ends_.empty() || ends_.back().first + ends_.back().count != first) {
      ends_.emplace_back();
      runs_.push_back({first, 0});
    }
    const Index count = node_count(first);
    ends_.back() = {first, count};
    nodes_ += count;
    runs_.back().words = (first + count - static_cast<const svm_node*>(runs_.back().first)) * sizeof(svm_node) / 8;
  }
  if (model.l > 0) lines_.assign(model.sv_coef, model.sv_coef + lines_of(model));
  for (const double* const line : lines_) runs_.push_back({line, model.l});
  checksum_ = instruction_set().checksum(runs_.data(), length(runs_));
}

Index PackedModel::node_count(const svm_node* first) const {
  Index count = 1;
  while (!predictor_.sums().kernel.is_precomputed() && first[count - 1].index != -1) ++count;
  return count;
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
  if (!are_equal(model.sv_coef, lines_.data(), sizeof(double*) * length(lines_))) return false;
  // A vector that has become shorter may lie in a smaller block, beyond which nothing must be read.
  for (const End& end : ends_) {
    if (node_count(end.first) != end.count) return false;
  }
  const Checksum found = instruction_set().checksum(runs_.data(), length(runs_));
  return found.sum == checksum_.sum && found.products == checksum_.products;
}

// Roughly: the packed vectors take as much as the nodes do, and the coefficients are held twice.
double PackedModel::bytes() const {
  constexpr double kFixed = 4096;
  return kFixed + 1.0 * sizeof(svm_node) * nodes_ + 2.0 * sizeof(double) * length(predictor_.sums().coefficients);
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
