#pragma once

// What each command has to tell, whether as text or as JSON.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <tilemeans/overview.hpp>
#include <tilemeans/plan.hpp>

#include "arguments.hpp"
#include "console.hpp"
#include "workload.hpp"

namespace tilemeans::cli {

/// How one rank of --mpi fared.
struct RankOutcome {
  std::int64_t rows = 0;
  std::int64_t fallbacks = 0;
  std::int64_t peak_host_bytes = 0;
  std::int64_t peak_device_bytes = 0;
  Device device{};
  Rung rung = Rung::resident;
  bool rows_in_memory = false;
};

/// A finished command that worked on data.
struct Run {
  const Arguments& arguments;
  const Workload& workload;
  const Console& console;
  const Report& report;
  std::vector<RankOutcome> ranks{};      ///< Empty without --mpi.
  ColumnSpread spread{};                 ///< Of a sample of the rows, if one was taken.
  std::optional<Algorithm> algorithm{};  ///< The one that a fit used.
};

struct Prediction {
  double inertia = 0;
  std::vector<std::int64_t> cluster_sizes{};
};

struct Forecast {
  Shape shape{};
  std::int64_t k = 0;
  Plan plan{};  ///< Its host figures include the rows.
  bool gpu_is_assumed = false;
};

struct Failure {
  ErrorKind kind = ErrorKind::unknown;
  std::string message{};
  std::optional<std::int64_t> minimum_bytes{};
  FailedCall call{};
  int status = 1;
};

}  // namespace tilemeans::cli
