// The build defines the digest for this file alone, so that a change elsewhere compiles nothing else again.
#include "remote/archive.h"

#define WM_QUOTED(text) #text
#define WM_TEXT_OF(macro) WM_QUOTED(macro)

namespace widemargin::remote {

const char* build_digest() { return WM_TEXT_OF(WIDEMARGIN_DIGEST); }

}  // namespace widemargin::remote
