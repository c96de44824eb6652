#include "solver/shrinking.h"

namespace widemargin {

BoundedCounts::BoundedCounts(const Reply& reply, const Tuning& tuning) : waiting(reply.waiting()) {
  for (const int g : {0, 1}) {
    const Reply::Group& group = reply.groups[g];
    Level mean;
    for (const SampledSlopes& slopes : group.sample) mean.see(slopes.up == slopes.down, slopes.up);
    const double level = mean.value(reply.ranges[g]);
    const Contenders survivors(reply.ranges, g, tuning.shrinking_slack);
    for (const auto& [up, down, weight] : group.sample) {
      contenders += weight * ((up != down) & survivors.include(up, down));
      violators += weight * ((up != down) & ((up > level) | (down < level)));
    }
  }
}

double batches_to_price(const BoundedCounts& counts, Indices batch_sizes, Index size, Index free, bool is_allowed,
                        const Tuning& tuning) {
  const Index all = batch_sizes.size() + 1;  // with the one that is about to be queued
  if (!is_allowed) return batch_sizes.empty() ? 0 : all;
  const double queued = std::accumulate(batch_sizes.begin(), batch_sizes.end(), counts.contenders);
  const double share_violating = (counts.violators + 1) / (counts.contenders + 1);
  const double room = std::max<double>(size - free, tuning.base);
  double wanted = std::max({room / share_violating, 1.0 * size, queued / tuning.most_parts});
  if (batch_sizes.empty() && queued < tuning.least_parts * wanted) return 0;
  // A batch is taken whole unless it would leave over half as many as are wanted.
  const double spare = wanted / 2;
  if (queued < wanted + spare) return all;
  for (Index k = 0; k < all; ++k) {
    const double batch = k + 1 < all ? batch_sizes[k] : counts.contenders;
    if (batch > wanted + spare) return k + wanted / batch;
    wanted -= batch;
    if (wanted < spare / 2) return k + 1;
  }
  return all;
}

}  // namespace widemargin
