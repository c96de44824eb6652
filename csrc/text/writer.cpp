#include "text/writer.h"

#include "text/numbers.h"

namespace widemargin::text {
namespace {

constexpr Index kLongestNumber = 25;  // as in "-1.2345678901234567e-308 "
constexpr Index kLongestIndex = 11;   // with its colon

char* write_integer(char* at, Index value) { return std::to_chars(at, at + kLongestNumber, value).ptr; }

// %g of a fraction from 0.0001 to 1 in size, as scaled values and probabilities are, by way of an integer of six
// digits. That is twice as fast. Null for other values, and where the rounding of the product could decide the last
// digit.
char* write_short_fraction(char* at, double value) {
  constexpr double kPowers[] = {1e6, 1e7, 1e8, 1e9};
  const double size = std::abs(value);
  if (!(size >= 1e-4 && size < 1)) return nullptr;
  const int zeros = (size < 1e-1) + (size < 1e-2) + (size < 1e-3);
  const double raised = size * kPowers[zeros] + 0.5;
  const Index digits = static_cast<Index>(raised);
  if (digits >= 1000000 || raised - digits < 1e-6 || raised - digits > 1 - 1e-6) return nullptr;
  if (value < 0) *at++ = '-';
  std::copy_n("0.000", 5, at);
  at = write_integer(at + 2 + zeros, digits);
  while (at[-1] == '0') --at;
  return at;
}

char* write_word(char* at, double value, int digits) {
  char* end = nullptr;
  if (std::abs(value) < 1e6 && value == static_cast<int>(value)) {  // which %g writes as an integer
    end = write_integer(at, static_cast<int>(value));
  } else if (digits == 6) {
    end = write_short_fraction(at, value);
  }
  if (!end) end = write_real(at, at + kLongestNumber, value, digits);
  *end = ' ';
  return end + 1;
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
