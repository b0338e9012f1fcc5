#include <tilemeans/plan.hpp>

#include <algorithm>
#include <functional>

#include "src/algorithms/job_setup.hpp"
#include "src/api/scanned_rows.hpp"
#include "src/base/exact_sum.hpp"
#include "src/runtime/ladder.hpp"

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

SumLayout assumed_sums(const Shape& shape, bool scaled) {
  const DataType type = scaled ? compute_type(shape.data_type) : shape.data_type;
  const int value_bits = type == DataType::float64   ? 53 + 32
                         : type == DataType::float32 ? 24 + 32
                                                     : 40;
  const int weight_bits = shape.weighted ? 53 + 32 : 0;
  return {shape.features, limb_format({0, value_bits + weight_bits}, shape.rows),
          limb_format({0, weight_bits}, shape.rows)};
}

using Planner = std::function<Plan(const Job&, const CallNeeds&)>;

/// The plan of a fit's widest job, with the peaks of the others that it foresees.
Plan forecast(const Call& call, const Job& whole, const Options& options,
              const FitSchedule& schedule, const Planner& planner) {
  const FitOutlook outlook(call, whole, options, schedule);
  Plan plan = planner(outlook.widest, outlook.needs);
  if (schedule.picks_rows()) {
    const Plan last = planner(outlook.needs.foreseen.back(), outlook.needs);
    plan.peak_device_bytes = std::max(plan.peak_device_bytes, last.peak_device_bytes);
    plan.peak_host_bytes = std::max(plan.peak_host_bytes, last.peak_host_bytes);
  }
  plan.peak_host_bytes = std::min(
      call.host_budget(), plan.peak_host_bytes + store_bytes(call.rows, schedule, whole.weighted));
  return plan;
}

Plan plan_shape(const Shape& shape, const Options& options) {
  ImaginedRows source(shape);
  const AnyView view{&shape, shape.data_type, shape.rows, shape.features, shape.features, 1};
  const Tuning tuning;
  Call call(shape.in_memory ? InputAccess::from_view(view) : Input(source), options.execution,
            tuning);
  check_options(options, shape.rows, shape.features);
  check_limits_suit(options, shape.weighted, false);
  const double placeholder = 1;
  if (options.standardize) call.rows.set_scaling({{&placeholder, 1}, {&placeholder, 1}});
  if (options.metric == Metric::cosine) call.rows.set_scaling({.to_unit_length = true});

  const RowFacts facts{
      .minimum = {}, .maximum = {}, .sums = assumed_sums(shape, call.rows.scaling().active())};
  const FitSchedule schedule(options, shape.rows, shape.features);
  Job whole = describe_fit(call.rows, schedule, facts.sums, call.pool.threads());
  whole.weighted = shape.weighted;
  const Execution& execution = options.execution;
  return forecast(call, whole, options, schedule, [&](const Job& job, const CallNeeds& needs) {
    if (execution.device.kind != Device::Kind::cuda || execution.device_memory == 0 ||
        !execution.devices.empty())
      return Plan(Ladder(call, facts, job, needs).plan());
    const GpuSpec imagined{.ordinal = std::max(execution.device.ordinal, 0)};
    const Budgets budgets{call.host_budget(), execution.device_memory};
    const WholePlan plan = plan_whole(job, needs, &imagined, budgets, call.tuning);
    if (!plan.fits(budgets)) throw shortage(plan, budgets);
    return plan.summary;
  });
}

}  // namespace
}  // namespace detail

Plan plan_fit(const Input& input, const Options& options) {
  return detail::at_api_boundary([&] {
    const detail::Tuning tuning;
    detail::Call call(input, options.execution, tuning);
    const detail::ScannedRows scanned(call, options);
    return detail::forecast(call, scanned.job, options, scanned.schedule,
                            [&](const detail::Job& job, const detail::CallNeeds& needs) {
                              return Plan(detail::Ladder(call, scanned.facts, job, needs).plan());
                            });
  });
}

Plan plan_fit(const Shape& shape, const Options& options) {
  return detail::at_api_boundary([&] { return detail::plan_shape(shape, options); });
}

}  // namespace tilemeans
