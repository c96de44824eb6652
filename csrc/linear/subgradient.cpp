// Divided by C sum(s), the objective is lambda/2 |w|^2 + the mean hinge loss, which a batch of any size estimates.
// At step t, feature j moves against the batch's subgradient at the rate
//
//     eta_j = 1 / (lambda t + m_j sqrt(G) / (learning_rate D))
//
// The first term is the schedule for a strongly convex objective, and rules when C is small. The second is AdaGrad's
// on standardised features: m_j is the feature's variance, G sums the squared norms of the subgradients so far, and D
// is the size of the model, which stands in for the distance to the optimum. Steps are taken on centred features, which
// only renames the bias since it has no penalty. The result is an average of the iterates that favours the late ones.
//
// No one rate suits both ordinary rows and a row with an outlier, whose loss is more like a wall than a slope. So the
// variances leave outliers out, and their rows take proximal steps, which stop at the margin (forward-backward
// splitting).
#include "linear/subgradient.h"

#include <cmath>
#include <utility>

#include "linear/subgradient_sample.h"

namespace widemargin {
namespace {

// Iterate t weighs about t to this power in the average. Higher forgets the start sooner; lower cancels more noise.
constexpr double kAveragingPower = 3;
// The objective can pause early in a run, so its drift says nothing before this many epochs and steps.
constexpr double kLeastEpochs = 10, kLeastSteps = 1000;
// A proximal step ends after this many passes, or after one that moves no score by more than this.
constexpr int kProximalPasses = 20;
constexpr double kProximalTolerance = 0.1;

// An outlying row's dual variable in a proximal step.
struct Multiplier {
  Index row;
  double value = 0;
  double curvature = 0;     // what a unit of `value` adds to the row's margin
  double mean_product = 0;  // and to w . mean
};

// One thread's workspace, which the models use in turn.
struct alignas(64) Scratch {
  std::vector<double> eta, eta_mean;
  std::vector<double> sum;  // zeros between steps
  std::vector<Index> violators;
  std::vector<std::pair<Index, double>> entries;
};

// An epoch of one model. Its score is w . (x - mean) + bias. Centring would make every step dense, so between two
// sweeps of the features the rates stand still and w is held as w_ - mean_factor_ * (eta mean).
class Descent {
 public:
  Descent(const SubgradientSample& sample, const SubgradientState& state, Index model, Scratch& scratch)
      : sample_(sample),
        X_(sample.X),
        d_(X_.features()),
        batch_size_(sample.settings.batch_size),
        positive_(state.positive_labels[model]),
        w_(state.iterates + model * (d_ + 1)),
        average_(state.averages + model * (d_ + 1)),
        clock_(state.clocks + 2 * model),
        scratch_(scratch) {
    for (auto* values : {&scratch.eta, &scratch.eta_mean, &scratch.sum}) values->resize(d_);
  }

  // Steps through the rows in this order, and returns the objective.
  double run_epoch(Indices order) {
    move_biases(kToCentred);
    descend(order);
    const double value = objective();
    move_biases(-kToCentred);
    clock_[0] = t_;
    clock_[1] = G_;
    return value;
  }

 private:
  static constexpr double kToCentred = 1;

  // bias += direction (w . mean), which goes between the caller's features and the centred ones.
  void move_biases(double direction) {
    for (double* model : {w_, average_}) {
      for (const Index j : sample_.used) model[d_] += direction * model[j] * (sample_.mean[j] + sample_.origin(j));
    }
  }

  void descend(Indices order) {
    Index first = 0, next_check = 0;
    while (first < order.size()) {
      if (length(sample_.used) > sample_.rows_per_check) sample_.monitor.check();  // a long sweep is ahead
      set_rates();
      // The rates change quickly at the start, so they stand for no more than a small share of the run so far.
      const Index steps = std::max(1.0, std::min(sample_.steps_per_sweep, t_ / 8));
      const double start = t_;
      Index taken = 0;
      for (; taken < steps && first < order.size(); ++taken) {
        if (first >= next_check) {
          sample_.monitor.check();
          next_check = first + sample_.rows_per_check;
        }
        step(order.slice(first, batch_size_));
        first += batch_size_;
      }
      if (!sample_.outlying.empty()) proximal_step();
      shrink_and_average(t_ - start, taken);
    }
  }

  // The whole objective of the average, with the rows at hand standing for all of them.
  double objective() const {
    const LabelledRows& data = sample_.data;
    double squared_norm = 0, bias = average_[d_], loss = 0;
    for (const Index j : sample_.used) {
      squared_norm += average_[j] * average_[j];
      bias -= average_[j] * sample_.mean[j];
    }
    sample_.for_each_row(data.rows, [&](Index i) {
      loss += data.weights[i] * std::max(1 - sign(i) * (X_.dot(i, average_) + bias), 0.0);
    });
    return squared_norm / 2 + sample_.settings.C * loss * sample_.settings.total_rows / data.rows.size();
  }

  double sign(Index i) const { return sample_.data.labels[i] == positive_ ? 1 : -1; }

  double margin(Index i) const {
    const double deferred = mean_factor_ == 0 ? 0 : mean_factor_ * X_.dot(i, scratch_.eta_mean.data());
    return sign(i) * (X_.dot(i, w_) + (w_[d_] - w_dot_mean_) - deferred);
  }

  void set_rates() {
    double size = average_[d_] * average_[d_];
    for (const Index j : sample_.used) size += sample_.metric[j] * average_[j] * average_[j];
    // A margin is one unit of score, so no useful model is much smaller than that.
    const double D = std::sqrt(std::max(size, 1.0));
    G_at_sweep_ = G_;
    bias_eta_ = sample_.settings.learning_rate * D / std::sqrt(1 + G_);
    const double convexity = sample_.lambda * t_, inverse_rate = 1 / bias_eta_;
    restart_sweep([&](Index j) { return 1 / (convexity + sample_.metric[j] * inverse_rate); });
  }

  // Takes each feature's rate from rate_of(j), after which w_[j] must be the weight itself, since mean_factor_ is 0.
  template <class Rate>
  void restart_sweep(Rate rate_of) {
    w_dot_mean_ = mean_eta_mean_ = mean_norm_ = 0;
    for (const Index j : sample_.used) {
      const double mean = sample_.mean[j];
      scratch_.eta[j] = rate_of(j);
      scratch_.eta_mean[j] = scratch_.eta[j] * mean;
      w_dot_mean_ += w_[j] * mean;
      mean_eta_mean_ += scratch_.eta_mean[j] * mean;
      mean_norm_ += mean * mean / sample_.metric[j];
    }
    mean_factor_ = shrinkage_ = 0;
  }

  // The hinge loss's part of a step. A short batch takes a step as much shorter, so that every row counts the same.
  void step(Indices batch) {
    const double unit = 1 / (sample_.mean_weight * batch_size_);
    double factor_sum = 0;
    scratch_.violators.clear();
    sample_.for_each_row(batch, [&](Index i) {
      if (sample_.is_outlying[i] || margin(i) >= 1) return;
      const double factor = sign(i) * sample_.data.weights[i] * unit;
      X_.add(i, factor, scratch_.sum.data());
      factor_sum += factor;
      scratch_.violators.push_back(i);
    });

    // The subgradient is -(sum - factor_sum mean, factor_sum).
    double squared_norm = factor_sum * factor_sum * (1 + mean_norm_);
    scratch_.entries.clear();
    const auto collect = [&](Index j, double) {
      if (scratch_.sum[j] == 0) return;
      squared_norm += scratch_.sum[j] * (scratch_.sum[j] - 2 * factor_sum * sample_.mean[j]) / sample_.metric[j];
      scratch_.entries.emplace_back(j, scratch_.sum[j]);
      scratch_.sum[j] = 0;
    };
    // The features of the violators' entries are collected. One dense row has them all.
    const Indices touched = Indices(scratch_.violators).slice(0, X_.sparse() ? batch.size() : 1);
    sample_.for_each_row(touched, [&](Index i) { X_.for_each_entry(i, collect); });
    G_ += std::max(squared_norm, 0.0);

    // The rates were set before this subgradient was known, and it may be far larger than the earlier ones.
    const double damping = std::sqrt((1 + G_at_sweep_) / (1 + G_));
    double moved = -factor_sum * mean_eta_mean_;
    for (const auto& [j, value] : scratch_.entries) {
      w_[j] += damping * scratch_.eta[j] * value;
      moved += scratch_.eta_mean[j] * value;
    }
    w_dot_mean_ += damping * moved;
    mean_factor_ += damping * factor_sum;
    w_[d_] += damping * bias_eta_ * factor_sum;
    const double share = static_cast<double>(batch.size()) / batch_size_;
    shrinkage_ += damping * share * sample_.lambda;
    t_ += share;
  }

  // The penalty's and the outlying rows' part of the last steps, as one implicit step solved by dual coordinate ascent.
  void proximal_step() {
    const LabelledRows& data = sample_.data;
    // What subgradient steps would have given a row of unit weight in this time, had it always been a violator.
    const double limit = shrinkage_ / (sample_.lambda * sample_.mean_weight * data.rows.size());
    restart_sweep([&](Index j) {
      const double kept = 1 / (1 + scratch_.eta[j] * shrinkage_);
      w_[j] = (w_[j] - mean_factor_ * scratch_.eta_mean[j]) * kept;
      return scratch_.eta[j] * kept;
    });
    std::vector<Index> order = sample_.outlying;
    shuffle(order.data(), length(order), sample_.settings.seed + static_cast<std::uint64_t>(t_));
    std::vector<Multiplier> multipliers;
    multipliers.reserve(order.size());
    for (const Index i : order) multipliers.push_back({i});
    double largest = kInfinity;
    for (int pass = 0; pass < kProximalPasses && largest > kProximalTolerance; ++pass) {
      largest = 0;
      for (Index k = 0; k < length(multipliers); ++k) {
        if (k % sample_.rows_per_check == 0) sample_.monitor.check();
        Multiplier& m = multipliers[k];
        const double shortfall = 1 - margin(m.row);
        if (shortfall <= 0 && m.value == 0) continue;
        if (m.curvature == 0) set_curvature(m);
        const double change = std::clamp(shortfall / m.curvature, -m.value, limit * data.weights[m.row] - m.value);
        const double factor = sign(m.row) * change;
        m.value += change;
        X_.for_each_entry(m.row, [&](Index j, double x) { w_[j] += factor * scratch_.eta[j] * x; });
        w_dot_mean_ += factor * m.mean_product;
        mean_factor_ += factor;
        w_[d_] += factor * bias_eta_;
        largest = std::max(largest, std::abs(change) * m.curvature);
      }
    }
  }

  void set_curvature(Multiplier& m) const {
    const double along_mean = X_.dot(m.row, scratch_.eta_mean.data());
    double squares = 0;
    X_.for_each_entry(m.row, [&](Index j, double x) { squares += scratch_.eta[j] * x * x; });
    m.mean_product = along_mean - mean_eta_mean_;
    m.curvature = std::max(squares - along_mean - m.mean_product, 0.0) + bias_eta_;
    require_no_overflow(m.curvature);
  }

  // The penalty's part of the last steps, in the implicit form that is stable at any rate.
  void shrink_and_average(double elapsed, Index steps) {
    const double weight = 1 - std::pow(1 - elapsed / t_, kAveragingPower + 1);
    // On average the batches saw w with this share of its shrinking still to come.
    const double lag = (steps - 1) / (2.0 * steps);
    for (const Index j : sample_.used) {
      const double before = w_[j] - mean_factor_ * scratch_.eta_mean[j];
      w_[j] = before / (1 + scratch_.eta[j] * shrinkage_);
      average_[j] += weight * (w_[j] + lag * (before - w_[j]) - average_[j]);
    }
    average_[d_] += weight * (w_[d_] - average_[d_]);
  }

  const SubgradientSample& sample_;
  const LinearRows& X_;
  const Index d_, batch_size_, positive_;
  double *const w_, *const average_;  // each with its bias at [d_]
  double* const clock_;
  Scratch& scratch_;

  double t_ = clock_[0], G_ = clock_[1];
  double bias_eta_ = 0, G_at_sweep_ = 0;
  double mean_factor_ = 0;    // w = w_ - mean_factor_ (eta mean)
  double shrinkage_ = 0;      // the penalty's steps since the last sweep, which will divide w_j by 1 + eta_j shrinkage_
  double w_dot_mean_ = 0;     // w . mean
  double mean_eta_mean_ = 0;  // the sum of eta_j mean_j^2
  double mean_norm_ = 0;      // the sum of mean_j^2 / m_j
};

// If the error is c / t, then the objective's fall from t / 2 to t is c / t too. Returns that as a share.
double drift(const std::vector<double>& objectives) {
  const auto [low, high] = std::minmax_element(objectives.begin() + (length(objectives) - 1) / 2, objectives.end());
  return (*high - *low) / *high;
}

}  // namespace

LossCurve subgradient_descent(const LabelledRows& data, const SubgradientSettings& settings,
                              const SubgradientState& state, ThreadPool& pool) {
  const PhaseTimer timer(pool.monitor(), "subgradient");
  const SubgradientSample sample(data, settings, state, pool);
  pool.monitor().note("outlying_rows", length(sample.outlying));
  const Index models = state.positive_labels.size();
  std::vector<Index> order(data.rows.begin(), data.rows.end());
  std::vector<double> objectives(models);
  const double cycles = 4 * (sample.X.row_entries() + 10) * length(order) * models;
  // Short steps drift little however far they have to go.
  const double least_steps = kLeastSteps / std::min(settings.learning_rate, 1.0);
  const double least_epochs = std::max(kLeastEpochs, least_steps / ceil_div(length(order), settings.batch_size));
  LossCurve curve;
  for (Index epoch = 1; epoch <= settings.max_epochs && curve.drift >= settings.tol; ++epoch) {
    shuffle(order.data(), length(order), settings.seed + epoch);
    pool.run(models, cycles, [&](Index m, int thread) {
      objectives[m] = Descent(sample, state, m, pool.scratch<Scratch>(thread)).run_epoch(order);
    });
    pool.monitor().note("subgradient_epochs");
    curve.objectives.push_back(std::accumulate(objectives.begin(), objectives.end(), 0.0));
    require_no_overflow(curve.objectives.back());
    // Looking back costs the length of the run, so it is done ever more rarely.
    if (epoch >= least_epochs && epoch % (epoch / 64 + 1) == 0) curve.drift = drift(curve.objectives);
  }
  return curve;
}

}  // namespace widemargin
