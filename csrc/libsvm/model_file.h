// LIBSVM's model files, a block of text at a time.
#pragma once

#include <map>

#include "libsvm/model.h"
#include "text/reader.h"

namespace widemargin::libsvm {

// Both calls throw std::invalid_argument, with the cause and its line, if the text is not a whole model. A count in the
// file is compared with what the file holds, and never sizes an array.
class ModelReader {
 public:
  explicit ModelReader(std::string path) : path_(std::move(path)) {}

  // The next piece of the file, which may end anywhere.
  void read(const char* block, Index size);
  Model finish();

 private:
  struct Line {
    Index number;
    std::string text;
    std::vector<std::string> words;  // after the name
  };

  void read_header_line(std::string_view text);
  void read_header();
  void read_kernel();
  void read_classes();
  void read_one_output();
  void read_vectors(std::string_view text);

  [[noreturn]] void refuse(const std::string& cause) const;
  [[noreturn]] void refuse(const Line& line, const std::string& cause) const;
  bool has(const char* name) const { return lines_.count(name); }
  const Line& line_of(const std::string& name, Index count) const;
  int choice(const std::string& name, const std::vector<std::string>& choices) const;
  std::vector<double> numbers(const std::string& name, Index count, bool must_be_finite = true) const;
  std::vector<Index> integers(const std::string& name, Index count, double least) const;

  const std::string path_;
  std::string unread_;  // a line that has not ended yet
  bool follows_return_ = false;
  Index line_number_ = 0, total_ = 0;
  std::map<std::string, Line> lines_;
  std::optional<text::Reader> reader_;  // once the header has ended
  std::vector<double> coefficients_;    // by vector
  std::vector<Index> line_numbers_;
  Model model_;
};

// Every number has the 17 digits that give it back.
class ModelWriter {
 public:
  // The model must outlive this.
  explicit ModelWriter(const Model& model) : model_(model) {}

  // The next piece of the file. Empty at its end.
  std::string next();

 private:
  const Model& model_;
  Index next_vector_ = -1;
};

}  // namespace widemargin::libsvm
