#include "text/writer.h"

#include "text/numbers.h"

namespace widemargin::text {
namespace {

constexpr Index kLongestNumber = 25;  // as in "-1.2345678901234567e-308 "
constexpr Index kLongestIndex = 11;   // with its colon

char* write_integer(char* at, Index value) { return std::to_chars(at, at + kLongestNumber, value).ptr; }

char* write_word(char* at, double value, int digits) {
  // %g writes these as integers, which convert several times faster.
  const bool is_small_integer = std::abs(value) < 1e6 && value == static_cast<int>(value);
  at = is_small_integer ? write_integer(at, static_cast<int>(value))
                        : write_real(at, at + kLongestNumber, value, digits);
  *at = ' ';
  return at + 1;
}

}  // namespace

std::string write_rows(const RowsView& rows, int digits) {
  std::string text;
  std::vector<char> line;
  for (Index i = 0; i < rows.count; ++i) {
    const Index first = rows.starts ? rows.starts[i] : 0, last = rows.starts ? rows.starts[i + 1] : 0;
    const Index longest = (rows.leading_count + 2) * kLongestNumber + (last - first) * (kLongestIndex + kLongestNumber);
    if (length(line) < longest) line.resize(longest);
    char* at = line.data();
    for (Index k = 0; k < rows.leading_count; ++k) {
      at = write_word(at, rows.leading[i * rows.leading_count + k], k == 0 ? 17 : digits);
    }
    if (rows.queries && rows.queries[i] != kNoQuery) {
      at = write_integer(std::copy_n("qid:", 4, at), rows.queries[i]);
      *at++ = ' ';
    }
    for (Index k = first; k < last; ++k) {
      at = write_integer(at, rows.indices[k]);
      *at++ = ':';
      at = write_word(at, rows.values[k], digits);
    }
    if (!rows.starts) --at;
    *at++ = '\n';
    text.append(line.data(), at - line.data());
  }
  return text;
}

}  // namespace widemargin::text
