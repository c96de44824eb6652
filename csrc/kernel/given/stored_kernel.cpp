// A formula's Gram matrix, computed once and then read by many problems.
#include "kernel/given/matrix_evaluator.h"
#include "kernel/kernel.h"

namespace widemargin {
namespace {

// All the values in one precision, with the error factors of rounding.h.
template <class Stored>
struct GramMatrix {
  GramMatrix(Evaluator<Stored>& source, Index rows)
      : stride(round_up(rows, kPad) | kPad), values(rows * stride), errors(rows), form(source.error_form()) {
    std::vector<Stored*> lines(rows);
    for (Index i = 0; i < rows; ++i) lines[i] = values.data() + i * stride;
    source.square(first_indices(rows), lines.data(), errors.data());
  }

  Matrix matrix() const {
    return {length(errors), length(errors), values.data(), std::is_same_v<Stored, float>, false, stride, 1};
  }

  const Index stride;  // an odd number of cache lines, so that the rows do not compete for the cache's sets
  const Buffer<Stored> values;
  std::vector<double> errors;
  const ErrorForm form;
};

// Gives values as Real, which is no finer than Stored. The bounds that hold for a value that is computed in Real, and
// summed in it, also hold for one that was rounded to it or is summed in float64.
template <class Real, class Stored>
class StoredEvaluator final : public Evaluator<Real> {
 public:
  // With `has_weights`, products are left to `source`, since those of a linear kernel cost less than reading.
  StoredEvaluator(const GramMatrix<Stored>& gram, const std::vector<double>& errors,
                  std::unique_ptr<Evaluator<Real>> source, bool has_weights, ThreadPool& pool)
      : gram_(gram),
        errors_(errors),
        source_(std::move(source)),
        has_weights_(has_weights),
        reader_(gram.matrix(), pool) {}

  void pack(Indices rows, Columns<Real>& columns) override {
    columns.rows.assign(rows.begin(), rows.end());
    columns.errors = gather(errors_.data(), rows);
  }

  void fill(Indices rows, const Columns<Real>& columns, Real* const* out) override {
    reader_.read_lines(rows, columns.rows, out);
  }

  void square(Indices rows, Real* const* out, double* errors) override {
    reader_.read_triangle(rows, out);
    for (Index r = 0; r < rows.size() && errors; ++r) errors[r] = errors_[rows[r]];
  }

  void add(const Product& product) override {
    if (has_weights_) {
      source_->add(product);
      return;
    }
    const Indices rows = product.rows, columns = product.columns;
    if (rows.empty() || columns.empty()) return;
    std::vector<double> magnitudes(columns.size()), masses(rows.size());
    for (Index c = 0; c < columns.size(); ++c) magnitudes[c] = std::abs(product.weights[c]) * gram_.errors[columns[c]];
    const double total_magnitude = std::accumulate(magnitudes.begin(), magnitudes.end(), 0.0);
    reader_.add_with_lines_as_columns({rows, columns, product.weights, product.sums, masses.data()}, magnitudes.data());
    for (Index r = 0; r < rows.size(); ++r) {
      product.errors[r] += sum_error<Stored>(gram_.errors[rows[r]], masses[r], total_magnitude, gram_.form);
    }
  }

  ErrorForm error_form() const override { return source_->error_form(); }

 private:
  const GramMatrix<Stored>& gram_;
  const std::vector<double>& errors_;  // the rows' factors for Real
  const std::unique_ptr<Evaluator<Real>> source_;
  const bool has_weights_;
  const MatrixEvaluator reader_;
};

// The rows' float32 error factors. They are packed a few at a time, which takes little memory.
std::vector<double> f32_errors_of(Evaluator<float>& evaluator, Index rows) {
  constexpr Index kAtOnce = 256;
  const std::vector<Index> all = first_indices(rows);
  std::vector<double> errors;
  Columns<float> columns;
  for (Index first = 0; first < rows; first += kAtOnce) {
    evaluator.pack(Indices(all).slice(first, kAtOnce), columns);
    errors.insert(errors.end(), columns.errors.begin(), columns.errors.end());
  }
  return errors;
}

template <class Stored>
class StoredKernel final : public Kernel {
 public:
  StoredKernel(const Kernel& source, Evaluator<Stored>& evaluator, Index rows, ThreadPool& pool)
      : source_(source), gram_(evaluator, rows) {
    if (has_f32_values()) f32_errors_ = kIsF64 ? f32_errors_of(*source.f32_evaluator(pool), rows) : gram_.errors;
  }

  bool has_f32_values() const override { return source_.has_f32_values(); }
  std::unique_ptr<Evaluator<float>> f32_evaluator(ThreadPool& pool) const override {
    return has_f32_values() ? reader(f32_errors_, source_.f32_evaluator(pool), pool) : nullptr;
  }
  std::unique_ptr<Evaluator<double>> f64_evaluator(ThreadPool& pool) const override {
    if constexpr (kIsF64) return reader(gram_.errors, source_.f64_evaluator(pool), pool);
    return source_.f64_evaluator(pool);
  }

  double cycles() const override { return linear_rows() ? 0 : 2; }
  double cycles_saved_by_f32() const override { return kIsF64 ? 0 : source_.cycles_saved_by_f32(); }
  bool is_radial() const override { return source_.is_radial(); }
  const LinearRows* linear_rows() const override { return source_.linear_rows(); }
  bool is_stored() const override { return true; }
  bool has_stored_f64() const override { return kIsF64; }
  double stored_bytes() const override { return sizeof(Stored) * gram_.values.capacity(); }

 private:
  static constexpr bool kIsF64 = std::is_same_v<Stored, double>;

  template <class Real>
  std::unique_ptr<Evaluator<Real>> reader(const std::vector<double>& errors, std::unique_ptr<Evaluator<Real>> source,
                                          ThreadPool& pool) const {
    return std::make_unique<StoredEvaluator<Real, Stored>>(gram_, errors, std::move(source), linear_rows(), pool);
  }

  const Kernel& source_;
  const GramMatrix<Stored> gram_;
  std::vector<double> f32_errors_;
};

}  // namespace

std::unique_ptr<Kernel> stored_kernel(const Kernel& source, Index rows, double values_to_come, double bytes,
                                      const Tuning& tuning, ThreadPool& pool) {
  if (source.may_be_asymmetric() || source.is_stored() || source.tree()) return nullptr;
  const double items = 1.0 * rows * (rows + 2 * kPad);
  const bool is_f64 = sizeof(double) * items <= bytes;
  if (!is_f64 && !(source.has_f32_values() && sizeof(float) * items <= bytes)) return nullptr;
  // One triangle is computed, and a value takes twice as long in float64.
  const double cost = items * (source.block_cycles() * (is_f64 ? 1 : 0.5) + tuning.stored_value_cycles);
  if (!(values_to_come * (source.block_cycles() - tuning.stored_value_cycles) > cost)) return nullptr;
  const PhaseTimer timer(pool.monitor(), "block");
  pool.monitor().note("stored_gram");
  if (is_f64) return std::make_unique<StoredKernel<double>>(source, *source.f64_evaluator(pool), rows, pool);
  return std::make_unique<StoredKernel<float>>(source, *source.f32_evaluator(pool), rows, pool);
}

}  // namespace widemargin
