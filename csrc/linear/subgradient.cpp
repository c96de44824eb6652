// Divided by C sum(s), the objective is lambda/2 |w|^2 + the mean hinge loss, which a batch of any size estimates.
// At step t, feature j moves against the batch's subgradient at the rate
//
//     eta_j = 1 / (lambda t / 2 + m_j sqrt(G) / (learning_rate D))
//
// The first term is the schedule for a strongly convex objective, and rules when C is small. The second is AdaGrad's
// on standardised features: m_j is the feature's variance, G sums the squared norms of the subgradients so far, and D
// is the size of the model, which stands in for the distance to the optimum. Steps are taken on centred features, which
// only renames the bias since it has no penalty. The result is an average of the iterates that favours the late ones.
#include "linear/subgradient.h"

#include <cmath>
#include <stdexcept>
#include <utility>

#include "kernel/linear_rows.h"
#include "solver/knobs.h"

namespace widemargin {
namespace {

// Iterate t weighs about t to this power in the average. Higher forgets the start sooner; lower cancels more noise.
#define kAveragingPower KNOB(AP, 3)
// Whatever touches every feature waits until the batches have read this many entries for each feature.
constexpr double kEntriesPerSweptFeature = 4;
// The objective can pause early in a run, so its drift says nothing before this many epochs and steps.
constexpr Index kLeastEpochs = 10, kLeastSteps = 1000;
// Ctrl-C is looked for after about this many entries.
constexpr double kEntriesPerCheck = 1e5;

template <class Visit>
void for_each_entry(const LinearRows& X, Index i, Visit visit) {
  if (X.sparse()) {
    const SparseRow row = X.sparse_row(i);
    for (Index k = 0; k < row.count; ++k) visit(row.columns[k], row.values[k]);
  } else {
    const double* row = X.dense_row(i);
    for (Index j = 0; j < X.features(); ++j) visit(j, row[j]);
  }
}

void require_finite(double value) {
  if (std::isfinite(value)) return;
  throw std::domain_error("The descent overflowed float64. Scale the features, or lower C or learning_rate.");
}

// What the models of one call share: the rows, and the scales that the steps are measured in.
struct Sample {
  Sample(const LabelledRows& data, const SubgradientSettings& settings, const SubgradientState& state, Team& team)
      : data(data), settings(settings), watch(team.watch()), X(data.X, is_far_from_origin(data.X), team) {
    const double nonzeros = update_moments(state);
    mean_weight = state.totals[1] / state.totals[0];
    lambda = 1 / (settings.C * mean_weight * settings.total_rows);
    for (Index j = 0; j < X.features(); ++j) {
      // The penalty is curvature too. The last term keeps a constant feature from magnifying the rounding of its mean.
      metric.push_back(state.variances[j] + KNOB(LM, 1) * lambda + 1e-8 * mean[j] * mean[j]);
      require_finite(metric[j] + 1 / metric[j]);
      if (state.variances[j] > 0 || mean[j] != 0) used.push_back(j);
    }
    batch_size = std::min(settings.batch_size, settings.total_rows);
    steps_per_sweep = kEntriesPerSweptFeature * length(used) * data.rows.size() / ((nonzeros + 1) * batch_size);
  }

  double origin(Index j) const { return X.centre().empty() ? 0 : X.centre()[j]; }

  template <class Visit>
  void for_each_row(Indices rows, Visit visit) const {
    for (Index first = 0; first < rows.size(); first += rows_per_check) {
      if (first > 0) watch.check();
      for (const Index i : rows.slice(first, rows_per_check)) visit(i);
    }
  }

  // Merges these rows into the running means and variances, and sets `mean`. Returns their count of non-zero entries.
  double update_moments(const SubgradientState& state) {
    const Index d = X.features();
    const double earlier = state.totals[1];
    double weight = 0, nonzeros = 0;
    mean.assign(d, 0);
    for_each_row(data.rows, [&](Index i) {
      weight += data.weights[i];
      X.add(i, data.weights[i], mean.data());
    });
    const double total = earlier + weight;
    for (Index j = 0; j < d; ++j) mean[j] = (mean[j] + earlier * (state.means[j] - origin(j))) / total;
    std::vector<double> squares(d), stored(d);
    for_each_row(data.rows, [&](Index i) {
      for_each_entry(X, i, [&](Index j, double x) {
        squares[j] += data.weights[i] * (x - mean[j]) * (x - mean[j]);
        stored[j] += data.weights[i];
        nonzeros += x != -origin(j);
      });
    });
    for (Index j = 0; j < d; ++j) {
      const double shift = state.means[j] - origin(j) - mean[j], zeros = (weight - stored[j]) * mean[j] * mean[j];
      state.variances[j] = (earlier * (state.variances[j] + shift * shift) + squares[j] + zeros) / total;
      state.means[j] = mean[j] + origin(j);
    }
    state.totals[0] += data.rows.size();
    state.totals[1] = total;
    return nonzeros;
  }

  const LabelledRows& data;
  const SubgradientSettings& settings;
  Watch& watch;
  const LinearRows X;
  const Index rows_per_check = kEntriesPerCheck / (X.row_entries() + 10) + 1;
  std::vector<double> mean;    // of the rows as X gives them
  std::vector<double> metric;  // m
  std::vector<Index> used;     // the features that have ever been other than zero
  double mean_weight, lambda, steps_per_sweep;
  Index batch_size;
};

// One model. Its score is w . (x - mean) + bias. Centring would make every step dense, so between two sweeps of the
// features the rates stand still and w is held as w_ - pull_ * (eta mean).
class Descent {
 public:
  Descent(const Sample& sample, const SubgradientState& state, Index model)
      : sample_(sample),
        X_(sample.X),
        d_(X_.features()),
        positive_(state.positive_labels[model]),
        w_(state.iterates + model * (d_ + 1)),
        average_(state.averages + model * (d_ + 1)),
        t_(state.clocks[2 * model]),
        G_(state.clocks[2 * model + 1]),
        eta_(d_),
        eta_mean_(d_),
        sum_(d_) {
    move_biases(1);
  }

  // To the centred features (+1), or back to the caller's (-1).
  void move_biases(double direction) {
    for (double* model : {w_, average_}) {
      for (const Index j : sample_.used) model[d_] += direction * model[j] * (sample_.mean[j] + sample_.origin(j));
    }
  }

  void run_epoch(Indices order) {
    for (Index first = 0, next_check = 0; first < order.size();) {
      set_rates();
      // The rates change quickly at the start, so they stand for no more than a small share of the run so far.
      const Index steps = std::max(1.0, std::min(sample_.steps_per_sweep, t_ / 8));
      const double start = t_;
      Index taken = 0;
      for (; taken < steps && first < order.size(); ++taken, first += sample_.batch_size) {
        if (first >= next_check) {
          sample_.watch.check();
          next_check = first + sample_.rows_per_check;
        }
        step(order.slice(first, sample_.batch_size));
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

 private:
  double sign(Index i) const { return sample_.data.labels[i] == positive_ ? 1 : -1; }

  void set_rates() {
    double size = average_[d_] * average_[d_];
    for (const Index j : sample_.used) size += sample_.metric[j] * average_[j] * average_[j];
    // A margin is one unit of score, so no useful model is much smaller than that.
    const double D = std::sqrt(std::max(size, 1.0));
    G_at_sweep_ = G_;
    bias_eta_ = sample_.settings.learning_rate * KNOB(LR, 1) * std::pow(D, KNOB(DP, 1)) / std::sqrt(1 + G_);
    const double convexity = sample_.lambda * t_ * KNOB(SC, 0.5), caution = 1 / bias_eta_;
    w_dot_mean_ = mean_eta_mean_ = mean_norm_ = pull_ = shrinkage_ = 0;
    for (const Index j : sample_.used) {
      const double mean = sample_.mean[j];
      eta_[j] = 1 / (convexity + sample_.metric[j] * caution);
      eta_mean_[j] = eta_[j] * mean;
      w_dot_mean_ += w_[j] * mean;
      mean_eta_mean_ += eta_mean_[j] * mean;
      mean_norm_ += mean * mean / sample_.metric[j];
    }
  }

  // The hinge loss's part of a step. A short batch takes a step as much shorter, so that every row counts the same.
  void step(Indices batch) {
    const double unit = 1 / (sample_.mean_weight * sample_.batch_size), bias = w_[d_] - w_dot_mean_;
    double push = 0;
    violators_.clear();
    sample_.for_each_row(batch, [&](Index i) {
      const double score = X_.dot(i, w_) + bias - (pull_ == 0 ? 0 : pull_ * X_.dot(i, eta_mean_.data()));
      if (sign(i) * score >= 1) return;
      const double factor = sign(i) * sample_.data.weights[i] * unit;
      X_.add(i, factor, sum_.data());
      push += factor;
      violators_.push_back(i);
    });

    // The subgradient is -(sum_ - push mean, push).
    double squared_norm = push * push * (1 + mean_norm_);
    entries_.clear();
    const auto collect = [&](Index j, double) {
      if (sum_[j] == 0) return;
      squared_norm += sum_[j] * (sum_[j] - 2 * push * sample_.mean[j]) / sample_.metric[j];
      entries_.emplace_back(j, std::exchange(sum_[j], 0));
    };
    // Any one dense row names every feature.
    const Indices naming = Indices(violators_).slice(0, X_.sparse() ? batch.size() : 1);
    sample_.for_each_row(naming, [&](Index i) { for_each_entry(X_, i, collect); });
    G_ += std::max(squared_norm, 0.0);

    // The rates were set before this subgradient was known, and it may be far larger than the earlier ones.
    const double damping = std::sqrt((1 + G_at_sweep_) / (1 + G_));
    double moved = -push * mean_eta_mean_;
    for (const auto& [j, value] : entries_) {
      w_[j] += damping * eta_[j] * value;
      moved += eta_mean_[j] * value;
    }
    w_dot_mean_ += damping * moved;
    pull_ += damping * push;
    w_[d_] += damping * bias_eta_ * push;
    const double share = static_cast<double>(batch.size()) / sample_.batch_size;
    shrinkage_ += damping * share * sample_.lambda;
    t_ += share;
  }

  // The penalty's part of the last steps, in the implicit form that is stable at any rate.
  void shrink_and_average(double elapsed, Index steps) {
    const double weight = 1 - std::pow(1 - elapsed / t_, kAveragingPower + 1);
    // On average the batches saw w with this share of its shrinking still to come.
    const double lag = (steps - 1) / (2.0 * steps);
    for (const Index j : sample_.used) {
      const double before = w_[j] - pull_ * eta_mean_[j];
      w_[j] = before / (1 + eta_[j] * shrinkage_);
      average_[j] += weight * (w_[j] + lag * (before - w_[j]) - average_[j]);
    }
    average_[d_] += weight * (w_[d_] - average_[d_]);
  }

  const Sample& sample_;
  const LinearRows& X_;
  const Index d_, positive_;
  double *const w_, *const average_;  // each with its bias at [d_]
  double &t_, &G_;

  std::vector<double> eta_, eta_mean_;
  double bias_eta_ = 0, G_at_sweep_ = 0, pull_ = 0, shrinkage_ = 0;
  double w_dot_mean_ = 0, mean_eta_mean_ = 0, mean_norm_ = 0;

  std::vector<double> sum_;  // zeros between steps
  std::vector<Index> violators_;
  std::vector<std::pair<Index, double>> entries_;
};

// An error that falls as 1/t is as large as what the second half of the run gained.
double drift(const std::vector<double>& objectives) {
  const auto [low, high] = std::minmax_element(objectives.begin() + (length(objectives) - 1) / 2, objectives.end());
  return (*high - *low) / *high;
}

}  // namespace

LossCurve subgradient_descent(const LabelledRows& data, const SubgradientSettings& settings,
                              const SubgradientState& state, Team& team) {
  const Sample sample(data, settings, state, team);
  const Index models = state.positive_labels.size();
  std::vector<Descent> descents;
  for (Index m = 0; m < models; ++m) descents.emplace_back(sample, state, m);

  std::vector<Index> order(data.rows.begin(), data.rows.end());
  std::vector<double> objectives(models);
  const double cycles = 4 * (sample.X.row_entries() + 10) * length(order) * models;
  const Index least_epochs = std::max(kLeastEpochs, kLeastSteps / ceil_div(length(order), sample.batch_size));
  LossCurve curve;
  for (Index epoch = 1; epoch <= settings.max_epochs && curve.drift >= settings.tol; ++epoch) {
    shuffle(order.data(), length(order), settings.seed + epoch);
    team.run(models, cycles, [&](Index m, int) {
      descents[m].run_epoch(order);
      objectives[m] = descents[m].objective();
    });
    curve.objectives.push_back(std::accumulate(objectives.begin(), objectives.end(), 0.0));
    require_finite(curve.objectives.back());
    // Looking back costs the length of the run, so it is done ever more rarely.
    if (epoch >= least_epochs && epoch % (epoch / 64 + 1) == 0) curve.drift = drift(curve.objectives);
  }
  for (Descent& descent : descents) descent.move_biases(-1);
  return curve;
}

}  // namespace widemargin
