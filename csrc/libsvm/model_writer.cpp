#include "libsvm/model_file.h"
#include "libsvm/model_names.h"
#include "text/numbers.h"
#include "text/writer.h"

namespace widemargin::libsvm {
namespace {

constexpr int kExactDigits = 17;
constexpr Index kNumbersInPiece = 1 << 15;

template <class Number>
std::string line_of(std::string name, const Number* values, Index count) {
  for (Index k = 0; k < count; ++k) name += " " + text::written(values[k], kExactDigits);
  return name + "\n";
}

std::string line_of(const char* name, double value) { return line_of(name, &value, 1); }

std::string header_of(const Model& model) {
  const Sums& sums = model.sums;
  const KernelParameters& kernel = sums.kernel;
  const bool has_classes = is_classifier(sums.type);
  const Index classes = has_classes ? sums.classes() : 2, pairs = pair_count(classes);
  std::string text = "svm_type " + type_names()[static_cast<int>(sums.type)] + "\n";
  text += "kernel_type " + kernel_names()[static_cast<int>(kernel.type)] + "\n";
  if (kernel.has_degree()) text += line_of("degree", kernel.degree);
  if (kernel.has_gamma()) text += line_of("gamma", kernel.gamma);
  if (kernel.has_coef0()) text += line_of("coef0", kernel.coef0);
  text += line_of("nr_class", classes);
  text += line_of("total_sv", sums.vectors.rows);
  text += line_of("rho", model.rho.data(), pairs);
  if (has_classes) text += line_of("label", model.labels.data(), classes);
  if (model.has_probabilities && sums.type == SvmType::one_class) {
    text += line_of("prob_density_marks", model.density_marks.data(), kDensityMarks);
  } else if (model.has_probabilities) {
    text += line_of("probA", model.probA.data(), pairs);
    if (has_classes) text += line_of("probB", model.probB.data(), pairs);
  }
  if (has_classes) text += line_of("nr_sv", sums.class_sizes.data(), classes);
  return text + "SV\n";
}

}  // namespace

std::string ModelWriter::next() {
  if (next_vector_ < 0) {
    next_vector_ = 0;
    return header_of(model_);
  }
  const OwnMatrix& vectors = model_.sums.vectors;
  const Index first = next_vector_, lines = line_count(model_.sums.classes());
  const Index* const starts = vectors.row_starts.data() + first;
  std::vector<double> coefficients;
  Index count = 0;
  for (; first + count < vectors.rows && length(coefficients) + starts[count] - starts[0] < kNumbersInPiece; ++count) {
    for (Index line = 0; line < lines; ++line) {
      coefficients.push_back(model_.sums.coefficients[line * vectors.rows + first + count]);
    }
  }
  next_vector_ += count;
  return text::write_rows(
      {count, lines, coefficients.data(), nullptr, starts, vectors.column_of.data(), vectors.values.data()},
      kExactDigits);
}

}  // namespace widemargin::libsvm
