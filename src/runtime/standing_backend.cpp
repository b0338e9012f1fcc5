#include "src/runtime/standing_backend.hpp"

#include <algorithm>

#include "src/backend/cpu/cpu_passes.hpp"
#include "src/base/arena.hpp"
#include "src/runtime/call.hpp"
#include "src/runtime/whole_plan.hpp"

namespace tilemeans::detail {
namespace {

/// Batches of any length and type: a row needs room as float64, staged, and with its weight.
Job serving_job(std::int64_t k, std::int64_t features) {
  return {.task = Task::label,
          .rows = std::int64_t{1} << 20,
          .features = features,
          .stored_type = DataType::float64,
          .plain_view = false,
          .scratch_bytes_per_row = 16 * features + 16,
          .k = k,
          .one_pass = true,
          .serves = true};
}

CpuPlan serving_cpu_plan(const Job& job) {
  return plan_cpu(job, too_many_bytes, false, {.method = "int16", .row_tile = 64});
}

}  // namespace

std::int64_t StandingBackend::least_bytes(std::int64_t k, std::int64_t features) {
  return serving_cpu_plan(serving_job(k, features)).summary.peak_host_bytes;
}

StandingBackend::StandingBackend(Centroids centroids, Scaling scaling, const Execution& execution,
                                 HostMemory& memory, std::function<void(const RowBlock&)> check)
    : centroids_(centroids),
      may_use_cpu_(single_device(execution).kind != Device::Kind::cuda),
      no_rows_(MatrixView<double>{nullptr, 0, centroids.features}),
      context_{.all_rows = no_rows_,
               .facts = no_facts_,
               .host_memory = memory,
               .pool = this_thread_,
               .spill_directory = {},
               .poll = [](std::int64_t) {},
               .warn = [this](const std::string& message) { report_.warnings.push_back(message); },
               .check = std::move(check),
               .write_to_device = write_to_device} {
  no_rows_.set_scaling(scaling);
  const Job job = serving_job(centroids.count, centroids.features);
  const CpuPlan plan = serving_cpu_plan(job);
  report_.plan = cpu_plan_ = plan.summary;
  on_cpu_ = lay_out_on_cpu(context_, no_rows_, job, plan);
  on_cpu_->label(centroids_, {});  // A pass over no rows prepares the centroids.
  if (execution.device.kind != Device::Kind::cpu && (!may_use_cpu_ || gpu_is_present())) {
    try {
      with_retries([&] { start_gpu(execution); });
    } catch (const Error& error) {
      if (!may_use_cpu_) throw;
      leave_gpu(error);
    }
  }
  report_.peak_host_bytes = memory.counter().peak();
  report_.peak_device_bytes = device_bytes_.peak();
}

void StandingBackend::start_gpu(const Execution& execution) {
  on_gpu_.reset();
  gpu_.reset();
  gpu_ =
      open_gpu(single_device(execution).ordinal, nullptr, execution.device_resource, device_bytes_);
  const Job job = serving_job(centroids_.count, centroids_.features);
  const CallNeeds needs{.held = context_.host_memory.counter().held()};
  const Budgets budgets{host_budget(execution), execution.device_memory > 0
                                                    ? execution.device_memory
                                                    : gpu_->usable_bytes()};
  const Tuning small_batches = tuning_for(
      execution, {.row_tile = std::clamp<std::int64_t>((1 << 19) / centroids_.features, 64, 4096)});
  while (!on_gpu_) {  // Until a kernel path passes its probe.
    const GpuSpec spec = gpu_->spec();
    const WholePlan plan = plan_on_host_arrays(job, needs, &spec, budgets, small_batches);
    if (!plan.fits(budgets)) throw shortage(plan, budgets);
    on_gpu_ = gpu_->lay_out(context_, no_rows_, job, plan.gpu.value());
    report_.plan = plan.summary;
  }
  if (const auto warning = unheeded_method(execution, report_.plan)) context_.warn(*warning);
  on_gpu_->label(centroids_, {});
}

void StandingBackend::leave_gpu(const Error& error) {
  on_gpu_.reset();
  gpu_.reset();
  report_.warnings.push_back(std::string("running on the CPU, because the GPU cannot be used: ") +
                             error.what());
  report_.fallbacks.push_back({error.kind(), error.what(), report_.plan, cpu_plan_});
  report_.plan = cpu_plan_;
}

void StandingBackend::label(const Input& batch, const LabelOutputs& outputs) {
  Rows rows = open_rows(batch);
  rows.set_scaling(no_rows_.scaling());
  if (rows.count() == 0) return;
  try {
    if (on_gpu_) {
      on_gpu_->swap_rows(rows);
      return on_gpu_->label(centroids_, outputs);
    }
  } catch (const DeviceError& error) {
    if (!may_use_cpu_ || rows.on_device() || outputs.device_labels.data != nullptr) throw;
    leave_gpu(error);
  }
  on_cpu_->swap_rows(rows);
  on_cpu_->label(centroids_, outputs);
}

}  // namespace tilemeans::detail
