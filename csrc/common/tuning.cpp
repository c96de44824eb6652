#include "common/tuning.h"

#include <stdexcept>

#include "common/span.h"

namespace widemargin {
namespace {

const struct {
  const char* name;
  void (*switch_off)(Tuning&);
} kHeuristics[] = {
    {"small_problem", [](Tuning& t) { t.small_problem = t.small_costly_problem = t.small_stored_problem = 0; }},
    {"lazy_block", [](Tuning& t) { t.lazy_block_share = t.stored_block_share = 0; }},
    {"lazy_rows", [](Tuning& t) { t.lazy_problem = 0; }},
    {"whole_problem", [](Tuning& t) { t.whole_problem = 0; }},
    {"sampled_start", [](Tuning& t) { t.sample_share = 0; }},
    {"chunking", [](Tuning& t) { t.chunk_size = 0; }},
    {"row_cache",
     [](Tuning& t) {
       t.cycles_worth_caching = t.cycles_worth_sharing = kInfinity;
       t.lazy_problem = t.whole_problem = 0;
     }},
    {"dropped_cache", [](Tuning& t) { t.slow_share = 0; }},
    {"class_store", [](Tuning& t) { t.class_store_share = 0; }},
    {"stored_gram", [](Tuning& t) { t.stored_value_cycles = kInfinity; }},
    {"float32_class_blocks", [](Tuning& t) { t.cycles_worth_f32 = kInfinity; }},
    {"symmetric_product", [](Tuning& t) { t.symmetric_share = kInfinity; }},
    {"integer_products", [](Tuning& t) { t.integer_share = 0; }},
    {"pruning", [](Tuning& t) { t.pruning_exponent = kInfinity; }},
    {"neighbourhoods", [](Tuning& t) { t.locality = 0; }},
    {"several_working_sets", [](Tuning& t) { t.most_sets = 1; }},
    {"several_scattered_sets", [](Tuning& t) { t.scattered_per_free = 0; }},
    {"larger_working_sets", [](Tuning& t) { t.waiting_share = 0; }},
    {"over_relaxation", [](Tuning& t) { t.over_relaxation = 1; }},
    {"newton_drops", [](Tuning& t) { t.newton_drop_share = 0; }},
    {"shrinking_slack", [](Tuning& t) { t.shrinking_slack = 0; }},
    {"shrinking_delay", [](Tuning& t) { t.cached_shrinking_delay = 0; }},
    {"early_unshrinking", [](Tuning& t) { t.unshrinking_factor = kInfinity; }},
    {"partial_unshrinking", [](Tuning& t) { t.partial_unshrinking_cycles = kInfinity; }},
    {"partial_pricing", [](Tuning& t) { t.least_parts = kInfinity; }},
};

}  // namespace

void Tuning::switch_off(const std::string& heuristic) {
  for (const auto& known : kHeuristics) {
    if (heuristic != known.name) continue;
    known.switch_off(*this);
    return;
  }
  throw std::invalid_argument("The solver has no heuristic named '" + heuristic + "'.");
}

std::vector<std::string> Tuning::heuristics() {
  std::vector<std::string> names;
  for (const auto& known : kHeuristics) names.emplace_back(known.name);
  return names;
}

}  // namespace widemargin
