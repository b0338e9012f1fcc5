#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>

#include "src/backend/cuda/plan/gpu_workspace.hpp"
#include "src/backend/cuda/session.hpp"
#include "src/backend/passes.hpp"

namespace tilemeans::detail {

/// Says which method takes which rows. In a lap each of the plan's contenders does a slice of real
/// work, timed by the GPU's clock, and the fastest does the rest. There is another lap when the
/// share of the rows that the winner leaves undecided shifts.
class MethodRace {
 public:
  MethodRace(const BackendContext& context, const Job& job, const GpuPlan& plan,
             const GpuWorkspace& device, const GpuTransferBuffers& transfer, Session& session);

  /// `is_typical` says that the pass finds each row's nearest among all of the job's centroids.
  /// Only such passes are timed.
  void begin_pass(bool is_typical);

  GpuMethod leader() const { return leader_; }
  /// Where kernels count the rows that the first screen does not decide; or null.
  Limb* unsettled() const { return is_on_ ? device_.unsettled : nullptr; }

  /// Shares out a chunk's rows. What `prepare` queues is not timed.
  void run(std::int32_t rows, const std::function<void(GpuMethod)>& prepare,
           const std::function<void(GpuMethod, std::int32_t first, std::int32_t count)>& search);

 private:
  struct Heat {
    Heat(GpuMethod contender, bool warms_up) : method(contender), is_warm_up(warms_up) {}

    GpuMethod method;
    bool is_warm_up;
    Event start{cudaEventDefault};
    Event end{cudaEventDefault};
  };

  /// A count of unsettled rows on its way to the host.
  struct Reading {
    std::int64_t mark;
    std::int64_t rows;
  };

  bool is_in_lap() const { return next_heat_ < heats_.size(); }
  void end_lap();
  void watch_share();

  const BackendContext& context_;
  const GpuWorkspace& device_;
  const GpuTransferBuffers& transfer_;
  Session& session_;
  std::int64_t centroids_;
  std::int32_t slice_rows_;
  std::deque<Heat> heats_;

  GpuMethod leader_;
  bool is_on_ = false;
  std::size_t next_heat_ = 0;
  std::int64_t rows_counted_ = 0;
  std::optional<Reading> reading_;
  std::optional<double> share_after_lap_;
};

}  // namespace tilemeans::detail
