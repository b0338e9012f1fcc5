#pragma once

// CUDA's keywords, vector types and per-thread intrinsics. One simulated thread runs at a time, so
// atomics are plain operations and a block's shared memory can be static.

#include <cuda_runtime_api.h>
#include <math.h>

#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;
inline constexpr int warpSize = 32;

// UBSan holds accesses to the alignment that the hardware needs.
#define TILEMEANS_SIM_VECTORS(name, T)                                          \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
TILEMEANS_SIM_VECTORS(int, int)
TILEMEANS_SIM_VECTORS(uint, unsigned)
TILEMEANS_SIM_VECTORS(float, float)
TILEMEANS_SIM_VECTORS(double, double)
#undef TILEMEANS_SIM_VECTORS

template <class A, class B>
  requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
std::common_type_t<A, B> min(A a, B b) {
  return a != a || b < a ? b : a;
}
template <class A, class B>
  requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
std::common_type_t<A, B> max(A a, B b) {
  return a != a || b > a ? b : a;
}

template <class T>
T __ldg(const T* address) {
  return *address;
}
inline void __threadfence() {}
inline void __threadfence_block() {}

inline float cospif(float value) { return cosf(value * 3.14159265F); }

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __popcll(unsigned long long bits) { return std::popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline int __clz(int bits) { return std::countl_zero(static_cast<unsigned>(bits)); }
inline int __clzll(long long bits) { return std::countl_zero(static_cast<std::uint64_t>(bits)); }

inline int __float_as_int(float value) { return std::bit_cast<int>(value); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline long long __double_as_longlong(double value) { return std::bit_cast<long long>(value); }
inline double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }

namespace tilemeans::sim {

template <class T, class... Allowed>
concept OneOf = (std::is_same_v<T, Allowed> || ...);

/// As on hardware there is none for `long`, which `std::int64_t` is.
template <class T>
concept AtomicInteger = OneOf<T, int, unsigned, long long, unsigned long long>;

}  // namespace tilemeans::sim

template <tilemeans::sim::OneOf<int, unsigned, unsigned long long, float, double> T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, *address + value);
}
template <tilemeans::sim::AtomicInteger T>
T atomicMin(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, min(*address, value));
}
template <tilemeans::sim::AtomicInteger T>
T atomicMax(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, max(*address, value));
}
template <tilemeans::sim::AtomicInteger T>
T atomicOr(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, *address | value);
}
template <tilemeans::sim::OneOf<int, unsigned, unsigned long long, float> T>
T atomicExch(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, value);
}
template <tilemeans::sim::OneOf<int, unsigned, unsigned long long> T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return std::exchange(*address, *address == expected ? value : *address);
}
