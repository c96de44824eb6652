#include "text/lines.h"

namespace widemargin::text {

std::string_view content_of(std::string_view line) {
  constexpr char kSpaces[] = " \t\v\f\n";
  line = line.substr(0, line.find('#'));
  line = line.substr(0, line.find_last_not_of(kSpaces) + 1);
  return line.empty() ? line : line.substr(line.find_first_not_of(kSpaces));
}

std::string quoted(std::string_view text, std::size_t most) {
  constexpr char kDigits[] = "0123456789abcdef";
  const bool is_cut = text.size() > most;
  while (is_cut && most > 0 && (text[most] & 0xc0) == 0x80) --most;  // or it would split a character of UTF-8
  std::string shown = "'";
  for (const unsigned char c : text.substr(0, most)) {
    if (c == '\t') {
      shown += "\\t";
    } else if (c < ' ' || c == 0x7f) {
      shown += {'\\', 'x', kDigits[c / 16], kDigits[c % 16]};
    } else {
      shown += static_cast<char>(c);
    }
  }
  return shown + (is_cut ? "...'" : "'");
}

std::string refusal(const std::string& path, Index number, std::string_view line, const std::string& cause) {
  constexpr char kReplacementCharacter[] = "\xef\xbf\xbd";
  const std::string place = path + ", line " + std::to_string(number) + ": ";
  line = content_of(line);
  if (line.find('\0') != line.npos || line.find(kReplacementCharacter) != line.npos) {
    return place + "this is not ASCII or UTF-8 text. Is the file compressed, without a name such as .gz to say so?";
  }
  return place + cause + ". The line reads " + quoted(line, 60) + ".";
}

}  // namespace widemargin::text
