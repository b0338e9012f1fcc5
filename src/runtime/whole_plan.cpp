#include "src/runtime/whole_plan.hpp"

#include <algorithm>
#include <string>

namespace tilemeans::detail {

WholePlan plan_whole(const Job& job, const CallNeeds& needs, const GpuSpec* gpu,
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
  const std::int64_t room = budgets.host - needs.held;
  plan_back_end(room - distances);
  const bool crowded = plan.summary.peak_host_bytes > room - distances ||
                       (plan.summary.rung != Rung::resident && distances > room / 2);
  plan.seed_distances_on_disk = crowded && !few;
  if (plan.seed_distances_on_disk) {
    plan_back_end(room);
    plan.summary.rung = Rung::spilled;
  }

  Plan& summary = plan.summary;
  summary.peak_host_bytes += needs.held + (plan.seed_distances_on_disk ? 0 : distances);
  summary.minimum_host_bytes += needs.held + (few ? distances : 0);
  summary.peak_host_bytes = std::max(
      {summary.peak_host_bytes, needs.scanning, std::min(needs.scanning_at_most, budgets.host)});
  summary.minimum_host_bytes = std::max(summary.minimum_host_bytes, needs.scanning);
  return plan;
}

OutOfMemory shortage(const WholePlan& plan, const Budgets& budgets) {
  const bool host = plan.summary.peak_host_bytes > budgets.host;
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

}  // namespace tilemeans::detail
