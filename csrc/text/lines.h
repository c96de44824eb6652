// How a line of text is named in a message.
#pragma once

#include <string>
#include <string_view>

#include "common/index.h"

namespace widemargin::text {

// Without its comment, and without the spaces at its ends.
std::string_view content_of(std::string_view line);
// In quotes, with at most so many bytes of it, and with control characters spelled out.
std::string quoted(std::string_view text, std::size_t most);
// Says that this line of a file was refused, and why.
std::string refusal(const std::string& path, Index number, std::string_view line, const std::string& cause);

}  // namespace widemargin::text
