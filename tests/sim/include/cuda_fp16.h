#pragma once

// Stand-in for CUDA's float16 type: storage and conversions, with no arithmetic.

#include <cuda_runtime.h>

struct __half {
  unsigned short bits;
};

struct alignas(4) __half2 {
  __half x, y;
};

float __half2float(__half value);
__half __double2half(double value);

inline __half __float2half_rn(float value) { return __double2half(value); }
inline __half __float2half(float value) { return __double2half(value); }
inline __half __ushort_as_half(unsigned short bits) { return {bits}; }
inline unsigned short __half_as_ushort(__half value) { return value.bits; }
inline __half2 __halves2half2(__half x, __half y) { return {x, y}; }
inline __half2 __floats2half2_rn(float x, float y) { return {__float2half(x), __float2half(y)}; }
inline float2 __half22float2(__half2 pair) { return {__half2float(pair.x), __half2float(pair.y)}; }
