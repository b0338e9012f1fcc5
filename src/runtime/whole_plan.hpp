#pragma once

#include <cstdint>
#include <optional>

#include "src/backend/cpu/plan/cpu_plan.hpp"
#include "src/backend/cuda/plan/gpu_plan.hpp"

namespace tilemeans::detail {

/// Seeding's distances stay in memory, under any budget, up to this size.
inline constexpr std::int64_t few_seed_distances_bytes = 64 << 10;

/// Host memory that a call needs besides its back end's.
struct CallNeeds {
  std::int64_t held = 0;      ///< Beside the back end: centroids, sums, labels and the like.
  std::int64_t scanning = 0;  ///< The least that the first passes run in; they come before.
  std::int64_t scanning_at_most = 0;
};

struct Budgets {
  std::int64_t host = 0;
  std::int64_t device = 0;
  bool may_spill = true;  ///< Whether state that only saves time may go to disk.
};

/// A call's layout on the CPU or on a GPU.
struct WholePlan {
  Plan summary{};
  CpuPlan cpu{};
  std::optional<GpuPlan> gpu{};
  bool seed_distances_on_disk = false;

  bool fits(const Budgets& budgets) const {
    return summary.peak_host_bytes <= budgets.host && summary.peak_device_bytes <= budgets.device;
  }
};

/// Plans for `gpu`, or for the CPU if it is null. Where a budget is too small, that peak is the
/// minimum. Pure.
WholePlan plan_whole(const Job& job, const CallNeeds& needs, const GpuSpec* gpu,
                     const Budgets& budgets, const Tuning& tuning);

/// The error for a plan that does not fit.
OutOfMemory shortage(const WholePlan& plan, const Budgets& budgets);

}  // namespace tilemeans::detail
