#include "solver/local_shards.h"

#include <map>
#include <set>

#include "parallel/algorithms.h"
#include "solver/certificate.h"

namespace widemargin {
namespace {

constexpr Index kOrigin = Coefficients::kOrigin;
// The rough cost, for each variable, of a pass with vector instructions and of one without.
constexpr double kScanCycles = 1, kPassCycles = 10;

}  // namespace

template <class Task>
void LocalShards::for_each_shard(double cycles, Task task) {
  pool_.run(length(shards_), cycles, [&](Index s, int) { task(*shards_[s], s); });
}

LocalShards::LocalShards(const Problem& problem, Span<ShardBounds> shards, Index all_shards, Indices own_rows,
                         KernelMatrix& matrix)
    : problem_(problem),
      matrix_(matrix),
      b_(problem.first_coefficients()),
      f64_(problem),
      f32_(matrix.is_f32() ? LazyGradient(problem) : LazyGradient()),
      shards_(shards.size()) {
  for (const ShardBounds& bounds : shards) size_ += bounds.size();
  const Index start = b_.mark();
  pool_.run(shards.size(), kPassCycles * size_, [&](Index s, int) {
    shards_[s].emplace(problem, own_rows, b_, shards[s], all_shards).for_each_variable([&](Index v) {
      f64_.forget(v);
      lazy().forget(v);
      if (problem.start_gradient) lazy().set(v, problem.start_gradient[v], problem.start_error[v], start);
    });
  });
}

Reply LocalShards::exchange(const Request& request) {
  const Index values_before = matrix_.values_computed();
  terms_ = 0;
  drift_ = 0;
  switch (request.action) {
    case Action::update:
      update(request);
      break;
    case Action::shrink:
      shrink(request);
      update(request);
      break;
    case Action::rotate:
      shrink(request);
      update(request);
      enlarge(request);
      break;
    case Action::recompute_doubtful:
    case Action::recompute_rest:
    case Action::recompute_all:
      recompute(request);
      break;
    default:
      enlarge(request);
  }
  Reply reply = reply_to(request);
  reply.drift = drift_;
  reply.terms = terms_;
  reply.kernel_values = matrix_.values_computed() - values_before;
  reply.cache_cycles = matrix_.cycles_on_long_rows();
  reply.is_journal_long = b_.is_journal_long();
  return reply;
}

void LocalShards::read_gradient(double* r, double* error) {
  for_each_shard(kPassCycles * active_count(), [&](Shard& shard, Index) {
    for (Index a = 0; a < shard.active.size(); ++a) {
      r[shard.active.variables[a]] = shard.active.r[a];
      error[shard.active.variables[a]] = shard.active.error[a];
    }
  });
}

Index LocalShards::active_count() const {
  Index count = 0;
  for (const std::optional<Shard>& shard : shards_) count += shard->active.size();
  return count;
}

void LocalShards::shrink(const Request& request) {
  const PhaseTimer timer(pool_.monitor(), "shrink");
  const Index now = b_.mark();
  const double slack = matrix_.settings().tuning.shrinking_slack;
  for_each_shard(kPassCycles * active_count(), [&](Shard& shard, Index) { shard.shrink(request, slack, lazy(), now); });
  list_active_rows();
}

// Takes in the request's coefficients, and brings the active variables' r along.
void LocalShards::update(const Request& request) {
  if (request.variables.empty()) return;
  const PhaseTimer timer(pool_.monitor(), "update");
  Change change{request.variables, request.values};
  for (Index k = 0; k < length(change.variables); ++k) {
    change.amounts[k] -= b_[change.variables[k]];
    b_.set(change.variables[k], request.values[k]);
  }
  multiply(active_, change, {}, [&](const Product& product) { matrix_.add_at_active(product); });
  for_each_shard(
      2 * kScanCycles * active_count() + 4 * kPassCycles * length(change.variables), [&](Shard& shard, Index s) {
        ActiveSet& active = shard.active;
        const Targets& targets = active_.targets[s];
        double *const sums = active_.sums.data() + active_.starts[s], *const errors =
                                                                          active_.errors.data() + active_.starts[s];
        for (Index a = 0; a < active.size(); ++a) {
          active.r[a] -= sums[targets.place_of(a)];
          active.error[a] += errors[targets.place_of(a)];
        }
        std::fill_n(sums, targets.rows.size(), 0.0);
        std::fill_n(errors, targets.rows.size(), 0.0);
        for (const Index a : active.positions_of(change.variables)) active.set_offsets(a, problem_, b_);
      });
}

// Takes in the request's coefficients, and makes the variables that it adds active.
void LocalShards::enlarge(const Request& request) {
  const PhaseTimer timer(pool_.monitor(), request.action == Action::rotate ? "update" : "unshrink");
  Lists next(shards_.size());
  const Index before = b_.mark();
  for_each_shard(kScanCycles * size_ + kPassCycles * active_count(), [&](Shard& shard, Index s) {
    shard.active.store(lazy(), before);
    next[s] = shard.enlarged(request, lazy());
  });
  for (Index k = 0; k < length(request.variables); ++k) b_.set(request.variables[k], request.values[k]);
  if (request.action == Action::use_f64) {
    matrix_.use_f64();
    f32_ = {};
  }
  Index count = 0;
  for (const std::vector<Index>& variables : next) count += length(variables);

  std::vector<std::vector<double>> old_r(shards_.size());
  const Index now = b_.mark();
  if (request.action == Action::add_near) {
    for_each_shard(kPassCycles * count, [&](Shard&, Index s) { old_r[s] = gather(lazy().r.data(), next[s]); });
  }
  if (request.action == Action::give_up) {
    for_each_shard(kPassCycles * count, [&](Shard&, Index s) {
      for (const Index v : next[s]) {
        if (lazy().marks[v] != now) lazy().set(v, request.ranges[problem_.group_of(v)].midpoint(), kInfinity, now);
      }
    });
  }
  catch_up(next, lazy(), {});

  const bool clears_journal = request.action == Action::add_all && b_.is_journal_long();
  if (clears_journal) b_.clear_journal();
  pool_.monitor().note("journal_cleared", clears_journal);
  std::vector<double> drifts(shards_.size());
  for_each_shard(kPassCycles * count, [&](Shard& shard, Index s) {
    shard.active.load(std::move(next[s]), problem_, b_, lazy());
    double drift = 0;
    for (Index a = 0; a < length(old_r[s]); ++a) drift = std::max(drift, std::abs(shard.active.r[a] - old_r[s][a]));
    drifts[s] = drift;
    if (clears_journal) shard.for_each_variable([&](Index v) { f64_.forget(v); });
  });
  drift_ = *std::max_element(drifts.begin(), drifts.end());
  list_active_rows();
}

// Gives active variables the best r that float64 can, but for far terms that add much less than a negligible error.
void LocalShards::recompute(const Request& request) {
  const PhaseTimer timer(pool_.monitor(), "recompute");
  const double negligible = matrix_.settings().exact_gradient ? 0 : kNegligible * request.scale;
  Lists positions(shards_.size()), variables(shards_.size());
  for_each_shard(kPassCycles * active_count(), [&](Shard& shard, Index s) {
    positions[s] = shard.to_recompute(request);
    variables[s] = gather(shard.active.variables.data(), positions[s]);
    // An earlier float64 r can be brought along, unless it is the very one in doubt, or was pruned too coarsely.
    for (const Index v : variables[s]) {
      if (!matrix_.is_f32() || (matrix_.kernel().tree() && f64_.error[v] > negligible)) f64_.forget(v);
    }
  });
  Product accuracy{};
  accuracy.allowance = matrix_.is_f32() ? negligible / 2 : 0;
  accuracy.is_literal = true;
  catch_up(variables, f64_, accuracy);
  for_each_shard(kScanCycles * active_count(), [&](Shard& shard, Index s) {
    for (const Index a : positions[s]) {
      shard.active.r[a] = f64_.r[shard.active.variables[a]];
      shard.active.error[a] = f64_.error[shard.active.variables[a]];
    }
  });
}

// Brings the variables' r up to date: from their marks, or from the origin if that costs no more.
void LocalShards::catch_up(const Lists& variables, LazyGradient& gradient, const Product& accuracy) {
  const Index now = b_.mark();
  Index count = 0;
  for (const std::vector<Index>& list : variables) count += length(list);
  std::vector<std::map<Index, std::vector<Index>>> by_mark(shards_.size());
  for_each_shard(kPassCycles * count, [&](Shard&, Index s) {
    std::vector<Index>* list = nullptr;
    Index last_mark = now;
    for (const Index v : variables[s]) {
      const Index mark = gradient.marks[v];
      if (mark == now) continue;
      if (mark != last_mark) list = &by_mark[s][mark];
      last_mark = mark;
      list->push_back(v);
    }
  });
  std::set<Index> marks;
  for (const auto& lists : by_mark) {
    for (const auto& each : lists) marks.insert(each.first);
  }
  Lists lists(shards_.size());
  bool needs_origin = marks.erase(kOrigin);
  for (const Index mark : marks) {
    const Change change = b_.since(mark, pool_);
    if (length(change.variables) >= b_.support_size()) {
      needs_origin = true;
      continue;
    }
    for (Index s = 0; s < length(shards_); ++s) lists[s] = std::move(by_mark[s][mark]);
    subtract(lists, change, gradient, accuracy);
  }
  if (!needs_origin) return;
  for_each_shard(kPassCycles * count, [&](Shard&, Index s) {
    const std::vector<Index>& own = variables[s];
    lists[s] = gather(own.data(), indices_where(length(own), [&](Index k) { return gradient.marks[own[k]] != now; }));
    for (const Index v : lists[s]) gradient.forget(v);
  });
  subtract(lists, b_.since(kOrigin, pool_), gradient, accuracy);
}

// r -= K[variables, change] * amounts, which brings them to the present mark.
void LocalShards::subtract(const Lists& variables, const Change& change, LazyGradient& gradient,
                           const Product& accuracy) {
  list_rows([&](Index s) { return Indices(variables[s]); }, lagging_);
  const Precision precision = &gradient == &f64_ ? Precision::f64 : Precision::f32;
  multiply(lagging_, change, accuracy, [&](const Product& product) { matrix_.add(product, precision); });
  const Index now = b_.mark();
  for_each_shard(kPassCycles * lagging_.starts.back(), [&](Shard&, Index s) {
    for (Index k = 0; k < length(variables[s]); ++k) {
      const Index v = variables[s][k], t = lagging_.starts[s] + lagging_.targets[s].place_of(k);
      gradient.set(v, gradient.r[v] - lagging_.sums[t], gradient.error[v] + lagging_.errors[t], now);
    }
  });
}

// Lists the rows of the variables list_of(s) of each shard s, with sums of zero.
template <class ListOf>
void LocalShards::list_rows(ListOf list_of, RowSums& out) {
  Index count = 0;
  for (Index s = 0; s < length(shards_); ++s) count += list_of(s).size();
  out.targets.resize(shards_.size());
  for_each_shard(2 * kScanCycles * count,
                 [&](Shard& shard, Index s) { out.targets[s] = shard.targets_of(list_of(s)); });
  out.starts = {0};
  for (const Targets& targets : out.targets) out.starts.push_back(out.starts.back() + length(targets.rows));
  out.rows.reserve(size_);
  out.sums.reserve(size_);
  out.errors.reserve(size_);
  for_each_shard(2 * kScanCycles * count, [&](Shard&, Index s) {
    const std::vector<Index>& rows = out.targets[s].rows;
    std::copy(rows.begin(), rows.end(), out.rows.data() + out.starts[s]);
    std::fill_n(out.sums.data() + out.starts[s], rows.size(), 0.0);
    std::fill_n(out.errors.data() + out.starts[s], rows.size(), 0.0);
  });
}

void LocalShards::list_active_rows() {
  list_rows([&](Index s) { return Indices(shards_[s]->active.variables); }, active_);
  matrix_.set_active({active_.rows.data(), active_.starts.back()});
}

// Calls how(the product K[rows, change] * amounts), which is as accurate as the given one.
template <class Multiply>
void LocalShards::multiply(RowSums& at, const Change& change, Product product, Multiply how) {
  if (at.starts.back() == 0 || change.variables.empty()) return;
  const std::vector<Index> columns = gather(problem_.rows.begin(), change.variables, pool_);
  product.rows = {at.rows.data(), at.starts.back()};
  product.columns = columns;
  product.weights = change.amounts.data();
  product.sums = at.sums.data();
  product.errors = at.errors.data();
  how(product);
  terms_ += product.rows.size() * product.columns.size();
}

// At least k keys reach the k-th greatest of the buckets' extremes. With twice as many buckets, few others do.
Reply LocalShards::reply_to(const Request& request) {
  const PhaseTimer timer(pool_.monitor(), "select");
  const Index count = active_count(), groups = problem_.split < problem_.size() ? 2 : 1;
  const Index bucket = std::max<Index>(count / (2 * groups * request.worst + 1), 1);
  const double cycles = kScanCycles * count + 4 * kPassCycles * (length(request.kept) + 2 * request.worst);
  for_each_shard(cycles, [&](Shard& shard, Index) { shard.begin_reply(request, bucket); });

  Thresholds thresholds;
  pool_.run(request.worst > 0 ? 2 * groups : 0, 8 * kPassCycles * request.worst, [&](Index end, int) {
    const int g = end / 2;
    const bool is_up = end % 2 == 0;
    std::vector<double> extremes;
    for (const std::optional<Shard>& shard : shards_) append(is_up ? shard->highs[g] : shard->lows[g], extremes);
    const double least = length(extremes) > request.worst ? nth_greatest(request.worst, extremes) : -kInfinity;
    if (is_up) {
      thresholds[g].max_up = least;
    } else {
      thresholds[g].min_down = -least;
    }
  });
  for_each_shard(cycles, [&](Shard& shard, Index) { shard.end_reply(request, thresholds); });

  if (shards_.size() == 1) return shards_[0]->reply;
  Reply reply;
  for (const std::optional<Shard>& shard : shards_) reply.add(shard->reply);
  reply.trim(request.worst);
  return reply;
}

}  // namespace widemargin
