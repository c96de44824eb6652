#include "kernel/class_store.h"

#include "simd/dispatch.h"

namespace widemargin {

ClassStore::ClassStore(Indices class_of, double bytes)
    : class_of_(class_of), classes_(*std::max_element(class_of.begin(), class_of.end()) + 1), lines_(class_of.size()) {
  double wanted = 0;
  for (Index row = 0; row < class_of.size(); ++row) {
    lines_[row] = nullptr;
    if (class_of[row] >= 0) classes_[class_of[row]].rows.push_back(row);
  }
  for (const Class& c : classes_) wanted += static_cast<double>(length(c.rows)) * length(c.rows);
  capacity_ = arena_.reserve_up_to(std::min(wanted, bytes / sizeof(float)));
}

std::vector<Index> ClassStore::classes_in(Indices rows) const {
  std::vector<Index> found;
  for (Index at = 0; at < rows.size(); at += length(classes_[found.back()].rows)) {
    if (class_of_[rows[at]] < 0) return {};
    found.push_back(class_of_[rows[at]]);
    const std::vector<Index>& members = classes_[found.back()].rows;
    const Indices run = rows.slice(at, length(members));
    if (!std::equal(run.begin(), run.end(), members.begin(), members.end())) return {};
  }
  return found;
}

const Columns<float>& ClassStore::columns_of(Index c, Values<float>& values) {
  Class& wanted = classes_[c];
  const std::lock_guard<std::mutex> lock(wanted.packing);
  if (!wanted.packed) values.pack(wanted.rows, wanted.columns);
  wanted.packed = true;
  return wanted.columns;
}

std::vector<double> ClassStore::errors(Indices classes, Values<float>& values) {
  std::vector<double> all;
  for (const Index c : classes) {
    const std::vector<double>& some = columns_of(c, values).errors;
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

void ClassStore::keep(Index row, Span<float> line) {
  if (lines_[row] || used_ >= capacity_) return;
  const Index start = used_.fetch_add(line.size());
  if (start + line.size() > capacity_) return;
  std::copy(line.begin(), line.end(), arena_.data() + start);
  lines_[row] = arena_.data() + start;
}

Index ClassStore::fill(Indices rows, Indices classes, Values<float>& values, float* const* out) {
  Index found = 0, offset = 0;
  for (const Index c : classes) {
    const Index size = length(classes_[c].rows);
    std::vector<Index> missing;
    std::vector<float*> places;
    for (Index r = 0; r < rows.size(); ++r) {
      if (const float* line = class_of_[rows[r]] == c ? lines_[rows[r]].load() : nullptr) {
        std::copy_n(line, size, out[r] + offset);
        found += size;
      } else {
        missing.push_back(rows[r]);
        places.push_back(out[r] + offset);
      }
    }
    values.fill(missing, columns_of(c, values), places.data());
    for (Index m = 0; m < length(missing); ++m) {
      if (class_of_[missing[m]] == c) keep(missing[m], {places[m], size});
    }
    offset += size;
  }
  return found;
}

Index ClassStore::fill_square(Indices classes, Values<float>& values, float* const* out) {
  constexpr Index kMirroredRows = 64;  // few enough that their pages stay in the TLB
  Index found = 0;
  for (Index c = 0, top = 0; c < classes.size(); top += length(classes_[classes[c++]].rows)) {
    const std::vector<Index>& rows = classes_[classes[c]].rows;
    std::vector<float*> places(out + top, out + top + length(rows));
    for (float*& place : places) place += top;
    found += fill(rows, classes.slice(c, classes.size()), values, places.data());
    for (Index j = 0; j < top; j += kMirroredRows) {
      loops<float>().transpose(out + j, top, std::min(kMirroredRows, top - j), length(rows), out + top, j);
    }
  }
  return found;
}

}  // namespace widemargin
