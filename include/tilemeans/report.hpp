#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <tilemeans/error.hpp>
#include <tilemeans/execution.hpp>
#include <tilemeans/export.hpp>

namespace tilemeans {

/// The rungs of the memory ladder, roomiest first.
enum class Rung {
  resident,  ///< Everything that speeds the job up is in memory.
  lean,      ///< Optional copies or bounds are dropped.
  tiled,     ///< Row and centroid tiles are smaller too.
  streamed,  ///< Rows are brought in again on every pass.
  paged,     ///< Centroids and sums visit the GPU a page at a time.
  spilled,   ///< Per-row state is kept on disk.
};

TILEMEANS_API std::string_view to_string(Rung rung) noexcept;

/// One GPU's part of a job that several share.
struct GpuShare {
  Device device{};
  std::int64_t rows = 0;
  Rung rung = Rung::resident;

  friend bool operator==(const GpuShare&, const GpuShare&) = default;
};

/// How a job is laid out on a device. No plan changes a result.
struct Plan {
  Device device = Device::cpu();
  Rung rung = Rung::resident;
  std::string method{};  ///< How rows are assigned, for people to read.
  int threads = 1;
  std::int64_t row_tile = 0;
  std::int64_t centroid_tile = 0;
  std::int64_t bound_groups = 0;  ///< Lower bounds kept per row.
  std::int64_t peak_host_bytes = 0;
  std::int64_t peak_device_bytes = 0;
  std::int64_t minimum_host_bytes = 0;
  std::int64_t minimum_device_bytes = 0;
  /// With several `Execution::devices`, those in use. `rung` and `peak_device_bytes` are then the
  /// greatest of theirs, and the method and the tiles are the first one's.
  std::vector<GpuShare> shares{};

  friend bool operator==(const Plan&, const Plan&) = default;
};

/// A change of plan forced on a running job.
struct Fallback {
  ErrorKind cause = ErrorKind::unknown;
  std::string message{};
  Plan before{};
  Plan after{};
};

/// How fast one of a GPU's methods was on a slice of the job's own rows.
struct MethodRate {
  std::string method{};
  double pairs_per_second = 0;  ///< Rows times centroids, whether or not they were skipped.
};

struct Timings {
  double init = 0;     ///< Checking the rows and seeding.
  double iterate = 0;  ///< Iterations and the final labels.
  double total = 0;
};

/// How a result came about. Unlike the result, this depends on the machine.
struct Report {
  Plan plan{};  ///< The last one used.
  Timings seconds{};
  std::int64_t peak_host_bytes = 0;
  std::int64_t peak_device_bytes = 0;
  std::vector<Fallback> fallbacks{};
  std::vector<std::string> warnings{};
  /// Whether Lloyd's iterations took long on a job for which `Algorithm::automatic` is quicker.
  bool suggests_automatic = false;
  /// The last race between a GPU's methods, with the winner first. Empty if there was none.
  std::vector<MethodRate> race{};
};

}  // namespace tilemeans
