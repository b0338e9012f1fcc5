#pragma once

#include <type_traits>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/screen.hpp"

namespace tilemeans::detail {

/// Whether float32 will do. Most cards run float64 at 1/64 of its speed.
inline bool places_narrowly(const Placing& placing, const DeviceRows& rows) {
  return placing.is_narrow && rows.type != DataType::float64;
}

/// Errs by under `placing_error` of the result. An overflow keeps its sign, and then the true
/// result is far beyond every box too.
template <class Real>
__device__ __forceinline__ Real placed(const Placing& placing, Real value, std::int64_t feature) {
  if constexpr (std::is_same_v<Real, float>) {
    if (placing.centre != nullptr) value -= placing.narrow_centre[feature];
  } else {
    if (placing.centre != nullptr) value -= placing.centre[feature];
  }
  return value * static_cast<Real>(placing.scale);
}

inline constexpr float placing_error = 0x1p-22F;

template <class Real>
__device__ __forceinline__ Real clamped(Real value, float limit) {
  return value > limit ? limit : value < -limit ? -limit : value;
}

__device__ inline bool is_closed(const OpenGroups* only_open, std::int64_t row) {
  return only_open != nullptr && only_open[row].mask == 0;
}

}  // namespace tilemeans::detail
