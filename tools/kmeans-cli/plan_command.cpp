// plan and devices: what the machine can do.

#include <algorithm>

#include <tilemeans/devices.hpp>
#include <tilemeans/plan.hpp>

#include "commands.hpp"
#include "summary.hpp"

namespace tilemeans::cli {
namespace {

/// A GPU budget on a machine with no such GPU asks about one elsewhere.
bool asks_about_absent_gpu(const Execution& execution) {
  if (execution.device_memory == 0 || execution.device.kind == Device::Kind::cpu ||
      !execution.devices.empty())
    return false;
  return std::ranges::none_of(devices(), [&execution](const DeviceInfo& here) {
    return here.device.kind == Device::Kind::cuda && here.problem.empty() &&
           (execution.device.ordinal < 0 || execution.device == here.device);
  });
}

Plan plan_for_absent_gpu(const Shape& shape, Options options) {
  const bool may_use_cpu = options.execution.device.kind == Device::Kind::automatic;
  try {
    options.execution.device = Device::cuda();
    return plan_fit(shape, options);
  } catch (const OutOfMemory& error) {
    if (!may_use_cpu || error.kind() != ErrorKind::device_out_of_memory) throw;
    options.execution.device = Device::cpu();
    return plan_fit(shape, options);
  }
}

Forecast forecast_files(const Arguments& arguments, Console& console, bool absent_gpu) {
  ProcessGroup alone;
  Workload workload(arguments, console, alone);
  Forecast latest{.k = workload.options().k};
  const auto job = [&](std::int64_t host_budget) {
    const Input input = workload.data().input();
    Options options = workload.options();
    options.labels = false;
    options.execution.host_memory = host_budget;
    options.execution.stop = console.stop();
    latest.shape = {input.rows(), input.features(), input.data_type(),
                    !arguments.reading.weights.empty(), workload.data().in_memory()};
    latest.plan =
        absent_gpu ? plan_for_absent_gpu(latest.shape, options) : plan_fit(input, options);
    return latest.plan.peak_host_bytes;
  };
  workload.run(job);
  Forecast forecast = latest;
  forecast.plan.peak_host_bytes = workload.peak_host_bytes();
  forecast.plan.minimum_host_bytes = workload.find_minimum(job);
  return forecast;
}

/// Places the rows as the reader would: in memory if they are not narrow, and take at most half of
/// the budget.
Forecast forecast_shape(const Arguments& arguments, bool absent_gpu) {
  Shape shape{arguments.rows, arguments.features,
              arguments.reading.data_type.value_or(DataType::float32),
              !arguments.reading.weights.empty(), false};
  Options options = arguments.options;
  options.labels = false;
  const auto plan = [&] {
    return absent_gpu ? plan_for_absent_gpu(shape, options) : plan_fit(shape, options);
  };

  Forecast forecast{.shape = shape, .k = options.k};
  const std::int64_t given = options.execution.host_memory;
  try {
    forecast.plan = plan();
  } catch (const OutOfMemory& error) {
    if (error.kind() != ErrorKind::host_out_of_memory) throw;
    throw host_budget_too_small(given, error.minimum_bytes());
  }

  const std::int64_t budget = given != 0 ? given : available_host_bytes();
  const std::int64_t minimum = forecast.plan.minimum_host_bytes;
  const std::int64_t bytes_per_row =
      shape.features * size_of(shape.data_type) + (shape.weighted ? 8 : 0);
  if (size_of(shape.data_type) < 4 || shape.rows > budget / 2 / bytes_per_row) return forecast;
  if (const std::int64_t row_bytes = shape.rows * bytes_per_row; budget - row_bytes >= minimum) {
    shape.in_memory = forecast.shape.in_memory = true;
    options.execution.host_memory = budget - row_bytes;
    forecast.plan = plan();
    forecast.plan.peak_host_bytes += row_bytes;
    forecast.plan.minimum_host_bytes = minimum;
  }
  return forecast;
}

}  // namespace

void run_plan(const Arguments& arguments, Console& console) {
  const bool absent_gpu = asks_about_absent_gpu(arguments.options.execution);
  Forecast forecast = arguments.inputs.empty() ? forecast_shape(arguments, absent_gpu)
                                               : forecast_files(arguments, console, absent_gpu);
  forecast.gpu_is_assumed = absent_gpu && forecast.plan.device.kind == Device::Kind::cuda;
  print_outcome(arguments, console, forecast);
}

void run_devices(const Arguments& arguments, Console& console) {
  print_outcome(arguments, console, devices());
}

}  // namespace tilemeans::cli
