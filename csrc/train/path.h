// Fits of one model as C rises, on one fold after another. Each starts from a neighbour's solution (alpha seeding).
#pragma once

#include <map>
#include <memory>

#include "train/fitting.h"

namespace widemargin {

class Path {
 public:
  // The fits that follow are on these among the `count` rows of the whole data.
  void begin_fold(std::vector<Index> rows, Index count);
  // Whether the last fit's model is this one's too, because none of its coefficients is held by a bound.
  bool repeats(const Formulation& formulation) const { return has_ended_ && last_below(formulation); }
  // As `fit_models`, for a job without a start.
  Fit fit(TrainingRows& rows, Job job, Index fits_left, const Settings& settings, ThreadPool& pool);

 private:
  // A fitted model's coefficients, by rows of the whole data.
  struct Seed {
    std::vector<Index> rows;
    std::vector<double> coefficients;
    Index lines;
    Formulation formulation;
    double bounded_share;  // of those that are not zero
  };

  const Seed* last_below(const Formulation& formulation) const;
  ZeroedArray start_of(const Job& job) const;
  ZeroedArray start_at(const Seed& seed, double factor, const TrainingSet& data) const;
  void record(const Job& job, const Fit& fit);

  std::vector<Index> rows_, place_of_;  // a row that is not in the fold has the place -1
  std::map<std::pair<double, double>, std::shared_ptr<const Seed>> by_C_and_epsilon_;
  std::map<double, std::shared_ptr<const Seed>> by_C_;
  std::shared_ptr<const Seed> last_;  // on this fold
  bool has_ended_ = false;
};

}  // namespace widemargin
