#include "solver/held_out.h"

namespace widemargin {

HeldOut::HeldOut(const Problem& whole) : whole_(whole) {
  for (Index v = 0; v < whole.size(); ++v) (whole.lower[v] == 0 && whole.upper[v] == 0 ? held_ : kept_).push_back(v);
  split_ = std::lower_bound(kept_.begin(), kept_.end(), whole.split) - kept_.begin();
}

bool HeldOut::applies() const {
  return !held_.empty() && split_ > 0 && (whole_.split == whole_.size() || split_ < length(kept_));
}

template <class Real>
Problem HeldOut::reduce(Gram<Real>& gram) {
  const auto keep = [&](const double* all, std::vector<double>& some) -> const double* {
    return all ? (some = gather(all, kept_)).data() : nullptr;
  };
  Problem problem = whole_;
  problem.rows = rows_ = gather(whole_.rows.begin(), kept_);
  problem.split = split_;
  problem.p = keep(whole_.p, p_);
  problem.lower = keep(whole_.lower, lower_);
  problem.upper = keep(whole_.upper, upper_);
  problem.start = keep(whole_.start, start_);
  problem.start_gradient = keep(whole_.start_gradient, start_gradient_);
  problem.start_error = keep(whole_.start_error, start_error_);
  if (whole_.start_gradient) {
    Change removal;
    for (const Index v : held_) removal.add(v, -whole_.start[v]);
    gram.subtract(kept_, removal, start_gradient_.data(), start_error_.data());
  }
  return problem;
}

template <class Real>
void HeldOut::restore(Solution& solution, Gram<Real>& gram) const {
  Change support;
  for (Index k = 0; k < length(kept_); ++k) support.add(kept_[k], solution.b[k]);
  std::vector<double> r = gather(whole_.p, held_), error(held_.size());
  for (Index h = 0; h < length(held_); ++h) error[h] = kRoundoff<double> * std::abs(r[h]);
  gram.subtract(held_, support, r.data(), error.data());

  const auto merge = [&](std::vector<double>& of_kept, const std::vector<double>& of_held) {
    std::vector<double> all(whole_.size());
    for (Index k = 0; k < length(kept_); ++k) all[kept_[k]] = of_kept[k];
    for (Index h = 0; h < length(of_held); ++h) all[held_[h]] = of_held[h];
    of_kept = std::move(all);
  };
  merge(solution.b, {});
  merge(solution.gradient, r);
  merge(solution.error, error);
}

template Problem HeldOut::reduce(Gram<float>&);
template Problem HeldOut::reduce(Gram<double>&);
template void HeldOut::restore(Solution&, Gram<float>&) const;
template void HeldOut::restore(Solution&, Gram<double>&) const;

}  // namespace widemargin
