// From a row's kernel values to the scores of its pairs of classes, and from those to a class.
// common/pairs.h has the layout.
#pragma once

#include <mutex>
#include <vector>

#include "common/buffer.h"
#include "common/pairs.h"
#include "common/span.h"

namespace widemargin {

class OneVsOne {
 public:
  // The coefficients must outlive this.
  OneVsOne(Indices class_sizes, const double* coefficients);

  Index classes() const { return length(starts_) - 1; }

  // Without the intercept, as are those below.
  double score(const double* values, Index i, Index j) const;
  // scores[r * pairs + p] for `count` rows of values, which are at most kTileRows.
  void all_scores(const double* const* values, int count, double* scores, Buffer<double>& work) const;

  // For each pair, the sum of its vectors' |coefficient| * factor. Null factors count as 1.
  std::vector<double> magnitudes(const double* factors) const;
  // That sum for one pair, with each term times |value|.
  double mass(const double* values, const double* factors, Index i, Index j) const;

 private:
  void pack() const;

  std::vector<Index> starts_;
  const double* const coefficients_;
  const Index line_;               // the padded number of other classes
  mutable Buffer<double> packed_;  // a line for each vector, made when first needed
  mutable std::once_flag is_packed_;
};

constexpr Index kInDoubt = -2;

// The class with the fewest lost pairs, and of several the one with the lowest rank (their own order if null).
// first_wins(i, j), for i < j, is 1 or 0, or negative if it cannot tell, which makes the result kInDoubt.
// A class that wins all its pairs is found in two passes over the classes. Otherwise each rival plays only until it has
// lost too often, against the strongest first, so few of the pairs are ever scored.
template <class FirstWins>
Index winner(Index classes, const Index* rank, std::vector<Index>& opponents, FirstWins first_wins) {
  bool is_doubtful = false;
  const auto beats = [&](Index a, Index b) {
    const int outcome = a < b ? first_wins(a, b) : first_wins(b, a);
    is_doubtful |= outcome < 0;
    return (outcome > 0) == (a < b);
  };
  Index best = 0;
  for (Index c = 1; c < classes; ++c) best = beats(best, c) ? best : c;
  // It has beaten every later class.
  Index fewest = 0;
  opponents.assign(1, best);
  for (Index c = 0; c < best; ++c) {
    if (beats(best, c)) continue;
    opponents.push_back(c);
    ++fewest;
  }
  if (is_doubtful) return kInDoubt;
  if (fewest == 0) return best;

  // The opponents are `best`, then the classes that beat it, and then the rest.
  for (Index c = 0; c < classes; ++c) {
    const bool is_listed = c == best || std::binary_search(opponents.begin() + 1, opponents.begin() + 1 + fewest, c);
    if (!is_listed) opponents.push_back(c);
  }
  const std::vector<Index> rivals(opponents.begin() + 1, opponents.end());
  for (const Index rival : rivals) {
    const bool loses_ties = rank ? rank[rival] > rank[best] : rival > best;
    const Index allowed = loses_ties ? fewest - 1 : fewest;
    Index losses = 0;
    for (Index k = 0; k < classes && losses <= allowed; ++k) {
      if (opponents[k] == rival || beats(rival, opponents[k])) continue;
      std::swap(opponents[k], opponents[losses]);  // winners move to the front
      ++losses;
    }
    if (losses <= allowed) {
      best = rival;
      fewest = losses;
    }
  }
  return is_doubtful ? kInDoubt : best;
}

// out[r] = the `winner` of row r of scores[r * pairs + p], where a positive score is a vote for the pair's first class.
void winners(const double* scores, Index rows, Index classes, Index* out);

// Each class's votes, plus its summed scores squeezed into (-1/3, 1/3), where they only break ties.
// As in scikit-learn, a score of zero counts for the pair's first class here.
void one_vs_rest(const double* scores, Index classes, double* out, Buffer<double>& work);

}  // namespace widemargin
