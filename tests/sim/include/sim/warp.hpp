#pragma once

// Barriers and warp-wide intrinsics.

#include <sim/hooks.hpp>

namespace tilemeans::sim {

enum class Shuffle { index, up, down, butterfly };

/// The bits of `value` in the lane chosen; poison if that lane takes no part.
std::uint64_t shuffle_bits(unsigned mask, std::uint64_t value, Shuffle kind, int operand,
                           int width);
unsigned ballot(unsigned mask, bool vote);

template <class T>
T shuffle(unsigned mask, T value, Shuffle kind, int operand, int width) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "CUDA shuffles only plain numbers");
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = shuffle_bits(mask, bits, kind, operand, width);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace tilemeans::sim

inline void __syncthreads(int line = __builtin_LINE()) { tilemeans::sim::meet_block(false, line); }
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) {
  return tilemeans::sim::meet_block(vote != 0, line).yes;
}
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return __syncthreads_count(vote, line) != 0;
}
inline void __syncwarp(unsigned mask = ~0U) { tilemeans::sim::meet_warp(mask, nullptr, nullptr); }

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  return tilemeans::sim::shuffle(mask, value, tilemeans::sim::Shuffle::index, lane, width);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return tilemeans::sim::shuffle(mask, value, tilemeans::sim::Shuffle::up, delta, width);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return tilemeans::sim::shuffle(mask, value, tilemeans::sim::Shuffle::down, delta, width);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lanes, int width = 32) {
  return tilemeans::sim::shuffle(mask, value, tilemeans::sim::Shuffle::butterfly, lanes, width);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  return tilemeans::sim::ballot(mask, vote != 0);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
