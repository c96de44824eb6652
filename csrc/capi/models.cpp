// The functions of svm.h that read, write, describe and free a model.
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include "capi/messages.h"
#include "capi/packed_models.h"
#include "libsvm/model_file.h"

namespace widemargin::capi {
namespace {

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

void require(bool has_worked, const char* path) {
  if (!has_worked) throw std::system_error(errno, std::generic_category(), path);
}

svm_model* load(const char* path) {
  const File file(std::fopen(path, "rb"));
  require(file != nullptr, path);
  libsvm::ModelReader reader(path);
  const Buffer<char> block(1 << 16);
  while (const std::size_t size = std::fread(block.data(), 1, block.capacity(), file.get()))
    reader.read(block.data(), size);
  require(!std::ferror(file.get()), path);
  return new_model(reader.finish());
}

int save(const char* path, const svm_model& given) {
  if (has_failed(given)) throw std::invalid_argument("There is no model, since its training failed.");
  const libsvm::Model model = model_of(given);  // first, so that a bad model leaves an old file as it is
  File file(std::fopen(path, "wb"));
  require(file != nullptr, path);
  libsvm::ModelWriter writer(model);
  for (std::string piece = writer.next(); !piece.empty(); piece = writer.next()) {
    require(std::fwrite(piece.data(), 1, piece.size(), file.get()) == piece.size(), path);
  }
  require(std::fclose(file.release()) == 0, path);
  return 0;
}

}  // namespace
}  // namespace widemargin::capi

using namespace widemargin::capi;

int libsvm_version = LIBSVM_VERSION;

int svm_save_model(const char* model_file_name, const svm_model* model) {
  return guarded(__func__, -1, [&] { return save(model_file_name, *model); });
}

svm_model* svm_load_model(const char* model_file_name) {
  return guarded<svm_model*>(__func__, nullptr, [&] { return load(model_file_name); });
}

int svm_get_svm_type(const svm_model* model) { return model->param.svm_type; }

int svm_get_nr_class(const svm_model* model) { return model->nr_class; }

int svm_get_nr_sv(const svm_model* model) { return model->l; }

void svm_get_labels(const svm_model* model, int* label) {
  if (model->label) std::copy_n(model->label, model->nr_class, label);
}

void svm_get_sv_indices(const svm_model* model, int* sv_indices) {
  if (model->sv_indices) std::copy_n(model->sv_indices, model->l, sv_indices);
}

double svm_get_svr_probability(const svm_model* model) {
  if (!has_classes(*model) && model->param.svm_type != ONE_CLASS && model->probA) return model->probA[0];
  complain(__func__, "The model is no regression with probabilities.");
  return 0;
}

int svm_check_probability_model(const svm_model* model) { return has_probabilities(*model); }

void svm_free_model_content(svm_model* model_ptr) {
  if (!model_ptr) return;
  forget(*model_ptr);
  free_content(*model_ptr);
}

void svm_free_and_destroy_model(svm_model** model_ptr_ptr) {
  if (!model_ptr_ptr) return;
  svm_free_model_content(*model_ptr_ptr);
  std::free(*model_ptr_ptr);
  *model_ptr_ptr = nullptr;
}
