#pragma once

// All of the project's inline PTX, and its only dynamic shared memory. The copies and the matrix
// instructions need sm_80; compiled for an older card, they trap.

#include <cuda_runtime.h>

#include <cstdint>

#ifdef TILEMEANS_SIMULATED
#include <sim/ptx.hpp>
#else

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#define TILEMEANS_SM80_ASM(...) __trap()
#else
#define TILEMEANS_SM80_ASM(...) asm volatile(__VA_ARGS__)
#endif

namespace tilemeans::detail {

/// The bytes asked for at the launch, aligned to 128.
__device__ __forceinline__ unsigned char* dynamic_shared_memory() {
  extern __shared__ __align__(128) unsigned char dynamic_shared_bytes[];
  return dynamic_shared_bytes;
}

/// A pointer into dynamic shared memory, in the form that the instructions below take.
__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// (value & ~mask) | bits. Written so in C++ with constants, it would take two instructions.
__device__ __forceinline__ std::uint32_t replace_bits(std::uint32_t value, std::uint32_t mask,
                                                      std::uint32_t bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0xba;" : "+r"(value) : "r"(mask), "r"(bits));
  return value;
}

/// Starts copying 16 aligned bytes from global to shared memory, past L1.
__device__ __forceinline__ void copy_16_async(std::uint32_t to, const void* from) {
  TILEMEANS_SM80_ASM("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"(to), "l"(from) : "memory");
}

/// Makes a group, possibly empty, of this thread's copies since the last call.
__device__ __forceinline__ void commit_copies() {
  TILEMEANS_SM80_ASM("cp.async.commit_group;" : : : "memory");
}

/// Waits for all of this thread's groups but the latest `PendingGroups`.
template <int PendingGroups>
__device__ __forceinline__ void wait_for_copies() {
  TILEMEANS_SM80_ASM("cp.async.wait_group %0;" : : "n"(PendingGroups) : "memory");
}

/// Loads four 8 x 8 matrices of 16-bit values. Lane 8m + r names row r of matrix m; lane l gets, of
/// each matrix, values 2(l % 4) and the next in row l / 4.
__device__ __forceinline__ void load_matrices(std::uint32_t (&fragments)[4],
                                              std::uint32_t row_address) {
  TILEMEANS_SM80_ASM(
      "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(fragments[0]),
      "=r"(fragments[1]), "=r"(fragments[2]), "=r"(fragments[3]) : "r"(row_address) : "memory");
}

/// D += A B' over a warp, for float16 A (16 x 16) and B (8 x 16). Lane l holds, of D,
/// columns 2(l % 4) and the next, in row l / 4 and then in row l / 4 + 8.
__device__ __forceinline__ void multiply_add_16x8x16(float (&d)[4], const std::uint32_t (&a)[4],
                                                     std::uint32_t b0, std::uint32_t b1) {
  TILEMEANS_SM80_ASM(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : "+f"(d[0]),
      "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0),
      "r"(b1));
}

}  // namespace tilemeans::detail

#undef TILEMEANS_SM80_ASM
#endif
