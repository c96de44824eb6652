// Divided by C sum(s), the objective is lambda/2 |w|^2 + the mean hinge loss, which a batch of any size estimates.
// At step t, feature j moves against the batch's subgradient at the rate
//
//     eta_j = 1 / (lambda t + m_j sqrt(G) / (learning_rate D))
//
// The first term is the schedule for a strongly convex objective, and rules when C is small. The second is AdaGrad's
// on standardised features: m_j is the feature's variance, G sums the squared norms of the subgradients so far, and D
// is the size of the model, which stands in for the distance to the optimum. Steps are taken on centred features, which
// only renames the bias since it has no penalty. The result is an average of the iterates that favours the late ones.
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

// One thread's workspace, which the models use in turn.
struct alignas(64) Scratch {
  std::vector<double> eta, eta_mean;
  std::vector<double> sum;  // zeros between steps
  std::vector<Index> violators;
  std::vector<std::pair<Index, double>> entries;
};

// An epoch of one model. Its score is w . (x - mean) + bias. Centring would make every step dense, so between two
// sweeps of the features the rates stand still and w is held as w_ - pull_ * (eta mean).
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
    move_biases(1);
    descend(order);
    const double value = objective();
    move_biases(-1);
    clock_[0] = t_;
    clock_[1] = G_;
    return value;
  }

 private:
  // To the centred features (+1), or back to the caller's (-1).
  void move_biases(double direction) {
    for (double* model : {w_, average_}) {
      for (const Index j : sample_.used) model[d_] += direction * model[j] * (sample_.mean[j] + sample_.origin(j));
    }
  }

  void descend(Indices order) {
    for (Index first = 0, next_check = 0; first < order.size();) {
      if (length(sample_.used) > sample_.rows_per_check) sample_.watch.check();  // a long sweep is ahead
      set_rates();
      // The rates change quickly at the start, so they stand for no more than a small share of the run so far.
      const Index steps = std::max(1.0, std::min(sample_.steps_per_sweep, t_ / 8));
      const double start = t_;
      Index taken = 0;
      for (; taken < steps && first < order.size(); ++taken, first += batch_size_) {
        if (first >= next_check) {
          sample_.watch.check();
          next_check = first + sample_.rows_per_check;
        }
        step(order.slice(first, batch_size_));
      }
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

  void set_rates() {
    double size = average_[d_] * average_[d_];
    for (const Index j : sample_.used) size += sample_.metric[j] * average_[j] * average_[j];
    // A margin is one unit of score, so no useful model is much smaller than that.
    const double D = std::sqrt(std::max(size, 1.0));
    G_at_sweep_ = G_;
    bias_eta_ = sample_.settings.learning_rate * D / std::sqrt(1 + G_);
    const double convexity = sample_.lambda * t_, caution = 1 / bias_eta_;
    w_dot_mean_ = mean_eta_mean_ = mean_norm_ = pull_ = shrinkage_ = 0;
    for (const Index j : sample_.used) {
      const double mean = sample_.mean[j];
      scratch_.eta[j] = 1 / (convexity + sample_.metric[j] * caution);
      scratch_.eta_mean[j] = scratch_.eta[j] * mean;
      w_dot_mean_ += w_[j] * mean;
      mean_eta_mean_ += scratch_.eta_mean[j] * mean;
      mean_norm_ += mean * mean / sample_.metric[j];
    }
  }

  // The hinge loss's part of a step. A short batch takes a step as much shorter, so that every row counts the same.
  void step(Indices batch) {
    const double unit = 1 / (sample_.mean_weight * batch_size_), bias = w_[d_] - w_dot_mean_;
    double push = 0;
    scratch_.violators.clear();
    sample_.for_each_row(batch, [&](Index i) {
      const double score = X_.dot(i, w_) + bias - (pull_ == 0 ? 0 : pull_ * X_.dot(i, scratch_.eta_mean.data()));
      if (sign(i) * score >= 1) return;
      const double factor = sign(i) * sample_.data.weights[i] * unit;
      X_.add(i, factor, scratch_.sum.data());
      push += factor;
      scratch_.violators.push_back(i);
    });

    // The subgradient is -(sum - push mean, push).
    double squared_norm = push * push * (1 + mean_norm_);
    scratch_.entries.clear();
    const auto collect = [&](Index j, double) {
      if (scratch_.sum[j] == 0) return;
      squared_norm += scratch_.sum[j] * (scratch_.sum[j] - 2 * push * sample_.mean[j]) / sample_.metric[j];
      scratch_.entries.emplace_back(j, std::exchange(scratch_.sum[j], 0));
    };
    // Any one dense row names every feature.
    const Indices naming = Indices(scratch_.violators).slice(0, X_.sparse() ? batch.size() : 1);
    sample_.for_each_row(naming, [&](Index i) { sample_.for_each_entry(i, collect); });
    G_ += std::max(squared_norm, 0.0);

    // The rates were set before this subgradient was known, and it may be far larger than the earlier ones.
    const double damping = std::sqrt((1 + G_at_sweep_) / (1 + G_));
    double moved = -push * mean_eta_mean_;
    for (const auto& [j, value] : scratch_.entries) {
      w_[j] += damping * scratch_.eta[j] * value;
      moved += scratch_.eta_mean[j] * value;
    }
    w_dot_mean_ += damping * moved;
    pull_ += damping * push;
    w_[d_] += damping * bias_eta_ * push;
    const double share = static_cast<double>(batch.size()) / batch_size_;
    shrinkage_ += damping * share * sample_.lambda;
    t_ += share;
  }

  // The penalty's part of the last steps, in the implicit form that is stable at any rate.
  void shrink_and_average(double elapsed, Index steps) {
    const double weight = 1 - std::pow(1 - elapsed / t_, kAveragingPower + 1);
    // On average the batches saw w with this share of its shrinking still to come.
    const double lag = (steps - 1) / (2.0 * steps);
    for (const Index j : sample_.used) {
      const double before = w_[j] - pull_ * scratch_.eta_mean[j];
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
  double bias_eta_ = 0, G_at_sweep_ = 0, pull_ = 0, shrinkage_ = 0;
  double w_dot_mean_ = 0, mean_eta_mean_ = 0, mean_norm_ = 0;
};

// An error that falls as 1/t is as large as what the second half of the run gained.
double drift(const std::vector<double>& objectives) {
  const auto [low, high] = std::minmax_element(objectives.begin() + (length(objectives) - 1) / 2, objectives.end());
  return (*high - *low) / *high;
}

}  // namespace

LossCurve subgradient_descent(const LabelledRows& data, const SubgradientSettings& settings,
                              const SubgradientState& state, Team& team) {
  const SubgradientSample sample(data, settings, state, team);
  const Index models = state.positive_labels.size();
  std::vector<Scratch> scratch(team.size());
  std::vector<Index> order(data.rows.begin(), data.rows.end());
  std::vector<double> objectives(models);
  const double cycles = 4 * (sample.X.row_entries() + 10) * length(order) * models;
  // Short steps drift little however far they have to go.
  const double least_steps = kLeastSteps / std::min(settings.learning_rate, 1.0);
  const double least_epochs = std::max(kLeastEpochs, least_steps / ceil_div(length(order), settings.batch_size));
  LossCurve curve;
  for (Index epoch = 1; epoch <= settings.max_epochs && curve.drift >= settings.tol; ++epoch) {
    shuffle(order.data(), length(order), settings.seed + epoch);
    team.run(models, cycles,
             [&](Index m, int member) { objectives[m] = Descent(sample, state, m, scratch[member]).run_epoch(order); });
    curve.objectives.push_back(std::accumulate(objectives.begin(), objectives.end(), 0.0));
    require_no_overflow(curve.objectives.back());
    // Looking back costs the length of the run, so it is done ever more rarely.
    if (epoch >= least_epochs && epoch % (epoch / 64 + 1) == 0) curve.drift = drift(curve.objectives);
  }
  return curve;
}

void linear_scores(const Matrix& X, const double* w, Index models, double* out, Team& team) {
  const LinearRows rows(X, false, team);
  const double row_cycles = (rows.row_entries() + 10) * models;
  team.run_ranges(X.rows, 5e4 / row_cycles + 1, row_cycles * X.rows, [&](Index first, Index last, int) {
    for (Index i = first; i < last; ++i) {
      for (Index m = 0; m < models; ++m) out[i * models + m] = rows.dot(i, w + m * X.columns);
    }
  });
}

}  // namespace widemargin
