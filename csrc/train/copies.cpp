#include "train/copies.h"

#include <array>
#include <cmath>
#include <map>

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
// Groups are isolated if twice the radius makes at most this share more merges, and this share fewer groups.
constexpr double kMostGrowth = 0.1;
// Tight groups in which more than this share of the labels differ come from a dominant feature, not from copying.
constexpr double kMostRelabelled = 0.25;
constexpr Index kEntropyRows = 256;  // more resolve features of more values, and cost more
// A column that varies among m rows has an entropy above log(m) / m, so this many exceed that of any table.
constexpr Index kMostTableColumns = 4 * kEntropyRows;

// The entries of r_1, ..., r_8 for one column. They are uniform on [-1, 1] * 2^-32, so that no sum overflows.
Point random_entries(Index column) {
  Point entries;
  for (int k = 0; k < kProjections; k += 2) {
    const std::uint64_t bits = scramble(column * kProjections + k + 1);
    entries[k] = static_cast<std::int32_t>(bits) * 0x1p-63;
    entries[k + 1] = static_cast<std::int32_t>(bits >> 32) * 0x1p-63;
  }
  return entries;
}

void add_multiple(double factor, const Point& point, Point& sum) {
  for (int k = 0; k < kProjections; ++k) sum[k] += factor * point[k];
}

double distance(const Point& a, const Point& b) {
  double largest = 0;
  for (int k = 0; k < kProjections; ++k) largest = std::max(largest, std::abs(a[k] - b[k]));
  return largest;
}

bool is_within(double radius, const Point& a, const Point& b) {
  for (int k = kProjections - 1; k >= 0; --k) {
    if (std::abs(a[k] - b[k]) > radius) return false;
  }
  return true;
}

struct Row {
  Point point;
  Index label, place;
};

// The lower quartile of the distance between two rows of one class, or zero if no class has two.
double usual_distance(const std::vector<Row>& rows) {
  std::vector<Index> order = first_indices(length(rows));
  shuffle(order.data(), length(order), 0);
  std::vector<const Row*> last_of_class;
  std::vector<double> distances;
  for (const Index i : order) {
    const Row& row = rows[i];
    if (row.label >= length(last_of_class)) last_of_class.resize(row.label + 1);
    if (last_of_class[row.label]) distances.push_back(distance(row.point, last_of_class[row.label]->point));
    last_of_class[row.label] = &row;
  }
  return distances.empty() ? 0 : kth_smallest(distances, length(distances) / 4);
}

// Leader clustering (Hartigan, 1975) of rows that are sorted by their points.
struct Groups {
  Groups(const std::vector<Row>& rows, double radius) : leader_of(rows.size()) {
    std::vector<Index> leaders, sizes(rows.size());
    for (Index i = 0; i < length(rows); ++i) {
      const Point& point = rows[i].point;
      Index leader = i;
      for (Index g = length(leaders) - 1; g >= std::max<Index>(length(leaders) - kWindow, 0); --g) {
        const Point& other = rows[leaders[g]].point;
        if (point[0] - other[0] > radius) break;
        if (!is_within(radius, point, other)) continue;
        leader = leaders[g];
        break;
      }
      if (leader == i) leaders.push_back(i);
      leader_of[i] = leader;
      largest = std::max(largest, ++sizes[leader]);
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

// The leader of each of some distinct, sorted rows, at the largest radius whose groups are near copies.
std::vector<Index> near_copies(const std::vector<Row>& rows) {
  const double usual = usual_distance(rows);
  const double least_merges = kLeastNearCopies * length(rows);
  Groups wider(rows, kWidestRadius * usual);
  for (double radius = kWidestRadius / 2; radius > kRoundingRadius && wider.merges() >= least_merges; radius /= 2) {
    Groups groups(rows, radius * usual);
    if (groups.merges() >= least_merges && groups.are_copies(wider)) return groups.leader_of;
    wider = std::move(groups);
  }
  const Groups groups(rows, kRoundingRadius * usual);
  if (groups.merges() == 0 || groups.are_copies(Groups(rows, 2 * kRoundingRadius * usual))) return groups.leader_of;
  return first_indices(length(rows));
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

void project_rows(const Matrix& X, double* out) {
  std::vector<Point> entries(X.sparse() ? 0 : X.columns);
  for (Index j = 0; j < length(entries); ++j) entries[j] = random_entries(j);
  std::vector<double> scratch(entries.size());
  for (Index i = 0; i < X.rows; ++i) {
    Point sum{};
    if (X.sparse()) {
      const SparseRow row = X.sparse_row(i);
      for (Index e = 0; e < row.count; ++e) add_multiple(row.values[e], random_entries(row.columns[e]), sum);
    } else {
      const double* const row = X.dense_row(i, scratch.data());
      for (Index j = 0; j < X.columns; ++j) add_multiple(row[j], entries[j], sum);
    }
    std::copy(sum.begin(), sum.end(), out + i * kProjections);
  }
}

bool repeats_by_chance(const Matrix& X, Index rows) {
  std::vector<Index> sample = first_indices(X.rows);
  shuffle(sample.data(), X.rows, 0);
  sample.resize(std::min(X.rows, kEntropyRows));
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
  std::vector<std::pair<double, Index>> order(n);  // by the first projection, which differs for distinct rows
  for (Index place = 0; place < n; ++place) order[place] = {projections[rows[place] * kProjections], place};
  std::sort(order.begin(), order.end());

  std::vector<Row> distinct;
  distinct.reserve(n);
  std::vector<Index> distinct_of(n), occurrences(n);
  for (const auto& [key, place] : order) {
    if (distinct.empty() || key != distinct.back().point[0]) {
      distinct.push_back({{}, labels[rows[place]], place});
      std::copy_n(projections + rows[place] * kProjections, kProjections, distinct.back().point.begin());
    }
    distinct_of[place] = length(distinct) - 1;
    ++occurrences[distinct_of[place]];
  }

  const std::vector<Index> leader_of = near_copies(distinct);
  std::vector<Index> first = first_indices(n), first_of_leader(distinct.size(), n);
  for (Index place = 0; place < n; ++place) {
    if (occurrences[distinct_of[place]] > length(distinct)) continue;
    Index& earliest = first_of_leader[leader_of[distinct_of[place]]];
    earliest = std::min(earliest, place);
    first[place] = earliest;
  }
  return first;
}

}  // namespace widemargin
