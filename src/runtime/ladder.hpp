#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "src/backend/backend.hpp"
#include "src/backend/cuda/gpu.hpp"
#include "src/runtime/call.hpp"
#include "src/runtime/whole_plan.hpp"

namespace tilemeans::detail {

/// How often an allocation that cannot be made smaller is tried again.
inline constexpr int retries_at_minimum = 2;

template <class Attempt>
auto with_retries(Attempt attempt) {
  for (int failures = 0;; ++failures) {
    try {
      return attempt();
    } catch (const OutOfMemory&) {
      if (failures == retries_at_minimum) throw;
    }
  }
}

/// Each row's distance to the nearest seed. It only saves time, so the ladder may drop it.
struct SeedDistances {
  std::optional<RowStore> store;
  std::int64_t seeds_counted = 0;
};

/// Runs steps on a back end, and on a humbler one when memory or the device fails.
class Ladder {
 public:
  /// Chooses the device and the first plan; throws if there is none.
  Ladder(Call& call, const RowFacts& facts, const Job& job, const CallNeeds& needs);

  /// Later steps run on other rows, which the same facts cover. The device stays, as do the lessons
  /// of failures. The job needs no more memory, at the least, than the first one.
  void switch_to(const Rows& rows, const Job& job, const CallNeeds& needs);
  const Rows& rows() const { return *rows_; }
  const Job& job() const { return job_; }

  /// Runs `work` until it gets through. It must be safe to start again from its beginning.
  void step(const std::function<void(Backend&)>& work);

  /// For long work on the host within a step; the same as `BackendContext::poll`.
  void poll(std::int64_t rows_done);

  /// Only within a step. New distances are +infinity.
  SeedDistances& seed_distances();
  void drop_seed_distances() { seed_distances_ = {}; }

  void forget_centroids();

  /// Frees the back end's memory; the next step starts another.
  void release() { backend_.reset(); }

  const Plan& plan() const { return plan_.summary; }

 private:
  /// Ends a step because the monitor asked for a pause or a lower budget.
  struct Steered {};

  void open_device();
  std::unique_ptr<Backend> start_backend();
  Budgets budgets();
  WholePlan choose_plan();
  void adopt(const WholePlan& plan);
  void replan(ErrorKind cause, const std::string& message);
  void survive(const OutOfMemory& error);
  void leave_gpu(const Error& error);
  bool over_monitors_budget() const;
  void obey_monitor();
  void try_climbing();
  bool may_leave_gpu() const;

  Call& call_;
  const RowFacts& facts_;
  const Rows* rows_;
  Job job_;
  CallNeeds needs_;
  std::unique_ptr<Gpu> gpu_;
  WholePlan plan_;
  SeedDistances seed_distances_;
  std::unique_ptr<Backend> backend_;

  // What failures have taught. Climbing forgets the ceilings.
  Budgets ceilings_;
  int failures_at_minimum_ = 0;
  int interruptions_ = 0;  ///< Of the current step.
  bool gpu_is_full_ = false;
  std::int64_t steps_ = 0;
  std::int64_t patience_ = 2;
  std::int64_t next_climb_ = 2;
  bool plan_is_stale_ = false;
  Budgets monitors_budgets_;  ///< As last obeyed.
};

}  // namespace tilemeans::detail
