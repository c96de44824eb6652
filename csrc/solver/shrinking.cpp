#include "solver/shrinking.h"

namespace widemargin {

ActiveCounts::ActiveCounts(const Problem& problem, const std::vector<double>& b, const Reply& reply,
 const Tuning& tuning)
    : waiting(reply.waiting) {
  for (const int g : {0, 1}) {
    const Reply::Group& group = reply.groups[g];
    Level mean;
    for (const Candidate& candidate : group.wanted) {
      const Box box = box_of(problem, candidate.variable);
      const bool is_free = box.is_free(b[candidate.variable]);
      mean.see(is_free, candidate.r + box.up(b[candidate.variable]));
      free += is_free;
    }
    contenders += length(group.wanted);
    const double level = mean.value(reply.ranges[g]);
    const Contenders survivors(reply.ranges, g, tuning.shrinking_slack);
    for (const auto& [up, down, weight] : group.sample) {
      free += weight * (up == down);
      contenders += weight * survivors.include(up, down);
      violators += weight * ((up != down) & ((up > level) | (down < level)));
    }
  }
}

double share_to_price(const ActiveCounts& counts, Index size, bool is_allowed, const Tuning& tuning) {
  if (!is_allowed) return counts.waiting > 0 ? 1 : 0;
  const double bounded = counts.contenders - counts.free, queued = bounded + counts.waiting;
  const double share_violating = (counts.violators + 1) / (bounded + 1);
  const double room = std::max(size - counts.free, tuning.base);
  const double part = std::max({room / share_violating, 1.0 * size, queued / tuning.most_parts});
  if (counts.waiting == 0 && bounded < tuning.least_parts * part) return 0;
  return queued < 1.5 * part ? 1 : part / queued;  // a short rest would not be worth a round
}

}  // namespace widemargin
