#pragma once

#include <cstdint>

#include <tilemeans/report.hpp>

#include "src/plan/job.hpp"

namespace tilemeans::detail {

/// What planning needs to know of a GPU. The defaults describe a recent one.
struct GpuSpec {
  int ordinal = 0;
};

/// The CUDA back end's layout for a job.
struct GpuPlan {
  /// Its host figures cover the back end's own buffers only.
  Plan summary{};
};

/// The fastest plan within both budgets, or else the smallest plan, whose peaks are the minimums.
/// Pure, and compiled in builds without CUDA too.
GpuPlan plan_gpu(const Job& job, const GpuSpec& spec, std::int64_t device_budget,
                 std::int64_t host_budget, const Tuning& tuning);

}  // namespace tilemeans::detail
