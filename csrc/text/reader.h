#pragma once

#include <string>
#include <string_view>

#include "text/rows.h"

namespace widemargin::text {

enum class Leading {
  kLabel,          // one finite number
  kOptionalLabel,  // any one number, or none, which reads as NaN
  kCoefficients,   // a given count of any numbers
};

// Reads one file, a block of whole lines at a time. Comments, from '#' on, and blank lines are passed over.
class Reader {
 public:
  Reader(std::string path, Leading kind, Index leading_count, Index lines_before, bool needs_order)
      : path_(std::move(path)),
        kind_(kind),
        leading_count_(leading_count),
        needs_order_(needs_order),
        line_number_(lines_before) {}

  // The block must end in '\n', and its rows stay until the next call. Throws std::invalid_argument for a bad line.
  const ParsedRows& read(const char* block, Index size);

  Index line_number() const { return line_number_; }

 private:
  void read_line();
  // Each takes a place in the current line, and returns the start of the word after those that it has read.
  const char* read_label(const char* at);
  const char* read_coefficients(const char* at);
  const char* read_query(const char* at);
  const char* read_pairs(const char* at);
  const char* read_number(const char* at, double& value) const;  // null if the word is not a number

  // "{}" in the cause stands for the word.
  [[noreturn]] void refuse(std::string cause, std::string_view word = {}) const;
  [[noreturn]] void refuse_word(std::string cause, const char* at) const;

  const std::string path_;
  const Leading kind_;
  const Index leading_count_;
  const bool needs_order_;  // whether a row's indices must ascend
  Index line_number_;
  bool follows_blank_ = false;
  std::string_view line_;
  ParsedRows rows_;
};

}  // namespace widemargin::text
