#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "src/backend/cuda/gpu.hpp"
#include "src/runtime/call.hpp"
#include "src/runtime/whole_plan.hpp"

namespace tilemeans::detail {

/// The GPUs of `Execution::devices`, which share a call's rows by the memory that each may use.
/// One that fails is left out from then on. Only the last one's failure is thrown.
class SeveralGpus {
 public:
  explicit SeveralGpus(Call& call);

  /// On as many GPUs as have room, and as the host has room for. If that is none, it gives the
  /// smallest plan on one. `wished.device` is for each.
  WholePlan plan(const Job& job, const CallNeeds& needs, const Budgets& wished);

  /// Null if a kernel path failed its probe, as from `GpuBackend::lay_out`.
  std::unique_ptr<Passes> lay_out(const BackendContext& context, const Rows& rows, const Job& job,
                                  const WholePlan& plan);
  void release() noexcept;

  /// Leaves out a GPU because of `error`. False if it is the last.
  bool give_up(Device device, const Error& error);

 private:
  struct Member {
    Device device;
    std::unique_ptr<GpuBackend> gpu{};
    bool has_failed = false;
  };
  struct Room {
    std::size_t member;
    std::int64_t bytes;
  };

  std::vector<Room> measure_rooms(const Budgets& wished);
  std::optional<WholePlan> share_out(std::vector<Room> rooms, const Job& job,
                                     const CallNeeds& needs, const Budgets& wished) const;

  Call& call_;
  std::vector<Member> members_;
};

}  // namespace tilemeans::detail
