#include <tilemeans/plan.hpp>

#include "src/algorithms/job_setup.hpp"
#include "src/algorithms/scanned_rows.hpp"
#include "src/core/exact_sum.hpp"

namespace tilemeans {
namespace detail {
namespace {

/// Rows of a given shape that are never read.
class ImaginedRows final : public RowSource {
 public:
  explicit ImaginedRows(const Shape& shape) : shape_(shape) {}

  std::int64_t rows() const override { return shape_.rows; }
  std::int64_t features() const override { return shape_.features; }
  DataType data_type() const override { return shape_.data_type; }
  bool has_weights() const override { return shape_.weighted; }
  void read(std::int64_t /*first_row*/, std::int64_t /*count*/, void* /*values*/) override {}

 private:
  Shape shape_;
};

SumLayout assumed_sums(const Shape& shape, bool standardize) {
  const DataType type = standardize ? compute_type(shape.data_type) : shape.data_type;
  const int value_bits = type == DataType::float64   ? 53 + 32
                         : type == DataType::float32 ? 24 + 32
                                                     : 40;
  const int weight_bits = shape.weighted ? 53 + 32 : 0;
  return {shape.features, limb_format({0, value_bits + weight_bits}, shape.rows),
          limb_format({0, weight_bits}, shape.rows)};
}

Plan plan_shape(const Shape& shape, const Options& options) {
  ImaginedRows source(shape);
  const AnyView view{&shape, shape.data_type, shape.rows, shape.features, shape.features, 1};
  const Tuning tuning;
  Call call(shape.in_memory ? InputAccess::from_view(view) : Input(source), options.execution,
            tuning);
  check_options(options, shape.rows, shape.features);
  const double placeholder = 1;
  if (options.standardize) call.rows.set_scaling({{&placeholder, 1}, {&placeholder, 1}});

  const RowFacts facts{
      .minimum = {}, .maximum = {}, .sums = assumed_sums(shape, options.standardize)};
  Job job = describe_fit(call.rows, options, facts.sums, call.pool.threads());
  job.weighted = shape.weighted;
  const CallNeeds needs = fit_needs(call.rows, job, options);
  const Execution& execution = options.execution;
  if (execution.device.kind != Device::Kind::cuda || execution.device_memory == 0) {
    return Ladder(call, facts, job, needs).plan();
  }
  const GpuSpec imagined{.ordinal = std::max(execution.device.ordinal, 0)};
  const Budgets budgets{call.host_budget(), execution.device_memory};
  const WholePlan plan = plan_whole(job, needs, &imagined, budgets, tuning);
  if (!plan.fits(budgets)) throw shortage(plan, budgets);
  return plan.summary;
}

}  // namespace
}  // namespace detail

Plan plan_fit(const Input& input, const Options& options) {
  return detail::at_api_boundary([&] {
    const detail::Tuning tuning;
    detail::Call call(input, options.execution, tuning);
    const detail::ScannedRows scanned(call, options);
    return Plan(
        detail::Ladder(call, scanned.facts, scanned.job, fit_needs(call.rows, scanned.job, options))
            .plan());
  });
}

Plan plan_fit(const Shape& shape, const Options& options) {
  return detail::at_api_boundary([&] { return detail::plan_shape(shape, options); });
}

}  // namespace tilemeans
