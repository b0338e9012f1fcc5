#pragma once

// What each command has to tell, whether as text or as JSON.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <tilemeans/plan.hpp>

#include "arguments.hpp"
#include "console.hpp"
#include "workload.hpp"

namespace tilemeans::cli {

/// A finished command that worked on data.
struct Run {
  const Arguments& arguments;
  const Workload& workload;
  const Console& console;
  const Report& report;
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
