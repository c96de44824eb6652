#include <set>
#include <stdexcept>

#include "libsvm/model_file.h"
#include "libsvm/model_names.h"
#include "libsvm/rows.h"
#include "parallel/algorithms.h"
#include "text/lines.h"
#include "text/numbers.h"
#include "train/training.h"

namespace widemargin::libsvm {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf", kZipStart = "PK\3\4";
constexpr std::string_view kFields[] = {"svm_type",          "kernel_type", "degree", "gamma", "coef0", "nr_class",
                                        "total_sv",          "rho",         "label",  "nr_sv", "probA", "probB",
                                        "prob_density_marks"};

std::vector<std::string> words_of(std::string_view text) {
  constexpr char kSpaces[] = " \t\v\f";
  std::vector<std::string> words;
  for (std::size_t first = text.find_first_not_of(kSpaces); first != text.npos;) {
    const std::size_t last = text.find_first_of(kSpaces, first);
    words.emplace_back(text.substr(first, last - first));
    first = text.find_first_not_of(kSpaces, last);
  }
  return words;
}

// svm-train writes a rho that is not finite for a class of weight zero, and for a nu that is 1 or leaves no margin.
// Such an output becomes a constant, which gives every row the label that LIBSVM does.
void make_rho_finite(Model& model) {
  const PairLayout layout(model.sums.class_sizes);
  for (const Pair pair : pairs_of(layout.classes())) {
    const Index output = layout.output_of(pair);
    double& rho = model.rho[output];
    if (std::isfinite(rho)) continue;
    rho = rho < 0 ? -1 : 1;
    layout.for_each_item(pair,
                         [&](Index s, Index line, double) { model.sums.coefficients[line * layout.items() + s] = 0; });
    if (model.probB.empty()) continue;
    model.probA[output] = 0;
    model.probB[output] = kCertain * rho;
  }
}

}  // namespace

void ModelReader::read(const char* block, Index size) {
  const std::size_t before = unread_.size();
  const std::string_view given(block, size);
  if (!follows_return_ && given.find('\r') == given.npos) {
    unread_ += given;
  } else {
    for (const char c : given) {
      if (c != '\n' || !follows_return_) unread_ += c == '\r' ? '\n' : c;
      follows_return_ = c == '\r';
    }
  }
  const std::string_view all = unread_;
  if (all.find('\n', before) == all.npos) {
    // A line of binary data might never end.
    if (all.find('\0', before) != all.npos) refuse({line_number_ + 1, std::string(1, '\0')}, "");
    return;
  }
  std::string_view whole = all.substr(0, all.rfind('\n') + 1);
  const std::size_t taken = whole.size();
  while (!reader_ && !whole.empty()) {
    const std::string_view line = whole.substr(0, whole.find('\n') + 1);
    whole.remove_prefix(line.size());
    read_header_line(line);
  }
  if (!whole.empty()) read_vectors(whole);
  unread_.erase(0, taken);
}

void ModelReader::read_header_line(std::string_view text) {
  ++line_number_;
  if (line_number_ == 1 && text.substr(0, 3) == kByteOrderMark) text.remove_prefix(3);
  if (text.substr(0, 4) == kZipStart) refuse("is not a LIBSVM model but a zip archive, such as widemargin.load reads");
  text = text::content_of(text);
  if (text.empty()) return;
  if (text == "SV") return read_header();
  Line line{line_number_, std::string(text), words_of(text)};
  const std::string name = line.words[0];
  line.words.erase(line.words.begin());
  if (!std::count(std::begin(kFields), std::end(kFields), name)) {
    refuse(line, lines_.empty() ? "this is not a LIBSVM model" : "a LIBSVM model has no such field");
  }
  if (lines_.count(name)) refuse(line, name + " is given twice");
  lines_.emplace(name, std::move(line));
}

void ModelReader::read_header() {
  Sums& sums = model_.sums;
  sums.type = static_cast<SvmType>(choice("svm_type", type_names()));
  read_kernel();
  total_ = integers("total_sv", 1, 0)[0];
  if (is_classifier(sums.type)) {
    read_classes();
  } else {
    read_one_output();
  }
  sums.vectors = OwnMatrix::sparse_of_width(kMostColumns);
  reader_.emplace(path_, text::Leading::kCoefficients, line_count(sums.classes()), line_number_, true);
}

void ModelReader::read_kernel() {
  KernelParameters& kernel = model_.sums.kernel;
  kernel.type = static_cast<KernelType>(choice("kernel_type", kernel_names()));
  if (kernel.has_degree()) kernel.degree = numbers("degree", 1)[0];
  if (kernel.has_gamma()) kernel.gamma = numbers("gamma", 1)[0];
  if (kernel.has_coef0()) kernel.coef0 = numbers("coef0", 1)[0];
  if (const auto bad = bad_value_in(kernel)) {
    refuse(lines_.at(bad->field), std::string(bad->field) + " must be " + bad->wanted);
  }
}

void ModelReader::read_classes() {
  const Index classes = integers("nr_class", 1, 1)[0], pairs = pair_count(classes);
  const std::vector<Index> labels = integers("label", classes, -kInfinity);
  model_.labels.assign(labels.begin(), labels.end());
  const std::vector<Index>& sizes = model_.sums.class_sizes = integers("nr_sv", classes, 0);
  if (length(std::set<Index>(labels.begin(), labels.end())) < classes)
    refuse(lines_.at("label"), "a label is given twice");
  if (const Index sum = std::accumulate(sizes.begin(), sizes.end(), Index{0}); sum != total_) {
    refuse(lines_.at("nr_sv"),
           "nr_sv adds up to " + std::to_string(sum) + ", but total_sv is " + std::to_string(total_));
  }
  model_.rho = numbers("rho", pairs, false);
  if (pairs == 0) model_.rho = {1};
  model_.has_probabilities = has("probA") || has("probB");
  if (!model_.has_probabilities) return;
  model_.probA = numbers("probA", pairs);
  model_.probB = numbers("probB", pairs);
}

void ModelReader::read_one_output() {
  const bool is_one_class = model_.sums.type == SvmType::one_class;
  choice("nr_class", {"2"});
  model_.sums.class_sizes = {total_};
  model_.rho = numbers("rho", 1, !is_one_class);
  model_.has_probabilities = has(is_one_class ? "prob_density_marks" : "probA");
  if (model_.has_probabilities && is_one_class) model_.density_marks = numbers("prob_density_marks", kDensityMarks);
  if (model_.has_probabilities && !is_one_class) model_.probA = numbers("probA", 1);
}

void ModelReader::read_vectors(std::string_view text) {
  const text::ParsedRows& rows = reader_->read(text.data(), text.size());
  line_number_ = reader_->line_number();
  OwnMatrix& vectors = model_.sums.vectors;
  const Index before = length(vectors.values);
  append(rows.values, vectors.values);
  append(rows.indices, vectors.column_of);
  for (Index r = 1; r < length(rows.starts); ++r) vectors.row_starts.push_back(before + rows.starts[r]);
  vectors.rows += length(rows.line_numbers);
  append(rows.leading, coefficients_);
  append(rows.line_numbers, line_numbers_);
}

Model ModelReader::finish() {
  if (!reader_) {
    if (!unread_.empty()) read("\n", 1);
    if (!reader_) refuse(lines_.empty() ? "is empty" : "is truncated: it has no SV line");
  }
  // Nothing but its end shows that the last line is whole.
  const std::string_view rest = text::content_of(unread_);
  if (!rest.empty() && unread_.find('#') == unread_.npos) {
    refuse("looks truncated: it ends within the line " + text::quoted(rest, 60) + ". If it is whole, add a line break");
  }
  read("\n", 1);
  Sums& sums = model_.sums;
  const Index count = sums.vectors.rows, lines = line_count(sums.classes());
  if (count != total_) {
    refuse(std::string(count < total_ ? "is truncated" : "is inconsistent") + ": total_sv is " +
           std::to_string(total_) + ", but it has " + std::to_string(count) + " support vectors");
  }
  const Rows rows{sums.vectors.view(), nullptr, path_, line_numbers_.data()};
  if (sums.kernel.is_precomputed()) rows.serial_numbers(kMostColumns);  // which checks them
  sums.coefficients = OwnMatrix::dense_copy(Matrix::dense(count, lines, coefficients_.data()).transposed()).values;
  make_rho_finite(model_);
  for (Index k = 0; k < lines * count; ++k) {
    if (!std::isfinite(sums.coefficients[k])) rows.refuse(k % count, "a coefficient is NaN or infinite");
  }
  return std::move(model_);
}

void ModelReader::refuse(const std::string& cause) const { throw std::invalid_argument(path_ + " " + cause + "."); }

void ModelReader::refuse(const Line& line, const std::string& cause) const {
  throw std::invalid_argument(text::refusal(path_, line.number, line.text, cause));
}

const ModelReader::Line& ModelReader::line_of(const std::string& name, Index count) const {
  if (!lines_.count(name)) refuse("has no " + name + " line");
  const Line& line = lines_.at(name);
  if (length(line.words) != count) {
    refuse(line, name + " has " + std::to_string(line.words.size()) + " values, and this model needs " +
                     std::to_string(count));
  }
  return line;
}

int ModelReader::choice(const std::string& name, const std::vector<std::string>& choices) const {
  const Line& line = line_of(name, 1);
  const auto found = std::find(choices.begin(), choices.end(), line.words[0]);
  if (found != choices.end()) return found - choices.begin();
  std::string listed;
  for (const std::string& each : choices) listed += (listed.empty() ? "" : ", ") + each;
  refuse(line, name + " must be one of " + listed);
}

std::vector<double> ModelReader::numbers(const std::string& name, Index count, bool must_be_finite) const {
  const Line& line = line_of(name, count);
  std::vector<double> values(count);
  for (Index k = 0; k < count; ++k) {
    const std::string word = line.words[k] + "\n";
    const bool is_number = text::read_real(word.data(), word.data() + word.size(), values[k]) == &word.back();
    if (!is_number || (must_be_finite && !std::isfinite(values[k]))) {
      refuse(line, text::quoted(line.words[k], 30) + " is not a finite number");
    }
  }
  return values;
}

std::vector<Index> ModelReader::integers(const std::string& name, Index count, double least) const {
  std::vector<Index> found;
  for (const double value : numbers(name, count)) {
    if (value < least) refuse(lines_.at(name), name + " must be at least " + text::written(least, 6));
    if (!is_int32(value)) refuse(lines_.at(name), name + " must hold 32-bit integers");
    found.push_back(value);
  }
  return found;
}

}  // namespace widemargin::libsvm
