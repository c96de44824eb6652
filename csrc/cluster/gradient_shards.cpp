#include "cluster/gradient_shards.h"

#include <iterator>
#include <utility>

#include "cluster/product.h"
#include "cluster/round.h"
#include "cluster/shard_selection.h"
#include "solver/certificate.h"
#include "solver/partial_pricing.h"

namespace widemargin::cluster {
namespace {

std::vector<Index> joined(Indices a, Indices b) {
  std::vector<Index> both;
  std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(both));
  return both;
}

// Variables have their numbers in the whole problem.
struct Shard {
  Shard(std::vector<Index> variables, const Tuning& tuning) : variables(std::move(variables)), pricing(tuning) {}

  const std::vector<Index> variables;
  ActiveSet active;
  PartialPricing pricing;  // of places among `variables`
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
    is_f32_ = opening_.is_f32;
    if (!opening_.gradient.empty()) lazy().assign(opening_.gradient.data(), opening_.error.data(), b_.mark());
    for (Index s = 0; s < length(share.shards); ++s) {
      const Shard& shard = shards_.emplace_back(owned_.variables_of(share.first + s), shard_tuning_);
      for (Index k = 0; k < length(shard.variables); ++k) place_of_[shard.variables[k]] = k;
      copy_rows(shard, share.shards[s]);
      if (!states.empty()) restore(shards_.back(), states[s]);
    }
    place_of_target_.assign(rows_.size(), -1);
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
    is_f32_ = orders.is_f32;
    round.apply(b_, moved_);
    std::vector<std::vector<Index>> next;
    std::vector<Index> all;
    for (Shard& shard : shards_) {
      next.push_back(next_active(shard, orders));
      all.insert(all.end(), next.back().begin(), next.back().end());
    }
    if (orders.action == Action::give_up) give_up(all, orders.ranges);
    catch_up(lazy(), all, is_f32_);
    if (orders.action == Action::refine || orders.action == Action::refine_rest) refine(orders);
    if (orders.clears_journal) clear_journal(all);

    std::vector<double> nearness(round.centre.size() * length(all)), errors(nearness.size());
    if (!nearness.empty()) multiply(all, round.centre, {{0}, {-1}}, true, nearness.data(), errors.data());
    Index first = 0;
    for (Index s = 0; s < length(shards_); ++s) {
      Shard& shard = shards_[s];
      shard.active.load(std::move(next[s]), problem_, b_, lazy());
      Census census = census_of(shard, round);
      Offer offer = offer_of(shard, orders, nearness.empty() ? nullptr : &nearness[first], census);
      census.kernel_values = std::exchange(product_->computed, 0);
      reply.push_back(message_of(census, offer));
      first += shard.active.size();
    }
    return reply;
  }

 private:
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

  // Until the shard's active set is loaded again, it is that of the old b.
  std::vector<Index> next_active(Shard& shard, const Orders& orders) {
    ActiveSet& active = shard.active;
    switch (orders.action) {
      case Action::price:
        return priced(shard, orders);
      case Action::end_wait:
        return dequeue(shard, length(shard.variables), active.variables);
      case Action::unshrink:
      case Action::give_up:
        shard.pricing.clear();
        return shard.variables;
      case Action::take_slice:
        return gather(shard.variables.data(), indices_where(length(shard.variables), [&](Index k) {
                        return k % orders.slices == orders.slice;
                      }));
      default:
        return active.variables;
    }
  }

  std::vector<Index> priced(Shard& shard, const Orders& orders) {
    ActiveSet& active = shard.active;
    active.find_ranges();
    widen(active.ranges, orders.ranges);
    const Index part = shard.pricing.next_part(active, orders.part_size, orders.move_cycles, orders.may_rotate);
    if (part == 0 && !orders.shrinks) return active.variables;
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
    gradient.catch_up(variables, b_, [&](Indices targets, Change change, double* r, double* errors) {
      for (Index& v : change.variables) v = moved_.place_of(problem_.rows[v]);
      multiply(targets, moved_.list(), change, is_f32, r, errors);
    });
  }

  // r -= K[variables, the change's places in the list] * its amounts.
  void multiply(Indices variables, const RowList& list, const Change& change, bool is_f32, double* r, double* errors) {
    for (const Index v : variables) place_of_target_[row_of_[v]] = 0;
    const std::vector<Index> rows = indices_where(rows_.size(), [&](Index i) { return place_of_target_[i] == 0; });
    for (Index t = 0; t < length(rows); ++t) place_of_target_[rows[t]] = t;
    std::vector<double> sums(rows.size()), bounds(rows.size());
    product_->add(rows, list, change.variables, change.amounts.data(), is_f32, sums.data(), bounds.data());
    for (Index k = 0; k < variables.size(); ++k) {
      const Index t = place_of_target_[row_of_[variables[k]]];
      r[k] -= sums[t], errors[k] += bounds[t];
    }
    for (const Index i : rows) place_of_target_[i] = -1;
  }

  Census census_of(Shard& shard, const Round& round) {
    ActiveSet& active = shard.active;
    Census census;
    census.ranges = active.ranges;
    if (round.orders.action == Action::refine) census.narrowest = active.narrowest_ranges();
    const Index number = share_.first + (&shard - shards_.data()), now = b_.mark();
    for (Index k = 0; k < length(round.expected_r); ++k) {
      const Index v = round.variables[k];
      if (owned_.shard_of[v] != number || lazy().marks[v] != now) continue;
      const double difference = lazy().r[v] - round.expected_r[k];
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
    Archive<false> writer;
    archive(shard, writer);
    return std::move(writer.written);
  }

  void restore(Shard& shard, const std::string& state) {
    Reader reader(state);
    archive(shard, reader);
    shard.active.load(shard.active.variables, problem_, b_, lazy());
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
  std::vector<Index> place_of_target_;
  std::optional<Product> product_;
};

}  // namespace

std::unique_ptr<Service> gradient_shards(const Share& share, Reader& opening, Span<std::string> states) {
  return std::make_unique<GradientShards>(share, opening, states);
}

}  // namespace widemargin::cluster
