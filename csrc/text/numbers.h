// Numbers to and from text, in the forms of C's strtod and %g, whatever the locale.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>

#include "common/span.h"

#if defined(__cpp_lib_to_chars) || defined(_WIN32)

namespace widemargin::text {

// Returns the end of the number at `first`, or `first` if there is none. A line break must come before `last`.
inline const char* read_real(const char* first, const char* last, double& value) {
  const bool negative = *first == '-';
  const char* digits = first + (negative || *first == '+');
  const bool hexadecimal = digits[0] == '0' && (digits[1] == 'x' || digits[1] == 'X');
  if (hexadecimal) digits += 2;
  if (*digits == '-') return first;
  const auto [end, error] =
      std::from_chars(digits, last, value, hexadecimal ? std::chars_format::hex : std::chars_format::general);
  if (error == std::errc::invalid_argument) return first;
  if (error == std::errc::result_out_of_range) {
    // So few digits cannot overflow beside a negative exponent.
    const bool underflows = end - digits < 200 && std::find(digits, end, '-') != end;
    value = underflows ? 0.0 : kInfinity;
  }
  if (negative) value = -value;
  return end;
}

// As %g, or else as %f.
inline char* write_real(char* first, char* last, double value, int digits, bool is_fixed = false) {
  return std::to_chars(first, last, value, is_fixed ? std::chars_format::fixed : std::chars_format::general, digits)
      .ptr;
}

}  // namespace widemargin::text

#else  // Apple's library has from_chars and to_chars only for integers.

#include <locale.h>

#include <cstdio>
#include <cstdlib>

#if __has_include(<xlocale.h>)
#include <xlocale.h>
#endif

namespace widemargin::text {

inline locale_t c_locale() {
  static const locale_t locale = newlocale(LC_ALL_MASK, "C", nullptr);
  return locale;
}

inline const char* read_real(const char* first, const char*, double& value) {
  if (static_cast<unsigned char>(*first) <= ' ') return first;  // strtod would go on to the next line
  char* end;
  value = strtod_l(first, &end, c_locale());
  return end;
}

inline char* write_real(char* first, char* last, double value, int digits, bool is_fixed = false) {
  const locale_t before = uselocale(c_locale());
  const int size = std::snprintf(first, last - first, is_fixed ? "%.*f" : "%.*g", digits, value);
  uselocale(before);
  return first + size;
}

}  // namespace widemargin::text

#endif

namespace widemargin::text {

inline std::string written(double value, int digits, bool is_fixed = false) {
  char word[340];  // for the 309 digits of the largest double
  return {word, write_real(word, word + sizeof word, value, digits, is_fixed)};
}

}  // namespace widemargin::text
