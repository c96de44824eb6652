#include "kernel/tiles/tiled_evaluator.h"

#include "simd/dispatch.h"

namespace widemargin {
namespace {

// What is packed or loaded at once should stay in the last-level cache. Larger batches convert rows less often.
constexpr double kBatchBytes = 4 << 20;
constexpr Index kMaxBatch = 8192;
// Converting a row costs about as much as 16 of its values, so very wide columns come in larger batches.
constexpr double kLeastColumns = 128, kMostColumnBytes = 12 << 20;
// Tasks are made about this long: short enough to balance the threads, long enough to hide their hand-over.
constexpr double kTaskCycles = 3e4;
constexpr double kPackCyclesPerByte = 0.5;

// Threads that share a panel's rows would fault on the same new huge page at once, and each would have it cleared.
// So each first touches a stretch of rows of its own.
template <class Real>
void touch(Real* const* rows, Index count, Index width, ThreadPool& pool) {
  constexpr Index kPage = 4096 / sizeof(Real), kWorthwhile = (4 << 20) / sizeof(Real);
  if (pool.size() == 1 || count * width < kWorthwhile) return;
  pool.run_ranges(count, ceil_div(count, pool.size()), count * width, [&](Index first, Index last, int) {
    for (Index r = first; r < last; ++r) {
      for (Index c = 0; c < width; c += kPage) rows[r][c] = 0;
    }
  });
}

}  // namespace

template <class Real>
Index TiledEvaluator<Real>::batch_size(Index unit, double least) const {
  const double row_bytes = tiles_.traits().row_bytes;
  const Index rows =
      std::clamp<double>(kBatchBytes / row_bytes, std::min(least, kMostColumnBytes / row_bytes), kMaxBatch);
  return std::max<Index>(rows / unit, 1) * unit;
}

template <class Real>
void TiledEvaluator<Real>::pack(Indices rows, Columns<Real>& columns) {
  pack(rows, columns, [](Index, const Panel<Real>&) {});
}

// Each task then calls also(its first column, its panel).
template <class Real>
template <class Also>
void TiledEvaluator<Real>::pack(Indices rows, Columns<Real>& columns, Also also) {
  const TileTraits& traits = tiles_.traits();
  columns.rows.assign(rows.begin(), rows.end());
  columns.errors.resize(rows.size());
  // Spare panels are kept, with their memory, for the next set of columns.
  columns.panels.resize(std::max(length(columns.panels), ceil_div(rows.size(), traits.panel_width)));
  const double cycles = rows.size() * traits.row_bytes * kPackCyclesPerByte;
  pool_.run_ranges(rows.size(), traits.panel_width, cycles, [&](Index first, Index last, int thread) {
    Panel<Real>& panel = columns.panels[first / traits.panel_width];
    tiles_.pack(columns_from_, Indices(columns.rows).slice(first, last - first), rows.size(), panel,
                scratch_of(thread));
    std::copy(panel.errors.begin(), panel.errors.end(), columns.errors.begin() + first);
    also(first, panel);
  });
}

// Calls visit(strip, its first row, panel, its first column, scratch) for every pair of a strip and a panel.
template <class Real>
template <class Visit>
void TiledEvaluator<Real>::visit_pairs(const Matrix& from, Indices all_rows, const Columns<Real>& columns,
                                       Visit visit) {
  const TileTraits& traits = tiles_.traits();
  const Index panel_count = ceil_div(length(columns.rows), traits.panel_width);
  const Index batch = batch_size(traits.strip_rows);
  for (Index start = 0; start < all_rows.size(); start += batch) {
    const Indices rows = all_rows.slice(start, batch);
    const Index strip_count = ceil_div(rows.size(), traits.strip_rows);
    strips_.resize(std::max(length(strips_), strip_count));
    pool_.run(strip_count, rows.size() * traits.row_bytes * kPackCyclesPerByte, [&](Index s, int thread) {
      tiles_.load(from, rows.slice(s * traits.strip_rows, traits.strip_rows), strips_[s], scratch_of(thread));
    });
    // With panels to spare, a task takes one past every strip, so that it is read from memory once.
    const Index parts = panel_count >= 8 * pool_.size() ? 1 : strip_count;
    const double cycles = traits.cycles * rows.size() * length(columns.rows);
    pool_.run(panel_count * parts, cycles, [&](Index task, int thread) {
      const Index p = task / parts;
      for (Index s = task % parts; s < strip_count; s += parts) {
        visit(strips_[s], start + s * traits.strip_rows, columns.panels[p], p * traits.panel_width, scratch_of(thread));
      }
    });
  }
}

template <class Real>
void TiledEvaluator<Real>::fill(Indices rows, const Columns<Real>& columns, Real* const* out) {
  touch(out, rows.size(), length(columns.rows), pool_);
  visit_pairs(tiles_.matrix(), rows, columns,
              [&](const auto& strip, Index top, const auto& panel, Index left, auto& scratch) {
                write_strip(tiles_, strip, panel, panel.rows.size(), out + top, left, scratch);
              });
  this->computed += rows.size() * length(columns.rows);
}

// A strip computes its values as far as its own last row, and mirrors those before its first.
template <class Real>
void TiledEvaluator<Real>::square(Indices rows, Real* const* out, double* errors) {
  touch(out, rows.size(), rows.size(), pool_);
  const Index batch = batch_size(tiles_.traits().panel_width, kLeastColumns), height = tiles_.traits().strip_rows;
  for (Index start = 0; start < rows.size(); start += batch) {
    pack(rows.slice(start, batch), batch_);
    if (errors) std::copy(batch_.errors.begin(), batch_.errors.end(), errors + start);
    // Strips keep their places from batch to batch, so that each value is either computed or mirrored.
    const Index skipped = start / height * height;
    visit_pairs(columns_from_, rows.slice(skipped, rows.size()), batch_,
                [&](const auto& strip, Index top, const auto& panel, Index left, auto& scratch) {
                  top += skipped;
                  left += start;
                  if (top + strip.count <= left) return;
                  write_strip(tiles_, strip, panel, std::min(top + strip.count - left, panel.rows.size()), out + top,
                              left, scratch);
                  const Index before = std::clamp<Index>(top - left, 0, panel.rows.size());
                  loops<Real>().transpose(out + top, left, strip.count, before, out + left, top);
                });
  }
  for (Index top = 0; top < rows.size(); top += height) {
    this->computed += rows.slice(top, height).size() * std::min(top + height, rows.size());
  }
}

template <class Real>
void TiledEvaluator<Real>::block(Indices rows, Indices columns, Real* const* out) {
  const Index batch = batch_size(tiles_.traits().panel_width, kLeastColumns);
  std::vector<Real*> shifted(out, out + rows.size());
  for (Index start = 0; start < columns.size(); start += batch) {
    for (Index r = 0; r < rows.size(); ++r) shifted[r] = out[r] + start;
    pack(columns.slice(start, batch), batch_);
    fill(rows, batch_, shifted.data());
  }
}

template <class Real>
void TiledEvaluator<Real>::add(const Product& product) {
  const Indices rows = product.rows, all_columns = product.columns;
  if (rows.empty()) return;
  const TileTraits& traits = tiles_.traits();
  const Index batch = batch_size(traits.panel_width, kLeastColumns);
  for (Index start = 0; start < all_columns.size(); start += batch) {
    const Indices columns = all_columns.slice(start, batch);
    const Span<double> weights(product.weights + start, columns.size());
    scaled_.reset(weights, columns.size());
    std::vector<double> magnitudes(ceil_div(columns.size(), traits.panel_width));
    pack(columns, batch_, [&](Index first, const Panel<Real>& panel) {
      magnitudes[first / traits.panel_width] =
          scaled_.set(first, weights.slice(first, traits.panel_width), panel.errors.data());
    });
    scaled_.total_magnitude = std::accumulate(magnitudes.begin(), magnitudes.end(), 0.0);

    // A few rows with many columns get lower strips, so that every thread has some.
    const double row_cycles = traits.cycles * columns.size();
    const Index even_share =
        pool_.size() > 1 ? round_up(ceil_div(rows.size(), 8 * pool_.size()), kTileRows) : rows.size();
    const Index least = round_up(kTaskCycles / row_cycles + 1, kTileRows);
    const Index step = least > traits.strip_rows ? round_up(least, traits.strip_rows)
                                                 : std::clamp(even_share, least, traits.strip_rows);
    pool_.run_ranges(rows.size(), step, row_cycles * rows.size(), [&](Index begin, Index end, int thread) {
      Scratch<Real>& scratch = scratch_of(thread);
      for (Index at = begin; at < end; at += traits.strip_rows) {
        tiles_.load(tiles_.matrix(), rows.slice(at, std::min(traits.strip_rows, end - at)), scratch.strip, scratch);
        sum_strip(tiles_, batch_, scaled_, product.sums + at, product.errors + at, scratch);
      }
    });
  }
  this->computed += rows.size() * all_columns.size();
}

template <class Real>
void TiledEvaluator<Real>::for_each_row(Indices rows, Indices columns,
                                        const std::function<void(Index, const double*)>& visit) {
  const TileTraits& traits = tiles_.traits();
  const Index count = columns.size();
  pack(columns, batch_);
  const double row_cycles = traits.cycles * round_up(count, kPad) + traits.row_bytes * kPackCyclesPerByte;
  const Index step = traits.strip_rows * std::max<Index>(kTaskCycles / (row_cycles * traits.strip_rows), 1);
  pool_.run_ranges(rows.size(), step, row_cycles * rows.size(), [&](Index begin, Index end, int thread) {
    Scratch<Real>& scratch = scratch_of(thread);
    const Buffer<Real> values(kStripRows * count);
    const Buffer<double> line(count);
    Real* lines[kStripRows];
    for (Index r = 0; r < kStripRows; ++r) lines[r] = values.data() + r * count;
    for (Index at = begin; at < end; at += traits.strip_rows) {
      tiles_.load(columns_from_, rows.slice(at, traits.strip_rows), scratch.strip, scratch);
      for (Index left = 0; left < count; left += traits.panel_width) {
        const Panel<Real>& panel = batch_.panels[left / traits.panel_width];
        write_strip(tiles_, scratch.strip, panel, panel.rows.size(), lines, left, scratch);
      }
      for (Index r = 0; r < scratch.strip.count; ++r) {
        std::copy_n(lines[r], count, line.data());
        visit(at + r, line.data());
      }
    }
  });
  this->computed += rows.size() * count;
}

template class TiledEvaluator<float>;
template class TiledEvaluator<double>;

}  // namespace widemargin
