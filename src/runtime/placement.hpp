#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "src/backend/cuda/gpu.hpp"
#include "src/runtime/call.hpp"
#include "src/runtime/several_gpus.hpp"
#include "src/runtime/whole_plan.hpp"

namespace tilemeans::detail {

/// Where a fit's arrays may go in a new plan.
enum class ArraysGo { anywhere, nowhere_else };

/// Decides where a call runs and by which plan, and learns from the failures that it is told of.
class Placement {
 public:
  /// Chooses the device and the first plan; throws if there is none.
  Placement(Call& call, const Job& job, CallNeeds needs);

  const WholePlan& plan() const { return plan_; }
  const Job& job() const { return job_; }
  const CallNeeds& needs() const { return needs_; }
  /// Null once the call has left its GPU for good, and if it has several.
  GpuBackend* gpu() const { return gpu_.get(); }
  /// For a plan that is on GPUs. Null if a kernel path failed its probe.
  std::unique_ptr<Passes> lay_out_on_gpus(const BackendContext& context, const Rows& rows);
  void release_gpus() noexcept;

  /// `set_aside` is host memory that the call holds beyond its needs.
  void change_job(const Job& job, std::int64_t set_aside);
  bool is_stale() const { return is_stale_; }
  /// Plans the present job. False if it has no room beside the arrays on the GPU; they then go to
  /// the host in every later plan.
  bool plan_again(ArraysGo arrays);

  /// Called while an exception is being handled: finds a humbler plan, or rethrows.
  void step_down(ArraysGo arrays);
  void note_success() {
    ++steps_;
    failures_at_minimum_ = 0;
  }

  bool is_over_monitors_budget() const;
  void obey_monitors_budget(ArraysGo arrays);

  /// Pressure passes, so a better plan is tried again, ever more rarely while it keeps failing.
  std::optional<WholePlan> better_plan(ArraysGo arrays);
  void adopt(const WholePlan& plan);

 private:
  void open_device();
  bool may_leave_gpu() const;
  Budgets given_budgets() const;
  /// The room that foreseen jobs want.
  LayoutRoom wanted_room();
  std::optional<WholePlan> choose_plan(ArraysGo arrays);
  void replan(ArraysGo arrays, ErrorKind cause, const std::string& message);
  void survive(const OutOfMemory& error, ArraysGo arrays);
  bool shrink_share(const OutOfMemory& error);
  void lower_ceiling(const OutOfMemory& error);
  void leave_gpu(const Error& error);

  Call& call_;
  Job job_;
  CallNeeds needs_;
  std::int64_t set_aside_ = 0;
  std::unique_ptr<GpuBackend> gpu_;
  std::optional<SeveralGpus> several_;
  WholePlan plan_;
  Budgets wished_;  ///< Those of the last plan that was chosen.
  bool is_stale_ = false;

  // What failures have taught. Climbing forgets the ceilings.
  Budgets ceilings_;
  bool arrays_stay_on_host_;
  int failures_at_minimum_ = 0;
  bool gpu_is_full_ = false;
  std::int64_t steps_ = 0;
  std::int64_t patience_ = 2;
  std::int64_t next_climb_ = 2;
  Budgets monitors_budgets_;  ///< As last obeyed.
};

}  // namespace tilemeans::detail
