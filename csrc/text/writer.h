#pragma once

#include <string>

#include "text/rows.h"

namespace widemargin::text {

// The rows as lines. Each line's first number has the 17 digits that give back the same double, and the others have
// `digits`, from 6 to 17. Unless the rows are a plain table, a line ends in a space, as LIBSVM's do.
std::string write_rows(const RowsView& rows, int digits);

}  // namespace widemargin::text
