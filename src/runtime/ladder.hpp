#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "src/backend/passes.hpp"
#include "src/backend/seat.hpp"
#include "src/runtime/call.hpp"
#include "src/runtime/placement.hpp"
#include "src/runtime/snapshot.hpp"

namespace tilemeans::detail {

/// A call's back end, as algorithms see it. When memory or the device fails, the work goes on a
/// rung lower, in one of two ways:
///
/// - Arrays on the host outlive any failure, so only the pass is taken again.
/// - Arrays on a GPU go with it, so the fit is *replayed* from its snapshot.
class Ladder {
 public:
  /// Chooses the device and the first plan; throws if there is none. The call's rows are selected.
  /// In a `seat` a fit has no rungs: it ends with its first failure.
  Ladder(Call& call, const RowFacts& facts, const Job& job, const CallNeeds& needs,
         Seat* seat = nullptr);
  Ladder(const Ladder&) = delete;
  Ladder& operator=(const Ladder&) = delete;
  ~Ladder() { release(); }

  /// Later passes are over other rows, which the same facts cover. `set_aside` is host memory that
  /// the call holds beyond its needs.
  void select(const Rows& rows, const Job& job, std::int64_t set_aside);
  /// Lets go of the selected rows, and of the memory that only their passes need.
  void deselect() { passes_.reset(); }
  const Rows& rows() const { return *rows_; }
  const Job& job() const { return placement_.job(); }
  const Plan& plan() const { return placement_.plan().summary; }
  /// Whether passes get at any of the call's rows as cheaply as at the next one.
  bool picks_cheaply() const;

  /// Runs passes. `work` must be safe to start again from its beginning, and makes no collective
  /// call.
  void step(const std::function<void(Passes&)>& work);
  /// For long work on the host; the same as `BackendContext::poll`.
  void poll(std::int64_t rows_done);

  /// Hints, as in `Passes`.
  void forget_centroids();
  void forget_seeds();

  // The rest is for fits.

  /// As in `Passes`, for all later ones.
  void impose_labels(const std::int32_t* labels) { imposed_labels_ = labels; }

  /// Takes the host's copy of the state's arrays, and returns it.
  std::byte* make_snapshot(std::span<std::byte> position);

  /// Runs `work` with handles to the state's arrays and to scratch, until it gets through. Each
  /// time it finds the position and the state as they once were together, and any scratch. If it
  /// throws, so they are in the snapshot, unless `is_torn`.
  void replay(const std::function<void(std::byte* state, std::byte* scratch)>& work);
  /// Only within `replay`.
  Arrays& arrays() {
    return device_arrays_ != nullptr ? static_cast<Arrays&>(*device_arrays_) : host_arrays_;
  }

  /// In between these the state's arrays do not match the position, which changes right after.
  void begin_change() { is_torn_ = true; }
  void end_change() { is_torn_ = false; }
  bool is_torn() const { return is_torn_; }

  /// Brings the snapshot up to date.
  void catch_up();

  /// Later replays use no scratch, so the host's is free for the result.
  void drop_scratch();

  /// Frees all memory but the snapshot.
  void release() noexcept;

 private:
  /// Ends a pass, or a replay, because the monitor or a better plan wants the memory laid out anew.
  struct Interrupted {};

  BackendContext context();
  ArraysGo freedom() const;
  std::int64_t array_bytes() const {
    return placement_.needs().state_bytes + placement_.needs().scratch_bytes;
  }
  void place_arrays();
  void try_step(const std::function<void(Passes&)>& work, bool first_try);
  void lay_out();
  void obey_monitor();
  void climb();
  void save_and_release() noexcept;
  void recover(ArraysGo arrays);

  Call& call_;
  const RowFacts& facts_;
  const Rows* rows_;
  Seat* seat_;
  Placement placement_;
  HostArrays host_arrays_;
  std::optional<HostArray<std::byte>> host_scratch_;  ///< Set while the arrays are on the host.
  bool needs_scratch_ = true;
  DeviceArrays* device_arrays_ = nullptr;
  std::optional<Snapshot> snapshot_;
  std::unique_ptr<Passes> passes_;
  const std::int32_t* imposed_labels_ = nullptr;
  bool rows_are_swapped_ = false;
  bool is_replaying_ = false;
  bool is_torn_ = false;
  std::atomic<int> interruptions_ = 0;  ///< Since work last got anywhere. Each GPU's thread adds.
};

}  // namespace tilemeans::detail
