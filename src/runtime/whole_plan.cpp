#include "src/runtime/whole_plan.hpp"

#include <algorithm>
#include <string>

#include "src/base/arena.hpp"

namespace tilemeans::detail {
namespace {

/// Seeding's distances stay in memory, under any budget, up to this size.
constexpr std::int64_t few_seed_distances_bytes = 64 << 10;

WholePlan plan_one_job(const Job& job, const CallNeeds& needs, const GpuSpec* gpu,
                       const Budgets& budgets, const Tuning& tuning) {
  WholePlan plan;
  const auto plan_back_end = [&](std::int64_t host_budget) {
    host_budget = std::max<std::int64_t>(host_budget, 0);
    if (gpu != nullptr) {
      plan.gpu = plan_gpu(job, *gpu, budgets.device, host_budget, tuning);
      plan.summary = plan.gpu->summary;
    } else {
      plan.cpu = plan_cpu(job, host_budget, budgets.may_spill, tuning);
      plan.summary = plan.cpu.summary;
    }
  };

  // Seeding keeps a distance per row. A few always stay in memory; many stay there unless they
  // would take the back end's room.
  const std::int64_t distances = job.candidates > 0 ? 8 * job.rows : 0;
  const bool few = distances <= few_seed_distances_bytes;
  const std::int64_t held = needs.held + needs.scratch_bytes;
  const std::int64_t room = budgets.host - held;
  plan_back_end(room - distances);
  const bool crowded = plan.summary.peak_host_bytes > room - distances ||
                       (plan.summary.rung != Rung::resident && distances > room / 2);
  const bool on_disk = crowded && !few;
  if (on_disk) {
    plan_back_end(room);
    plan.summary.rung = Rung::spilled;
    (plan.gpu ? plan.gpu->seed_distances_on_disk : plan.cpu.seed_distances_on_disk) = true;
  }
  plan.summary.peak_host_bytes += held + (on_disk ? 0 : distances);
  plan.summary.minimum_host_bytes += held + (few ? distances : 0);
  allow_for_scanning(plan.summary, needs, budgets);
  return plan;
}

void raise_minimums(Plan& summary, const Job& job, const CallNeeds& needs, const GpuSpec* gpu,
                    const Tuning& tuning) {
  const Plan least = plan_one_job(job, needs, gpu, {}, tuning).summary;
  summary.minimum_host_bytes = std::max(summary.minimum_host_bytes, least.minimum_host_bytes);
  summary.minimum_device_bytes = std::max(summary.minimum_device_bytes, least.minimum_device_bytes);
}

/// A job with fewer rows than one that is foreseen may keep its seeding distances, and may fill its
/// staging buffers better.
void allow_for_foreseen(Plan& summary, CallNeeds needs, const GpuSpec* gpu, const Tuning& tuning) {
  needs.held += few_seed_distances_bytes + 3 * smallest_staging_bytes;
  for (const Job& job : needs.foreseen) raise_minimums(summary, job, needs, gpu, tuning);
}

/// Residents are not worth making a job stream its rows, or cramping it for a copy of them.
bool leave_room(const Residents& residents, const Job& job, const CallNeeds& needs,
                const GpuSpec& gpu, const Budgets& budgets, const Tuning& tuning) {
  const std::optional<WholePlan> plan = plan_beside(residents, job, needs, gpu, budgets, tuning);
  if (!plan) return false;
  if (plan->summary.rung < Rung::streamed) return true;
  return residents.row_bytes == 0 &&
         plan_one_job(job, needs, &gpu, budgets, tuning).summary.rung >= Rung::streamed;
}

}  // namespace

void allow_for_scanning(Plan& summary, const CallNeeds& needs, const Budgets& budgets) {
  summary.peak_host_bytes = std::max(
      {summary.peak_host_bytes, needs.scanning, std::min(needs.scanning_at_most, budgets.host)});
  summary.minimum_host_bytes = std::max(summary.minimum_host_bytes, needs.scanning);
}

WholePlan plan_on_host_arrays(const Job& job, const CallNeeds& needs, const GpuSpec* gpu,
                              const Budgets& budgets, const Tuning& tuning) {
  WholePlan plan = plan_one_job(job, needs, gpu, budgets, tuning);
  allow_for_foreseen(plan.summary, needs, gpu, tuning);
  return plan;
}

std::optional<WholePlan> plan_beside(const Residents& residents, const Job& job,
                                     const CallNeeds& needs, const GpuSpec& gpu,
                                     const Budgets& budgets, const Tuning& tuning) {
  WholePlan plan{.gpu = plan_gpu_beside(residents, job, gpu, budgets.device,
                                        budgets.host - needs.held, tuning)};
  if (!plan.gpu) return std::nullopt;
  plan.summary = plan.gpu->summary;
  plan.summary.peak_host_bytes += needs.held;
  raise_minimums(plan.summary, job, needs, &gpu, tuning);
  allow_for_foreseen(plan.summary, needs, &gpu, tuning);
  allow_for_scanning(plan.summary, needs, budgets);
  return plan;
}

WholePlan plan_whole(const Job& job, const CallNeeds& needs, const GpuSpec* gpu,
                     const Budgets& budgets, const Tuning& tuning) {
  if (gpu != nullptr && needs.state_bytes > 0 && !tuning.arrays_on_host &&
      !needs.keeps_arrays_on_host) {
    const Residents arrays{needs.state_bytes + needs.scratch_bytes, needs.state_bytes,
                           needs.ranked};
    // A fit that picks no rows needs their copy only if it would stream them otherwise.
    if (needs.foreseen.empty()) {
      const std::optional<WholePlan> plan = plan_beside(arrays, job, needs, *gpu, budgets, tuning);
      if (plan && plan->summary.rung < Rung::streamed) return *plan;
    }
    Residents with_rows = arrays;
    with_rows.row_bytes = needs.copy_bytes;
    if (needs.copy_bytes > 0) {
      const std::int64_t wanted =
          std::clamp<std::int64_t>(std::min(budgets.host / 16, needs.copy_bytes), 1, 8 << 20);
      with_rows.staging_bytes = round_up(wanted, needs.staged_row_bytes);
    }
    for (const Residents& residents : {with_rows, arrays}) {
      const auto suits = [&](const Job& other) {
        return leave_room(residents, other, needs, *gpu, budgets, tuning);
      };
      if (suits(job) && std::ranges::all_of(needs.foreseen, suits))
        return plan_beside(residents, job, needs, *gpu, budgets, tuning).value();
    }
  }
  return plan_on_host_arrays(job, needs, gpu, budgets, tuning);
}

std::optional<std::string> unheeded_method(const Execution& execution, const Plan& plan) {
  const std::string& named = execution.gpu_method;
  if (named.empty() || plan.device.kind != Device::Kind::cuda || plan.method == named)
    return std::nullopt;
  return "the GPU method " + named + " cannot run on this card with this number of features, so " +
         plan.method + " is used";
}

OutOfMemory shortage(const WholePlan& plan, const Budgets& budgets) {
  const bool host = !plan.fits({budgets.host, too_many_bytes});
  const std::int64_t minimum =
      host ? plan.summary.minimum_host_bytes : plan.summary.minimum_device_bytes;
  const std::int64_t budget = host ? budgets.host : budgets.device;
  return {host ? ErrorKind::host_out_of_memory : ErrorKind::device_out_of_memory,
          std::string("not enough ") + (host ? "host" : "device") +
              " memory: this job needs at least " + std::to_string(minimum) +
              " bytes, and may use " + std::to_string(budget),
          minimum,
          {.requested_bytes = minimum, .free_bytes = budget}};
}

OutOfMemory host_shortage(std::int64_t needed, std::int64_t budget) {
  return shortage({.summary = {.peak_host_bytes = needed, .minimum_host_bytes = needed}}, {budget});
}

}  // namespace tilemeans::detail
