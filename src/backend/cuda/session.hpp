#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "src/backend/cuda/cublas.hpp"
#include "src/backend/cuda/plan/gpu_plan.hpp"
#include "src/backend/cuda/resources.hpp"

namespace tilemeans::detail {

/// A term of a canonical distance, in multiply-adds on tensor cores.
inline constexpr double canonical_term_cost = 32;

/// A call's streams on the current GPU, the memory that its passes are laid out in, and every wait
/// of the host for them.
class Session : Immovable {
 public:
  /// `poll` is called while the host waits, and may throw.
  Session(const GpuSpec& gpu, std::function<void(std::int64_t)> poll);

  /// Later waits call this instead.
  void poll_through(const std::function<void(std::int64_t)>& poll) { poll_ = poll; }
  ~Session() { wind_down(); }

  /// For all that is queued on `stream`.
  void wait();
  void wait_for(const Event& event) const;

  /// Keeps the host from queueing more than a moment's work ahead, so that it can stop promptly.
  /// `terms` is what was just queued, in multiply-adds on tensor cores.
  void pace(double terms);

  /// Returns when nothing queued can touch memory any more.
  void drain() const noexcept;
  /// The same, but work that takes too long is abandoned, and then it returns false. The session is
  /// of no use after that.
  bool wind_down() noexcept;

  /// The work queued so far is complete once `last_reached()` is at least this.
  std::int64_t next_mark() const { return marks_made_ + 1; }
  std::int64_t last_reached() const { return last_reached_; }
  /// By the GPU's clock, from the session's start to that mark.
  double seconds() const { return seconds_; }

  GpuSpec spec;
  OwnedStream stream;
  OwnedStream uploads;
  std::optional<Cublas> cublas;
  std::optional<DeviceBuffer> workspace;
  std::optional<TransferBuffer> transfer;

 private:
  std::int64_t make_mark();
  void reach(std::int64_t mark);

  std::function<void(std::int64_t)> poll_;
  Event start_{cudaEventDefault};
  Event marks_[2]{Event{cudaEventDefault}, Event{cudaEventDefault}};
  std::int64_t marks_made_ = 0;
  std::int64_t last_reached_ = 0;
  double seconds_ = 0;
  double terms_since_mark_ = 0;
  bool abandoned_ = false;
};

}  // namespace tilemeans::detail
