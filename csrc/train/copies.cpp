#include "train/copies.h"

#include <array>
#include <cmath>
#include <cstring>
#include <map>
#include <utility>

#include "common/order_statistics.h"

namespace widemargin {
namespace {

using Point = std::array<double, kProjections>;

// Radii are shares of the usual distance between rows. Beyond the widest, distinct rows would often be merged, and
// within the other, rows differ by little more than the rounding of float32.
constexpr double kWidestRadius = 1.0 / 3, kRoundingRadius = 1e-5;
// Near copies count if at least this share of the rows are such. Fewer do little harm, and may be there by chance.
constexpr double kLeastNearCopies = 0.05;
// How many groups a point is compared with. More find looser copies among more rows, and cost more.
constexpr Index kWindow = 32;
// Groups are isolated if twice the radius joins few of them: at most this share of their number, and of their merges.
constexpr double kMostGrowth = 0.1;
// Tight groups in which more than this share of the labels differ come from a dominant feature, not from copying.
constexpr double kMostRelabelled = 0.25;
constexpr Index kSampleRows = 256;  // for distances and entropies; more find rarer copies and values, and cost more
// A column that varies among m rows has an entropy above log(m) / m, so this many exceed that of any table.
constexpr Index kMostTableColumns = 4 * kSampleRows;

// Uniform on [-1, 1] * 2^-32, so that no sum overflows.
double random_factor(Index key) { return static_cast<std::int64_t>(scramble(key + 1)) * 0x1p-95; }

Point sums_of(const SparseRow& row) {
  Point sums{};
  for (Index e = 0; e < row.count; ++e) {
    sums[row.columns[e] % kProjections] += row.values[e] * random_factor(row.columns[e]);
  }
  return sums;
}

Point sums_of(const double* row, Span<double> factors) {
  Point sums{};
  Index j = 0;
  for (; j + kProjections <= factors.size(); j += kProjections) {
    for (int k = 0; k < kProjections; ++k) sums[k] += row[j + k] * factors[j + k];
  }
  for (int k = 0; k < kProjections; ++k) {
    if (j + k < factors.size()) sums[k] += row[j + k] * factors[j + k];
  }
  return sums;
}

double distance(const double* a, const double* b) {
  double largest = 0;
  for (int k = 0; k < kProjections; ++k) largest = std::max(largest, std::abs(a[k] - b[k]));
  return largest;
}

// Most pairs fail on a few projections, which are tested without a branch for each.
bool is_within(double radius, const double* a, const double* b) {
  int beyond = 0;
  for (int k = 1; k < 4; ++k) beyond |= std::abs(a[k] - b[k]) > radius;
  return !beyond && distance(a, b) <= radius;
}

// A distinct row, and the place of its first occurrence.
struct Row {
  const double* point;
  double key;  // point[0]
  Index label, place;
};

constexpr auto precedes = [](const Row& a, const Row& b) { return a.key < b.key; };

// The lower quartile of the distance between two rows of one class, or zero if no such pair is drawn.
double usual_distance(const std::vector<Row>& rows) {
  std::vector<const Row*> last_of_class;
  std::vector<double> distances;
  for (Index draw = 0; draw < std::min(2 * length(rows), kSampleRows); ++draw) {
    const Row& row = rows[scramble(draw + 1) % rows.size()];
    if (row.label >= length(last_of_class)) last_of_class.resize(row.label + 1);
    const Row* const last = last_of_class[row.label];
    last_of_class[row.label] = &row;
    if (last && last != &row) distances.push_back(distance(row.point, last->point));
  }
  return distances.empty() ? 0 : kth_smallest(distances, length(distances) / 4);
}

// Leader clustering (Hartigan, 1975) of rows that are sorted by their keys.
struct Groups {
  Groups(Span<Row> rows, double radius) : leader_of(rows.size()) {
    std::vector<Index> leaders, sizes(rows.size());
    for (Index i = 0; i < rows.size(); ++i) {
      Index leader = i;
      for (Index g = length(leaders) - 1; g >= std::max<Index>(length(leaders) - kWindow, 0); --g) {
        const Row& other = rows[leaders[g]];
        if (rows[i].key - other.key > radius) break;
        if (!is_within(radius, rows[i].point, other.point)) continue;
        leader = leaders[g];
        break;
      }
      if (leader == i) leaders.push_back(i);
      leader_of[i] = leader;
      ++sizes[leader];
      largest = std::max(largest, sizes[leader]);
      relabelled += rows[i].label != rows[leader].label;
    }
    count = length(leaders);
  }

  Index merges() const { return length(leader_of) - count; }

  // Among mere neighbours, the number of merges grows at least in proportion to the radius.
  bool are_copies(const Groups& wider) const {
    const bool are_isolated = count - wider.count <= kMostGrowth * std::min(merges(), count);
    return are_isolated && largest <= count && relabelled <= kMostRelabelled * merges();
  }

  std::vector<Index> leader_of;
  Index count = 0, largest = 0, relabelled = 0;
};

// The largest radius at which some sorted rows form groups of near copies, or zero if there is none.
double radius_of_copies(Span<Row> rows, double usual) {
  const Index by_rounding = Groups(rows, kRoundingRadius * usual).merges();
  const double least_merges = by_rounding + kLeastNearCopies * rows.size();
  Groups wider(rows, kWidestRadius * usual);
  for (double share = kWidestRadius / 2; share > kRoundingRadius && wider.merges() >= least_merges; share /= 2) {
    Groups groups(rows, share * usual);
    if (groups.merges() >= least_merges && groups.are_copies(wider)) return share * usual;
    wider = std::move(groups);
  }
  return by_rounding > 0 ? kRoundingRadius * usual : 0;
}

// Gives the distinct rows that are near copies the place of their leader. The radius is chosen on the middle rows in
// the order of the first projection, where a row's copies are beside it, so that most data need not be sorted.
void merge_near_copies(std::vector<Row> rows, std::vector<Index>& leader_of) {
  const double usual = usual_distance(rows);
  const Index count = std::min(length(rows), kSampleRows);
  const auto middle = rows.begin() + (length(rows) - count) / 2;
  std::nth_element(rows.begin(), middle, rows.end(), precedes);
  std::nth_element(middle, middle + count - 1, rows.end(), precedes);
  std::sort(middle, middle + count, precedes);
  const double radius = radius_of_copies({&*middle, count}, usual);
  if (radius == 0) return;
  std::sort(rows.begin(), rows.end(), precedes);
  const Groups groups(rows, radius);
  if (!groups.are_copies(Groups(rows, 2 * radius))) return;
  for (Index i = 0; i < length(rows); ++i) leader_of[rows[i].place] = rows[groups.leader_of[i]].place;
}

// For each key, the place of the first that equals it, from a hash table with linear probing.
std::vector<Index> first_equal(Span<double> keys) {
  Index slots = 1;
  while (slots < 2 * keys.size()) slots *= 2;
  std::vector<Index> table(slots, -1), first(keys.size());
  for (Index i = 0; i < keys.size(); ++i) {
    std::uint64_t bits;
    std::memcpy(&bits, &keys[i], sizeof bits);
    Index slot = scramble(bits) & (slots - 1);
    while (table[slot] >= 0 && keys[table[slot]] != keys[i]) slot = (slot + 1) & (slots - 1);
    if (table[slot] < 0) table[slot] = i;
    first[i] = table[slot];
  }
  return first;
}

// Of a feature that has these values in some of `rows` rows, and zero in the others. This reorders the values.
double entropy_of(std::vector<double>& values, Index rows) {
  values.resize(rows);
  std::sort(values.begin(), values.end());
  double entropy = 0;
  for (auto run = values.begin(); run != values.end();) {
    const auto end = std::upper_bound(run, values.end(), *run);
    const double share = static_cast<double>(end - run) / rows;
    entropy -= share * std::log(share);
    run = end;
  }
  return entropy;
}

}  // namespace

// Each feature goes into one of a few sums with a random factor (Charikar, Chen and Farach-Colton, 2002), which takes
// one product for each entry of X. The sums are then mixed, so that each projection depends on every feature.
void project_rows(const Matrix& X, double* out) {
  std::vector<double> factors(X.sparse() ? 0 : X.columns), scratch(factors.size());
  for (Index j = 0; j < length(factors); ++j) factors[j] = random_factor(j);
  std::array<Point, kProjections> mixing;
  for (int k = 0; k < kProjections; ++k) {
    for (int l = 0; l < kProjections; ++l) mixing[k][l] = 0x1p32 * random_factor(-2 - k * kProjections - l);
  }
  for (Index i = 0; i < X.rows; ++i) {
    const Point sums = X.sparse() ? sums_of(X.sparse_row(i)) : sums_of(X.dense_row(i, scratch.data()), factors);
    Point point{};
    for (int k = 0; k < kProjections; ++k) {
      for (int l = 0; l < kProjections; ++l) point[l] += sums[k] * mixing[k][l];
    }
    std::copy(point.begin(), point.end(), out + i * kProjections);
  }
}

void project_kernel(const Matrix& given, double* out) {
  // A row is known by its values against at most this many rows. More tell rows apart under a narrower kernel, and cost
  // more.
  constexpr Index kLandmarks = 64;
  constexpr double kLeastVisible = 1e-3;  // of the largest projection
  // K is symmetric, and is read along memory.
  const Matrix K = given.row_stride == 1 ? given.transposed() : given;
  Matrix landmarks = K;
  const Index step = ceil_div(K.rows, kLandmarks);
  landmarks.rows = ceil_div(K.rows, step);
  landmarks.row_stride *= step;
  project_rows(landmarks.transposed(), out);
  std::vector<double> sizes(K.rows);
  for (Index k = 0; k < K.rows * kProjections; ++k) sizes[k / kProjections] += std::abs(out[k]);
  const auto [least, greatest] = std::minmax_element(sizes.begin(), sizes.end());
  // The kernel may be so narrow that some rows are far from every landmark. A fit then reads most of K anyway.
  if (!(*least > kLeastVisible * *greatest)) project_rows(K, out);
}

bool repeats_by_chance(const Matrix& X, Index rows) {
  std::vector<Index> sample = first_indices(X.rows);
  shuffle(sample.data(), X.rows, 0);
  sample.resize(std::min(X.rows, kSampleRows));
  const double limit = std::log(rows);
  double entropy = 0;
  if (X.sparse()) {
    std::map<Index, std::vector<double>> columns;
    for (const Index i : sample) {
      const SparseRow row = X.sparse_row(i);
      for (Index e = 0; e < row.count; ++e) columns[row.columns[e]].push_back(row.values[e]);
      if (length(columns) > kMostTableColumns) return false;
    }
    for (auto& [column, values] : columns) entropy += entropy_of(values, length(sample));
  } else {
    std::vector<double> values(sample.size());
    for (Index j = 0; j < X.columns && entropy <= limit; ++j) {
      for (Index k = 0; k < length(sample); ++k) values[k] = X.at(sample[k], j);
      entropy += entropy_of(values, length(sample));
    }
  }
  return entropy <= limit;
}

std::vector<Index> first_copies(const double* projections, const Index* labels, Indices rows) {
  const Index n = rows.size();
  const auto point_of = [&](Index place) { return projections + rows[place] * kProjections; };
  std::vector<double> keys(n);  // one projection is enough to tell distinct rows apart
  for (Index place = 0; place < n; ++place) keys[place] = *point_of(place);
  std::vector<Index> first = first_equal(keys);
  std::vector<Index> occurrences(n);
  std::vector<Row> distinct;
  distinct.reserve(n);
  for (Index place = 0; place < n; ++place) {
    ++occurrences[first[place]];
    if (first[place] == place) distinct.push_back({point_of(place), keys[place], labels[rows[place]], place});
  }

  const Index most_copies = length(distinct);
  std::vector<Index> leader_of = first_indices(n), first_with_leader(n, n);
  merge_near_copies(std::move(distinct), leader_of);
  for (Index place = 0; place < n; ++place) {
    if (occurrences[first[place]] > most_copies) {
      first[place] = place;
      continue;
    }
    Index& earliest = first_with_leader[leader_of[first[place]]];
    earliest = std::min(earliest, place);
    first[place] = earliest;
  }
  return first;
}

}  // namespace widemargin
