#pragma once

// The instructions of kernels/cuda/ptx.cuh, emulated. An asynchronous copy poisons its destination
// when it is issued and delivers only when it is waited for, the two extremes that hardware allows.

#include <cstdint>

namespace tilemeans::detail {

bool is_built_for_sm_80();
unsigned char* dynamic_shared_memory();
std::uint32_t shared_address(const void* pointer);
void copy_16_async(std::uint32_t to, const void* from);
void commit_copies();
void wait_for_copies_but(int pending_groups);
void load_matrices(std::uint32_t (&fragments)[4], std::uint32_t row_address);
void multiply_add_16x8x16(float (&d)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                          std::uint32_t b1);

void multiply_add_16x8x32(int (&d)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                          std::uint32_t b1);
void multiply_add_16x8x8(float (&d)[4], std::uint32_t a0, std::uint32_t a1, std::uint32_t b);
void multiply_add_8x8x16(int& d0, int& d1, std::uint32_t a, std::uint32_t b);

template <int PendingGroups>
void wait_for_copies() {
  wait_for_copies_but(PendingGroups);
}

}  // namespace tilemeans::detail
