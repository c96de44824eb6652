#include "kernel/caches/class_store.h"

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

const Columns<float>& ClassStore::columns_of(Index c, Evaluator<float>& evaluator) {
  Class& wanted = classes_[c];
  const std::lock_guard<std::mutex> lock(wanted.packing);
  if (!wanted.packed) evaluator.pack(wanted.rows, wanted.columns);
  wanted.packed = true;
  return wanted.columns;
}

std::vector<double> ClassStore::errors(Indices classes, Evaluator<float>& evaluator) {
  std::vector<double> all;
  for (const Index c : classes) {
    const std::vector<double>& some = columns_of(c, evaluator).errors;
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

Index ClassStore::fill(Indices rows, Indices classes, Evaluator<float>& evaluator, float* const* out,
                       ThreadPool& pool) {
  Index found = 0, offset = 0;
  for (const Index c : classes) {
    const Index size = length(classes_[c].rows);
    std::vector<Index> stored, missing;  // places among the rows
    for (Index r = 0; r < rows.size(); ++r) {
      std::vector<Index>& list = class_of_[rows[r]] == c && lines_[rows[r]] ? stored : missing;
      list.push_back(r);
    }
    std::vector<float*> places = gather(out, missing);
    for (float*& place : places) place += offset;
    evaluator.fill(gather(rows.begin(), missing), columns_of(c, evaluator), places.data());
    pool.run_ranges(rows.size(), kPad, 0.5 * rows.size() * size, [&](Index first, Index last, int) {
      for (Index r = first; r < last; ++r) {
        if (std::binary_search(stored.begin(), stored.end(), r)) {
          std::copy_n(lines_[rows[r]].load(), size, out[r] + offset);
        } else if (class_of_[rows[r]] == c) {
          keep(rows[r], {out[r] + offset, size});
        }
      }
    });
    found += length(stored) * size;
    offset += size;
  }
  pool.monitor().note("class_store", found > 0);
  return found;
}

Index ClassStore::fill_square(Indices classes, Evaluator<float>& evaluator, float* const* out, ThreadPool& pool) {
  constexpr Index kMirroredRows = 64;  // few enough that their pages stay in the TLB
  Index found = 0, top = 0;
  for (Index c = 0; c < classes.size(); ++c) {
    const std::vector<Index>& rows = classes_[classes[c]].rows;
    std::vector<float*> places(out + top, out + top + length(rows));
    for (float*& place : places) place += top;
    found += fill(rows, classes.slice(c, classes.size()), evaluator, places.data(), pool);
    pool.run_ranges(top, kMirroredRows, 1.0 * top * length(rows), [&](Index first, Index last, int) {
      loops<float>().transpose(out + first, top, last - first, length(rows), out + top, first);
    });
    top += length(rows);
  }
  return found;
}

}  // namespace widemargin
