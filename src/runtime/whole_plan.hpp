#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "src/backend/cpu/plan/cpu_plan.hpp"
#include "src/backend/cuda/gpu.hpp"

namespace tilemeans::detail {

/// Memory that a call needs besides that of its passes.
struct CallNeeds {
  std::int64_t held = 0;      ///< On the host: the result, the state's snapshot and the like.
  std::int64_t scanning = 0;  ///< The least that the first passes run in; they come before.
  std::int64_t scanning_at_most = 0;

  // A fit's arrays: its state, of which the host always has a copy, and its scratch.
  std::int64_t state_bytes = 0;
  std::int64_t scratch_bytes = 0;
  std::int64_t ranked = 0;  ///< The most entries that they sort.
  bool keeps_arrays_on_host = false;

  /// If the call selects several sets of rows: the widest job of each kind.
  std::vector<Job> foreseen{};
  /// What a copy of the call's rows on a GPU would take, if they are on the host, and one of them
  /// in an upload buffer.
  std::int64_t copy_bytes = 0;
  std::int64_t staged_row_bytes = 0;
  /// Set if the spill folder is in memory: the part of `held` that is room for its files.
  std::optional<std::int64_t> spilled_to_memory{};
};

struct Budgets {
  std::int64_t host = 0;
  std::int64_t device = 0;
  bool may_spill = true;  ///< Whether state that only saves time may go to disk.
  std::map<std::size_t, std::int64_t> of_member{};  ///< Lower ones for some of `SeveralGpus`.
};

/// The part of a job that one of `SeveralGpus` takes.
struct SharePlan {
  std::size_t member = 0;
  Job job{};
  GpuPlan gpu{};
  LayoutRoom allowed{};
};

/// A call's layout on the CPU or on a GPU.
struct WholePlan {
  Plan summary{};
  CpuPlan cpu{};
  std::optional<GpuPlan> gpu{};
  std::vector<SharePlan> shares{};  ///< With `SeveralGpus`. Then `gpu` is the first one's.
  bool buffers_labels = false;      ///< As in `SplitPasses`.

  bool fits(const Budgets& budgets) const {
    return std::max(summary.peak_host_bytes, summary.minimum_host_bytes) <= budgets.host &&
           std::max(summary.peak_device_bytes, summary.minimum_device_bytes) <= budgets.device;
  }
  Residents residents() const { return gpu ? gpu->residents : Residents{}; }
  /// The most that the budgets let a GPU keep. Half of what is spare on the host is left for the
  /// lists that a fit sets aside later.
  LayoutRoom allowed_room(const Budgets& budgets) const {
    return {gpu.value().workspace_bytes + budgets.device - summary.peak_device_bytes,
            gpu.value().transfer_bytes + (budgets.host - summary.peak_host_bytes) / 2};
  }
};

/// Plans for `gpu`, or for the CPU if it is null, with a fit's arrays on the host. Where a budget
/// is too small, it gives the smallest plan. All three planners are pure.
WholePlan plan_on_host_arrays(const Job& job, const CallNeeds& needs, const GpuSpec* gpu,
                              const Budgets& budgets, const Tuning& tuning);

/// The plan within the budgets beside these residents, if there is one.
std::optional<WholePlan> plan_beside(const Residents& residents, const Job& job,
                                     const CallNeeds& needs, const GpuSpec& gpu,
                                     const Budgets& budgets, const Tuning& tuning);

/// Keeps on the GPU what leaves room for this job and for those foreseen.
WholePlan plan_whole(const Job& job, const CallNeeds& needs, const GpuSpec* gpu,
                     const Budgets& budgets, const Tuning& tuning);

/// Raises a plan's figures to those of the first passes.
void allow_for_scanning(Plan& summary, const CallNeeds& needs, const Budgets& budgets);

/// The warning for a plan on a GPU that does without the method that the caller named.
std::optional<std::string> unheeded_method(const Execution& execution, const Plan& plan);

/// The error for a plan that does not fit.
OutOfMemory shortage(const WholePlan& plan, const Budgets& budgets);
OutOfMemory host_shortage(std::int64_t needed, std::int64_t budget);

}  // namespace tilemeans::detail
