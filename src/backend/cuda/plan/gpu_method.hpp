#pragma once

// The ways in which a GPU finds nearest centroids, and which of them a job may take.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "kernels/cuda/screen_layout.hpp"
#include "src/backend/job.hpp"

namespace tilemeans::detail {

enum class GpuMethod : std::uint8_t {
  fused,         ///< A half-precision screen in one tensor-core kernel.
  fused_int8,    ///< The same kernel on bytes.
  fused_prefix,  ///< The same on the bytes of a short vector for each point.
  cublas,        ///< A half-precision screen as cuBLAS products and a reduction.
  cublas_int8,   ///< The same on bytes.
  direct,        ///< Differences in the rows' own precision.
  boxes,         ///< Bounding boxes over rows in spatial order, for few features.
};

inline constexpr std::array gpu_methods{
    GpuMethod::fused,       GpuMethod::fused_int8, GpuMethod::fused_prefix, GpuMethod::cublas,
    GpuMethod::cublas_int8, GpuMethod::direct,     GpuMethod::boxes};

/// The name in `Plan::method` and `Execution::gpu_method`.
std::string_view to_string(GpuMethod method);
std::optional<GpuMethod> gpu_method_named(std::string_view name);

constexpr bool is_screen(GpuMethod method) { return method < GpuMethod::direct; }
constexpr bool is_fused(GpuMethod method) { return method < GpuMethod::cublas; }
constexpr bool uses_cublas(GpuMethod method) { return is_screen(method) && !is_fused(method); }

class MethodSet {
 public:
  void add(GpuMethod method) { bits_ |= bit(method); }
  bool has(GpuMethod method) const { return (bits_ & bit(method)) != 0; }
  bool has_cublas() const { return has(GpuMethod::cublas) || has(GpuMethod::cublas_int8); }
  std::vector<GpuMethod> members() const;

 private:
  static unsigned bit(GpuMethod method) { return 1U << static_cast<unsigned>(method); }

  unsigned bits_ = 0;
};

/// What a screen's operands are made of, coarsest first.
enum class Level : std::uint8_t { prefix, bytes, halves };
inline constexpr std::size_t level_count = 3;

constexpr Level level_of(GpuMethod screen) {
  if (screen == GpuMethod::fused_prefix) return Level::prefix;
  return screen == GpuMethod::fused || screen == GpuMethod::cublas ? Level::halves : Level::bytes;
}

constexpr Operand operand_of(Level level) {
  return level == Level::halves ? Operand::half : Operand::byte;
}

/// The values and the bytes of one operand, for points of so many features.
std::int64_t operand_values(Level level, std::int64_t features);
inline std::int64_t operand_width(Level level, std::int64_t features) {
  return operand_bytes(operand_of(level), operand_values(level, features));
}

/// What planning needs to know of a GPU. The defaults describe a recent one.
struct GpuSpec {
  int ordinal = 0;
  int compute_capability = 90;
  int multiprocessors = 132;
  int multiprocessor_bytes = 228 << 10;  ///< Of shared memory.
  std::int64_t l2_bytes = std::int64_t{50} << 20;
  int single_to_double_ratio = 2;  ///< Of their speeds.
  MethodSet struck{};              ///< Those that failed on it.

  /// The terms of canonical distances that the card computes in half a second, at the least.
  std::int64_t terms_per_launch() const {
    return std::int64_t{multiprocessors} << (single_to_double_ratio > 4 ? 28 : 30);
  }

  bool offers(GpuMethod method) const;
};

int least_compute_capability(GpuMethod method);

/// The method that the caller names, if the card and the job allow it.
std::optional<GpuMethod> named_method(const Job& job, const GpuSpec& spec, const Tuning& tuning);

/// The best guess, before anything has been timed.
GpuMethod likely_fastest_method(const Job& job, const GpuSpec& spec);

/// The screen that takes the rows which this one cannot resolve, if there is one.
std::optional<GpuMethod> finer_screen(GpuMethod screen, const Job& job, const GpuSpec& spec);

/// The screens that the job is long enough to try on its rows.
MethodSet worth_racing(const Job& job, const GpuSpec& spec, const Tuning& tuning);

}  // namespace tilemeans::detail
