#include "remote/newton_shards.h"

#include <deque>

#include "linear/normal_matrix.h"

namespace widemargin::remote {
namespace {

// The problem on one shard's variables. Its totals are zero: the driver subtracts the real ones.
class ShardProblem : public LinearProblem {
 public:
  ShardProblem(const ShardedProblem& whole, Index shard, const Loss& loss) {
    const std::vector<Index> variables = whole.variables_of(shard);
    own = length(variables);
    split = std::lower_bound(variables.begin(), variables.end(), whole.split) - variables.begin();
    for (const Index v : variables) add(whole.row_in_shard[v], whole.p[v], whole.lower[v], whole.upper[v]);
    // A variable that cannot move keeps a shard from being empty, or from lacking the second group's column.
    add(0, 0, 0, 0);
    if (whole.split == length(whole.rows)) ++split;
    rows = rows_;
    p = p_.data();
    lower = lower_.data();
    upper = upper_.data();
    epsilon = whole.epsilon;
    squared = loss.squared;
    free_bias = loss.free_bias;
    constant = loss.constant;
  }

  Index own;  // the number of variables, without the one that cannot move

 private:
  void add(Index row, double p_v, double lower_v, double upper_v) {
    rows_.push_back(row);
    p_.push_back(p_v);
    lower_.push_back(lower_v);
    upper_.push_back(upper_v);
  }

  std::vector<Index> rows_;
  std::vector<double> p_, lower_, upper_;
};

struct NewtonShard {
  NewtonShard(Host& host, Index s, const ShardedProblem& whole, const Loss& loss)
      : problem(whole, host.first_shard + s, loss), X(host.shards[s], false, host.pool), A(problem, X, host.pool) {}

  std::vector<double> perform(Task task, double number, const std::vector<double>& vector) {
    switch (task) {
      case Task::reset:
        residuals.reset(vector, number, residuals.centre());
        return residuals.image();
      case Task::recentre:
        residuals.recentre(number);
        return residuals.image();
      case Task::advance:
        residuals.advance(number);
        return residuals.image();
      case Task::aim:
        residuals.aim(vector);
        return residuals.slope_at(1);
      case Task::slope_at:
        return residuals.slope_at(number);
      case Task::matrix:
        return upper_triangle(number);
      case Task::diagonal:
        return diagonal();
      case Task::multiply:
        return A.normal_times(residuals.free(), vector.data());
      case Task::keep_b:
        kept_b.assign(residuals.b().begin(), residuals.b().begin() + problem.own);
        return {};
      default:
        return kept_b;
    }
  }

  std::vector<double> upper_triangle(double sigma) {
    normal.update(residuals.free(), 1 / sigma);
    std::vector<double> items, row(A.columns());
    for (Index i = 0; i < A.columns(); ++i) {
      normal.read_row(i, 1, row.data());
      items.insert(items.end(), row.begin() + i, row.end());
    }
    return items;
  }

  std::vector<double> diagonal() const {
    std::vector<double> sums(A.columns());
    for (const Index v : residuals.free()) {
      A.for_each_entry(v, [&](Index j, double x) { sums[j] += problem.scale(v) * x * x; });
    }
    return sums;
  }

  ResidualSums sums() const {
    const Indices free = residuals.free();
    const Index in_first = std::lower_bound(free.begin(), free.end(), problem.split) - free.begin();
    return {residuals.totals(), {in_first, free.size() - in_first}};
  }

  template <class Archive>
  void archive(Archive& items) {
    items(residuals, normal, kept_b);
  }

  const ShardProblem problem;
  const LinearRows X;
  const DesignMatrix A;
  Residuals residuals{A};
  NormalMatrix normal{A};
  std::vector<double> kept_b;
};

class NewtonShards final : public Service {
 public:
  NewtonShards(Host& host, Reader& opening) : first_(host.first_shard) {
    const auto whole = read<ShardedProblem>(opening);
    const auto loss = read<Loss>(opening);
    for (Index s = 0; s < length(host.shards); ++s) shards_.emplace_back(host, s, whole, loss);
  }

  Messages opening_reply() override {
    Messages reply;
    for (const NewtonShard& shard : shards_) {
      reply.push_back(message_of(gather(shard.X.squared_norms(), shard.problem.rows.slice(0, shard.problem.own)),
                                 shard.X.row_cycles(), NormalMatrix::cycles_per_variable(shard.X)));
    }
    return reply;
  }

  Messages serve(Reader& request) override {
    const auto task = read<Task>(request);
    const auto number = read<double>(request);
    const auto vector = read<std::vector<double>>(request);
    std::vector<std::vector<double>> parts;
    for (NewtonShard& shard : shards_) parts.push_back(shard.perform(task, number, vector));
    if (task != Task::kept_b) add_up(parts, first_);
    const bool has_moved = task == Task::reset || task == Task::recentre || task == Task::advance;
    Messages reply;
    for (Index s = 0; s < length(parts); ++s) {
      reply.push_back(message_of(has_moved ? shards_[s].sums() : ResidualSums{}, parts[s]));
    }
    return reply;
  }

  // The shards have no state in common.
  Messages save() override {
    Messages states(1);
    for (const NewtonShard& shard : shards_) states.push_back(message_of(shard));
    return states;
  }

  void restore(Reader&, Span<std::string> states) override {
    for (Index s = 0; s < length(shards_); ++s) {
      Reader reader(states[s]);
      reader(shards_[s]);
    }
  }

 private:
  const Index first_;
  std::deque<NewtonShard> shards_;  // which refer to their own members, and so must not move
};

}  // namespace

void add_up(std::vector<std::vector<double>>& parts, Index first) {
  for (Index half = 1; half < length(parts); half *= 2) {
    for (Index s = round_up(first, 2 * half) - first; s + 2 * half <= length(parts); s += 2 * half) {
      if (!parts[s + half].empty()) add_scaled(1, parts[s + half], parts[s]);
      parts[s + half] = {};
    }
  }
}

std::unique_ptr<Service> newton_service(Host& host, Reader& opening) {
  return std::make_unique<NewtonShards>(host, opening);
}

}  // namespace widemargin::remote
