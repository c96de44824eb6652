#include "cluster/gradient_shards.h"

#include <functional>
#include <iterator>
#include <utility>

#include "cluster/product.h"
#include "cluster/round.h"
#include "cluster/shard_selection.h"
#include "solver/certificate.h"
#include "solver/partial_pricing.h"

namespace widemargin::cluster {
namespace {

// Partial pricing has fewer parts here than in one process, since every worker converts the rows that a part has
// missed.
constexpr double kShareOfParts = 1.0 / 3;

std::vector<Index> joined(Indices a, Indices b) {
  std::vector<Index> both;
  std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(both));
  return both;
}

void append(Indices more, std::vector<Index>& items) { items.insert(items.end(), more.begin(), more.end()); }

// Variables have their numbers in the whole problem.
struct Shard {
  Shard(std::vector<Index> variables, const Tuning& tuning) : variables(std::move(variables)), pricing(tuning) {}

  const std::vector<Index> variables;
  ActiveSet active;                // whose r is stored in the lazy gradient only before the set is replaced
  std::vector<Index> active_rows;  // where the worker has their rows
  PartialPricing pricing;          // of places among `variables`
  std::vector<Index> offered;
  std::vector<char> is_refined;
};

// Each shard has its own active set. They catch up together, so that a change's rows are packed once for them all.
class GradientShards final : public Service {
 public:
  GradientShards(const Share& share, Reader& opening, Span<std::string> states)
      : share_(share), owned_(read<ShardedProblem>(opening)), opening_(read<Opening>(opening)) {
    opening(b_);
    moved_.add(read<RowList>(opening));
    shard_tuning_.base /= owned_.shards;
    shard_tuning_.most_parts *= kShareOfParts;
    is_f32_ = opening_.is_f32;
    if (!opening_.gradient.empty()) lazy().assign(opening_.gradient.data(), opening_.error.data(), b_.mark());
    for (Index s = 0; s < length(share.shards); ++s) {
      const Shard& shard = shards_.emplace_back(owned_.variables_of(share.first + s), shard_tuning_);
      for (Index k = 0; k < length(shard.variables); ++k) place_of_[shard.variables[k]] = k;
      copy_rows(shard, share.shards[s]);
      if (!states.empty()) restore(shards_.back(), states[s]);
    }
    product_.emplace(rows_.matrix(), row_ends_, share.formula, opening_.tuning, share.pool);
  }

  Messages opening_reply() override {
    Messages reply;
    for (KernelTraits& traits : product_->traits) reply.push_back(message_of(traits));
    return reply;
  }

  Messages serve(Reader& request) override {
    const Round round = read<Round>(request);
    const Orders& orders = round.orders;
    Messages reply;
    if (orders.action == Action::save) {
      for (Shard& shard : shards_) reply.push_back(state_of(shard));
      return reply;
    }
    if (orders.action == Action::report) {
      for (const Shard& shard : shards_) {
        reply.push_back(message_of(Offer{shard.active.variables, shard.active.r, shard.active.error, {}}));
      }
      return reply;
    }
    advance(round);

    std::vector<Index> rows;
    for (const Shard& shard : shards_) append(shard.active_rows, rows);
    const Sums nearness = round.centre.size() > 0 ? multiply(rows, round.centre, {{0}, {1}}, true) : Sums();
    Index first = 0;
    for (Shard& shard : shards_) {
      Census census = census_of(shard, round);
      Offer offer = offer_of(shard, orders, nearness.values.empty() ? nullptr : nearness.values.data() + first, census);
      census.kernel_values = std::exchange(product_->computed, 0);
      reply.push_back(message_of(census, offer));
      first += shard.active.size();
    }
    return reply;
  }

 private:
  struct Sums {
    std::vector<double> values, errors;
  };

  LazyGradient& lazy() { return is_f32_ ? f32_gradient_ : f64_gradient_; }

  // Puts the rows of all the shards in one matrix, each once even if it has two variables.
  void copy_rows(const Shard& shard, const Matrix& X) {
    std::vector<Index> copy_of(X.rows, -1);
    for (const Index v : shard.variables) {
      const Index id = problem_.rows[v], i = id / owned_.shards;
      if (copy_of[i] < 0) copy_of[i] = rows_.size(), rows_.add(id, X, i);
      row_of_[v] = copy_of[i];
    }
    row_ends_.push_back(rows_.size());
  }

  // Takes in the round's change. An active set that stays is updated in place, and a new one catches up.
  void advance(const Round& round) {
    const Orders& orders = round.orders;
    const bool may_stay = orders.is_f32 == is_f32_ &&
                          (orders.action == Action::keep || (orders.action == Action::price && !orders.shrinks));
    std::vector<Shard*> staying, changing;
    std::vector<Index> parts;
    for (Shard& shard : shards_) {
      const Index part = next_part(shard, orders);
      if (may_stay && part == 0) {
        staying.push_back(&shard);
        continue;
      }
      shard.active.store(b_, lazy());
      changing.push_back(&shard), parts.push_back(part);
    }
    Change change;
    for (Index k = 0; k < length(round.variables); ++k) {
      change.add(round.variables[k], round.values[k] - b_[round.variables[k]]);
    }
    is_f32_ = orders.is_f32;
    round.apply(b_, moved_);
    update(staying, change);

    std::vector<std::vector<Index>> next;
    std::vector<Index> all;
    for (Index s = 0; s < length(changing); ++s)
      append(next.emplace_back(next_active(*changing[s], orders, parts[s])), all);
    if (orders.action == Action::give_up) give_up(all, orders.ranges);
    catch_up(lazy(), all, is_f32_);
    if (orders.action == Action::refine || orders.action == Action::refine_rest) refine(orders);
    if (orders.clears_journal) clear_journal(all);
    for (Index s = 0; s < length(changing); ++s) activate(*changing[s], std::move(next[s]));
  }

  // The variables that have moved are active, having been offered.
  void update(const std::vector<Shard*>& shards, const Change& change) {
    std::vector<Index> rows;
    for (const Shard* shard : shards) append(shard->active_rows, rows);
    const Sums sums = multiply(rows, moved_.list(), in_list(change), is_f32_);
    Index t = 0;
    for (Shard* shard : shards) {
      ActiveSet& active = shard->active;
      for (Index a = 0; a < active.size(); ++a, ++t) active.r[a] -= sums.values[t], active.error[a] += sums.errors[t];
      for (const Index v : change.variables) {
        if (has(*shard, v)) active.move(active.position_of(v), box_of(problem_, v), b_[v]);
      }
      active.find_ranges();
    }
  }

  bool has(const Shard& shard, Index v) const { return owned_.shard_of[v] == share_.first + (&shard - shards_.data()); }

  void activate(Shard& shard, std::vector<Index> variables) {
    shard.active.load(std::move(variables), problem_, b_, lazy());
    shard.active_rows = gather(row_of_.data(), shard.active.variables);
  }

  Index next_part(Shard& shard, const Orders& orders) {
    if (orders.action != Action::price) return 0;
    shard.active.find_ranges();
    widen(shard.active.ranges, orders.ranges);
    return shard.pricing.next_part(shard.active, orders.part_size, orders.may_rotate);
  }

  // The shard's active set is still that of the old b.
  std::vector<Index> next_active(Shard& shard, const Orders& orders, Index part) {
    switch (orders.action) {
      case Action::price:
        return priced(shard, orders, part);
      case Action::end_wait:
        return dequeue(shard, length(shard.variables), shard.active.variables);
      case Action::unshrink:
      case Action::give_up:
        shard.pricing.clear();
        return shard.variables;
      case Action::take_slice:
        return gather(shard.variables.data(), indices_where(length(shard.variables), [&](Index k) {
                        return k % orders.slices == orders.slice;
                      }));
      default:
        return shard.active.variables;
    }
  }

  // Shrinks, and with a part also rotates.
  std::vector<Index> priced(Shard& shard, const Orders& orders, Index part) {
    const ActiveSet& active = shard.active;
    const auto is_free = [&](Index a) {
      return box_of(problem_, active.variables[a]).is_free(b_[active.variables[a]]);
    };
    const std::vector<Index> staying = joined(gather(active.variables.data(), indices_where(active.size(), is_free)),
                                              orders.wish.is_ahead ? Indices(shard.offered) : Indices());
    const std::vector<Index> kept = active.contenders(opening_.tuning.shrinking_slack);
    if (part == 0) return joined(kept, staying);
    std::vector<Index> leaving;
    std::set_difference(kept.begin(), kept.end(), staying.begin(), staying.end(), std::back_inserter(leaving));
    shard.pricing.enqueue(gather(place_of_.data(), leaving));
    return dequeue(shard, part, staying);
  }

  std::vector<Index> dequeue(Shard& shard, Index count, Indices staying) {
    return gather(shard.variables.data(), shard.pricing.dequeue(count, gather(place_of_.data(), staying)));
  }

  // A shard's own extremes are fresher than those of all the shards, but narrower.
  static void widen(Ranges& own, const Ranges& all) {
    for (const int g : {0, 1}) own[g].see(all[g].max_up, all[g].min_down);
  }

  void give_up(Indices variables, const Ranges& ranges) {
    const Index now = b_.mark();
    for (const Index v : variables) {
      if (lazy().marks[v] != now) lazy().set(v, ranges[problem_.group_of(v)].midpoint(), kInfinity, now);
    }
  }

  void refine(const Orders& orders) {
    const bool is_first = orders.action == Action::refine;
    std::vector<Index> doubtful;
    const double negligible = kNegligible * orders.scale;
    for (Shard& shard : shards_) {
      if (is_first) shard.is_refined.assign(shard.active.size(), false);
      const auto own =
          shard.active.doubtful(orders.ranges, is_first * 2 * orders.scale, orders.scale, shard.is_refined);
      doubtful.insert(doubtful.end(), own.begin(), own.end());
    }
    // A pruned sum may leave out far terms that add much less than a negligible error, so an earlier one may be too
    // coarse.
    const auto starts_afresh = [&](Index k) { return !is_f32_ || f64_gradient_.error[doubtful[k]] > negligible; };
    f64_gradient_.forget(gather(doubtful.data(), indices_where(length(doubtful), starts_afresh)));
    product_->allowance = is_f32_ ? negligible / 2 : 0;
    catch_up(f64_gradient_, doubtful, false);
    product_->allowance = 0;
    if (is_f32_) f32_gradient_.copy(doubtful, f64_gradient_);
  }

  void clear_journal(Indices all) {
    b_.clear_journal();
    if (is_f32_) f64_gradient_.forget(all);
    for (const Index v : all) lazy().marks[v] = b_.mark();
  }

  void catch_up(LazyGradient& gradient, Indices variables, bool is_f32) {
    gradient.catch_up(variables, b_, [&](Indices targets, const Change& change, double* r, double* errors) {
      const Sums sums = multiply(gather(row_of_.data(), targets), moved_.list(), in_list(change), is_f32);
      for (Index t = 0; t < targets.size(); ++t) r[t] -= sums.values[t], errors[t] += sums.errors[t];
    });
  }

  Change in_list(Change change) const {
    for (Index& v : change.variables) v = moved_.place_of(problem_.rows[v]);
    return change;
  }

  // K[rows, the change's places in the list] * its amounts. The rows may be repeated, and in any order.
  Sums multiply(Indices rows, const RowList& list, const Change& change, bool is_f32) {
    if (std::adjacent_find(rows.begin(), rows.end(), std::greater_equal()) == rows.end()) {
      Sums sums{std::vector<double>(rows.size()), std::vector<double>(rows.size())};
      product_->add(rows, list, change.variables, change.amounts.data(), is_f32, sums.values.data(),
                    sums.errors.data());
      return sums;
    }
    std::vector<Index> place_of_row(rows_.size(), -1);
    for (const Index i : rows) place_of_row[i] = 0;
    const std::vector<Index> distinct = indices_where(rows_.size(), [&](Index i) { return place_of_row[i] == 0; });
    for (Index t = 0; t < length(distinct); ++t) place_of_row[distinct[t]] = t;
    const Sums sums = multiply(distinct, list, change, is_f32);
    const std::vector<Index> places = gather(place_of_row.data(), rows);
    return {gather(sums.values.data(), places), gather(sums.errors.data(), places)};
  }

  Census census_of(Shard& shard, const Round& round) {
    ActiveSet& active = shard.active;
    Census census;
    census.ranges = active.ranges;
    if (round.orders.action == Action::refine) census.narrowest = active.narrowest_ranges();
    for (Index k = 0; k < length(round.expected_r); ++k) {
      const Index v = round.variables[k], a = has(shard, v) ? active.position_of(v) : active.size();
      if (a == active.size() || active.variables[a] != v) continue;
      const double difference = active.r[a] - round.expected_r[k];
      census.discrepancy[problem_.group_of(v)].see(difference, difference);
    }
    census.active = census.contenders = active.size();
    census.waiting = shard.pricing.waiting();
    widen(active.ranges, round.orders.ranges);
    if (census.waiting == 0) census.contenders = length(active.contenders(opening_.tuning.shrinking_slack));
    return census;
  }

  Offer offer_of(Shard& shard, const Orders& orders, const double* nearness, Census& census) {
    if (orders.wish.size == 0) return {};
    const ActiveSet& active = shard.active;
    const ShardSelection selection(active, orders, owned_.shards, opening_.tuning, shard.offered, nearness);
    census.neighbourhoods = selection.has_neighbourhood;
    const std::vector<Index> positions = selection.positions();
    shard.offered = gather(active.variables.data(), positions);
    Offer offer{shard.offered, gather(active.r.data(), positions), gather(active.error.data(), positions), {}};
    for (const Index v : offer.variables) {
      if (!moved_.has(problem_.rows[v])) offer.rows.add(rows_, row_of_[v]);
    }
    return offer;
  }

  template <class Archive>
  void archive(Shard& shard, Archive& items) {
    items(shard.active.variables, shard.pricing, shard.offered, shard.is_refined);
    for (LazyGradient* gradient : {&f32_gradient_, &f64_gradient_}) {
      for (const Index v : shard.variables) items(gradient->r[v], gradient->error[v], gradient->marks[v]);
    }
  }

  std::string state_of(Shard& shard) {
    shard.active.store(b_, lazy());
    Archive<false> writer;
    archive(shard, writer);
    return std::move(writer.written);
  }

  void restore(Shard& shard, const std::string& state) {
    Reader reader(state);
    archive(shard, reader);
    activate(shard, shard.active.variables);
  }

  const Share& share_;
  const ShardedProblem owned_;
  const Opening opening_;
  const Problem problem_ = owned_.view();
  Tuning shard_tuning_ = opening_.tuning;

  Coefficients b_{std::vector<double>()};
  RowIndex moved_;
  LazyGradient f32_gradient_{problem_}, f64_gradient_{problem_};
  bool is_f32_ = false;

  std::vector<Shard> shards_;
  RowList rows_;
  std::vector<Index> row_ends_;  // of each shard
  // For each of this worker's variables: its place among its shard's, and in `rows_`.
  std::vector<Index> place_of_ = std::vector<Index>(problem_.size()), row_of_ = place_of_;
  std::optional<Product> product_;
};

}  // namespace

std::unique_ptr<Service> gradient_shards(const Share& share, Reader& opening, Span<std::string> states) {
  return std::make_unique<GradientShards>(share, opening, states);
}

}  // namespace widemargin::cluster
