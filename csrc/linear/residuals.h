#pragma once

#include <vector>

#include "linear/design_matrix.h"

namespace widemargin {

// What the Newton methods keep for each variable, or for a working set of them: the residual z = p - Aw + shift and the
// coefficient b(z) of `Ramp`. The loss whose slope is b(z) is a smooth version of the problem's own, and nearer to it
// the larger sigma is. For a centre c, the shift is c / (sigma s) for the hinge, and (1 - sigma / 2) c / (sigma s) for
// a squared loss, which at sigma = 2 is therefore the problem's own.
class Residuals {
 public:
  static constexpr bool kHasWorkingSets = true;

  // All the variables. `reset` must come first.
  explicit Residuals(const DesignMatrix& A);
  // Those whose z is nearest to where they would be free, about `count` of them. The others' b are held.
  Residuals(const Residuals& whole, Index count);

  // Computes everything afresh. The centre is empty for zero.
  void reset(const std::vector<double>& w, double sigma, std::vector<double> centre);
  // Makes b the centre.
  void recentre(double sigma);

  // Moves the weights by t times the direction, for the best t up to `longest`, and returns that. The objective has the
  // given slope at t = 0, and the given curvature apart from the loss.
  double move(const std::vector<double>& direction, double slope, double curvature, double longest = kInfinity);
  // The parts of a move, for a line search over several sets of rows: its direction, what the loss adds to the slope
  // and the curvature at t, and the step itself.
  void aim(const std::vector<double>& direction) { A_.times(variables_, direction.data(), along_.data()); }
  std::vector<double> slope_at(double t) const;
  void advance(double t);

  Index size() const { return length(variables_); }
  // Whether the loss is the problem's own.
  bool is_exact() const { return centre_share() == 0; }
  double sigma() const { return ramp_.sigma; }
  const std::vector<double>& b() const { return b_; }
  const std::vector<double>& centre() const { return centre_; }
  // A'b, less the totals of free biases.
  const std::vector<double>& image() const { return image_; }
  Indices free() const { return {free_.data(), free_count_}; }
  // The objective's slope at t = 1 in the last move.
  double slope_at_one() const { return slope_at_one_; }

  // Sums over all the variables.
  struct Totals {
    double loss, dual;  // of the problem itself
    double gap;         // the Fenchel-Young gaps between u and b
    double distance;    // of b from the centre: the sum of (b - c)^2 / (sigma s)
    double violation;   // the largest |b - c| / (sigma s), which bounds how far u is from fitting b
    // For certificate.h. They are zero for a free bias, and for a rough problem.
    double scales, free_scales;  // the sum of s over all the variables, and over the free ones
    double score_sum;            // of s f, for the scores f = Aw
    double scores, targets;      // of s f^2, and of s p^2
    double image_rounding;       // of the squares of what the rounding of each b could add to A'b

    Totals operator+(const Totals& other) const {
      return {loss + other.loss,
              dual + other.dual,
              gap + other.gap,
              distance + other.distance,
              std::max(violation, other.violation),
              scales + other.scales,
              free_scales + other.free_scales,
              score_sum + other.score_sum,
              scores + other.scores,
              targets + other.targets,
              image_rounding + other.image_rounding};
    }
  };
  Totals totals() const;

  // Lists the state of all the variables between two moves, for a checkpoint: see remote/archive.h.
  template <class Archive>
  void archive(Archive& items) {
    std::vector<Index> free_variables(free_.data(), free_.data() + free_count_);
    items(ramp_.sigma, z_, b_, centre_, image_, free_variables);
    std::copy(free_variables.begin(), free_variables.end(), free_.data());
    free_count_ = length(free_variables);
  }

 private:
  double rate(Index k) const { return ramp_.sigma * std::max(ramp_.upper[k], -ramp_.lower[k]); }
  double per_rate(Index k, double x) const { return x / std::max(rate(k), std::numeric_limits<double>::min()); }
  // The shift is this multiple of c / rate.
  double centre_share() const { return A_.problem.squared ? 1 - ramp_.sigma / 2 : 1; }

  const DesignMatrix& A_;
  Ramp ramp_;
  std::vector<Index> variables_;
  std::vector<double> lower_, upper_;  // of a working set
  std::vector<double> z_, b_, centre_, image_;
  Buffer<double> along_;
  Buffer<Index> changed_, free_;
  Index free_count_ = 0;
  double slope_at_one_ = 0;
};

}  // namespace widemargin
