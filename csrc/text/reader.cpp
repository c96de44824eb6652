#include "text/reader.h"

#include <stdexcept>

#include "text/lines.h"
#include "text/numbers.h"

namespace widemargin::text {
namespace {

constexpr Index kLargestIndex = std::numeric_limits<std::int32_t>::max() - 1;
constexpr int kExactDigits = std::numeric_limits<double>::digits10;
constexpr char kForm[] = "a row must be a label and then index:value pairs, as in '1 1:0.5 3:2'";
constexpr char kNotFinite[] = "a number is NaN or infinite";
constexpr char kNotPair[] = "{} is not a pair of an index and a number, such as 3:0.5";

// Every scan stops at a line's '\n', so none needs a test of bounds.
bool is_space(char c) { return c == ' ' || c == '\t' || c == '\v' || c == '\f'; }
bool ends_row(char c) { return c == '\n' || c == '#'; }
bool ends_word(char c) { return is_space(c) || ends_row(c); }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

const char* skip_spaces(const char* at) {
  while (is_space(*at)) ++at;
  return at;
}

std::string_view word_at(const char* at) {
  const char* end = at;
  while (!ends_word(*end)) ++end;
  return {at, static_cast<std::size_t>(end - at)};
}

bool has(std::string_view text, const char* any_of) { return text.find_first_of(any_of) != std::string_view::npos; }

}  // namespace

const ParsedRows& Reader::read(const char* block, Index size) {
  rows_.leading.clear();
  rows_.queries.clear();
  rows_.line_numbers.clear();
  rows_.starts.resize(1);
  rows_.indices.clear();
  rows_.values.clear();
  std::string_view rest(block, size);
  while (!rest.empty()) {
    line_ = rest.substr(0, rest.find('\n') + 1);
    rest.remove_prefix(line_.size());
    ++line_number_;
    read_line();
  }
  return rows_;
}

void Reader::read_line() {
  const char* const start = skip_spaces(line_.data());
  if (!ends_row(*start)) {
    const char* at = kind_ == Leading::kCoefficients ? read_coefficients(start) : read_label(start);
    at = read_query(at);
    read_pairs(at);
    rows_.starts.push_back(length(rows_.values));
    rows_.line_numbers.push_back(line_number_);
  }
  follows_blank_ = *start == '\n';
}

const char* Reader::read_number(const char* at, double& value) const {
  // Most values are counts, pixels or flags, which read several times faster as integers.
  const char* end = at;
  Index whole = 0;
  for (; is_digit(*end) && end - at < kExactDigits; ++end) whole = 10 * whole + (*end - '0');
  value = static_cast<double>(whole);
  if (!ends_word(*end)) end = read_real(at, line_.data() + line_.size(), value);
  return end != at && ends_word(*end) ? skip_spaces(end) : nullptr;
}

const char* Reader::read_label(const char* at) {
  double label;
  const char* next = read_number(at, label);
  if (!next) {
    if (!has(word_at(at), ":")) refuse_word("the label {} is not one number", at);
    if (kind_ == Leading::kLabel) refuse(std::string("the label is missing: ") + kForm);
    if (follows_blank_) {
      refuse(
          "this row has no label, so the blank line above it may be a row of zeros. Delete that, or write 1:0 there");
    }
    label = std::numeric_limits<double>::quiet_NaN();
    next = at;
  }
  if (kind_ == Leading::kLabel && !std::isfinite(label)) refuse(kNotFinite);
  rows_.leading.push_back(label);
  return next;
}

const char* Reader::read_coefficients(const char* at) {
  for (Index k = 0; k < leading_count_; ++k) {
    double coefficient;
    const char* next = read_number(at, coefficient);
    if (!next && (ends_row(*at) || has(word_at(at), ":"))) {
      refuse("a support vector of this model must begin with " + std::to_string(leading_count_) + " coefficients");
    }
    if (!next) refuse("{} is not a number", word_at(at));
    rows_.leading.push_back(coefficient);
    at = next;
  }
  return at;
}

const char* Reader::read_query(const char* at) {
  Index query = kNoQuery;
  if (*at == 'q' && word_at(at).substr(0, 4) == "qid:") {
    const auto [end, error] = std::from_chars(at + 4, line_.data() + line_.size(), query);
    if (error != std::errc() || !ends_word(*end)) refuse("{} is not a query id, such as qid:7", word_at(at));
    at = skip_spaces(end);
  }
  rows_.queries.push_back(query);
  return at;
}

const char* Reader::read_pairs(const char* at) {
  Index previous = -1;
  while (!ends_row(*at)) {
    const char* const digits = at + (*at == '+');
    const char* colon = digits;
    Index index = 0;
    for (; is_digit(*colon); ++colon) index = std::min(10 * index + (*colon - '0'), kLargestIndex + 1);
    double value;
    const bool has_index = colon != digits && *colon == ':';
    const char* next = has_index ? read_number(skip_spaces(colon + 1), value) : nullptr;
    if (!next) refuse_word(kNotPair, at);
    if (index > kLargestIndex) refuse("an index may be at most " + std::to_string(kLargestIndex));
    if (index <= previous && needs_order_) {
      refuse("indices must ascend, but " + std::to_string(index) + " follows " + std::to_string(previous));
    }
    if (!std::isfinite(value)) refuse(kNotFinite);
    rows_.indices.push_back(static_cast<std::int32_t>(index));
    rows_.values.push_back(value);
    previous = index;
    at = next;
  }
  return at;
}

void Reader::refuse(std::string cause, std::string_view word) const {
  if (const std::size_t place = cause.find("{}"); place != cause.npos) cause.replace(place, 2, quoted(word, 30));
  throw std::invalid_argument(refusal(path_, line_number_, line_, cause));
}

// A word that cannot be read is often the sign of another format altogether.
void Reader::refuse_word(std::string cause, const char* at) const {
  const char* const first = skip_spaces(line_.data());
  const std::string_view row = line_.substr(0, line_.find('#'));
  const bool has_fields = has(row, ",;") || !ends_row(*skip_spaces(first + word_at(first).size()));
  if (has_fields && !has(row, ":") && kind_ != Leading::kCoefficients) {
    refuse(std::string("this looks like CSV or another table, but ") + kForm);
  }
  refuse(std::move(cause), word_at(at));
}

}  // namespace widemargin::text
