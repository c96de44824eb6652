#include "text/scaling.h"

namespace widemargin::text {
namespace {

Range including(Range range, double value) { return {std::min(range.least, value), std::max(range.greatest, value)}; }

}  // namespace

void RangeFinder::add(const RowsView& rows) {
  rows_ += rows.count;
  for (Index k = rows.starts[0]; k < rows.starts[rows.count]; ++k) {
    Seen& seen = seen_[rows.indices[k]];
    seen = {including(seen.range, rows.values[k]), seen.count + 1};
  }
}

std::vector<Feature> RangeFinder::features() const {
  std::vector<Feature> found;
  for (const auto& [index, seen] : seen_) {
    found.push_back({index, seen.count < rows_ ? including(seen.range, 0.0) : seen.range});
  }
  std::sort(found.begin(), found.end(), [](const Feature& a, const Feature& b) { return a.index < b.index; });
  return found;
}

Scaler::Scaler(const std::vector<Feature>& features, Range limits) : limits_(limits) {
  for (const auto& [index, range] : features) {
    ranges_.emplace(index, range);
    const double value = scaled(0.0, range, limits);
    if (value != 0) filled_.push_back({index, value});
  }
}

ParsedRows Scaler::apply(const RowsView& rows) const {
  ParsedRows out;
  const Index most = rows.starts[rows.count] - rows.starts[0] + rows.count * filled_count();
  out.indices.reserve(most);
  out.values.reserve(most);
  const auto put = [&](Pair pair) {
    if (pair.value == 0) return;
    out.indices.push_back(pair.index);
    out.values.push_back(pair.value);
  };
  for (Index i = 0; i < rows.count; ++i) {
    auto fill = filled_.begin();
    for (Index k = rows.starts[i]; k < rows.starts[i + 1]; ++k) {
      const std::int32_t index = rows.indices[k];
      for (; fill != filled_.end() && fill->index <= index; ++fill) {
        if (fill->index < index) put(*fill);
      }
      const auto found = ranges_.find(index);
      if (found != ranges_.end()) {
        put({index, scaled(rows.values[k], found->second, limits_)});
      }
    }
    std::for_each(fill, filled_.end(), put);
    out.starts.push_back(length(out.values));
  }
  return out;
}

}  // namespace widemargin::text
