#pragma once

// All of the project's inline PTX, and its only dynamic shared memory. Compiled for a card that
// lacks an instruction, its function traps.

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

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750
#define TILEMEANS_SM75_ASM(...) __trap()
#else
#define TILEMEANS_SM75_ASM(...) asm volatile(__VA_ARGS__)
#endif

namespace tilemeans::detail {

/// Whether the running code has asynchronous copies and the two wide products.
__device__ __forceinline__ bool is_built_for_sm_80() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
  return false;
#else
  return true;
#endif
}

/// The bytes asked for at the launch, aligned to 128.
__device__ __forceinline__ unsigned char* dynamic_shared_memory() {
  extern __shared__ __align__(128) unsigned char dynamic_shared_bytes[];
  return dynamic_shared_bytes;
}

/// A pointer into dynamic shared memory, in the form that the instructions below take.
__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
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
  TILEMEANS_SM75_ASM(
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

/// The same for int8 A (16 x 32) and B (8 x 32), whose bytes lie where the halves above do.
__device__ __forceinline__ void multiply_add_16x8x32(int (&d)[4], const std::uint32_t (&a)[4],
                                                     std::uint32_t b0, std::uint32_t b1) {
  TILEMEANS_SM80_ASM(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : "+r"(d[0]),
      "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0),
      "r"(b1));
}

/// Turing's float16 product: A is 16 x 8, with rows 0 to 7 in `a0`, and B is 8 x 8.
__device__ __forceinline__ void multiply_add_16x8x8(float (&d)[4], std::uint32_t a0,
                                                    std::uint32_t a1, std::uint32_t b) {
  TILEMEANS_SM75_ASM(
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" : "+f"(d[0]),
      "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a0), "r"(a1), "r"(b));
}

/// Turing's int8 product: A and B are 8 x 16.
__device__ __forceinline__ void multiply_add_8x8x16(int& d0, int& d1, std::uint32_t a,
                                                    std::uint32_t b) {
  TILEMEANS_SM75_ASM(
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+r"(d0),
      "+r"(d1) : "r"(a), "r"(b));
}

}  // namespace tilemeans::detail

#undef TILEMEANS_SM75_ASM
#undef TILEMEANS_SM80_ASM
#endif
