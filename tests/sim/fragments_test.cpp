// The emulated matrix instructions against CuTe's layouts. A kernel and an emulation that shared a
// misreading of the PTX manual would pass every other test.

#include <cuda_fp16.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "kernels/cuda/ptx.cuh"
#include "tests/sim/fixture.hpp"
#include "tests/sim/fragment_layouts.hpp"

namespace tilemeans::sim {
namespace {

using namespace cute_layouts;

// Exact as bytes and as halves. The moduli are primes, so no row or column repeats another.
int a_value(int index) { return index * 37 % 251 - 128; }
int b_value(int index) { return index * 53 % 241 - 113; }

/// One lane's registers of an operand.
template <class Sum, std::size_t Count>
void pack(std::uint32_t* registers, const int (&indices)[Count], int (*value)(int)) {
  std::conditional_t<std::is_same_v<Sum, int>, std::int8_t, __half> elements[Count];
  for (std::size_t i = 0; i < Count; ++i) {
    if constexpr (std::is_same_v<Sum, int>) {
      elements[i] = static_cast<std::int8_t>(value(indices[i]));
    } else {
      elements[i] = __float2half_rn(static_cast<float>(value(indices[i])));
    }
  }
  std::memcpy(registers, elements, sizeof elements);
}

/// Room for the widest instruction.
template <class Sum>
struct Registers {
  std::uint32_t a[4];
  std::uint32_t b[2];
  Sum d[4];
};

template <class Sum, const auto& A, const auto& B, const auto& C, class Instruction>
__global__ void multiply_kernel(Sum* out) {
  const unsigned lane = threadIdx.x;
  Registers<Sum> registers{};
  pack<Sum>(registers.a, A[lane], a_value);
  pack<Sum>(registers.b, B[lane], b_value);
  std::ranges::copy(C[lane], registers.d);
  Instruction{}(registers);
  for (std::size_t i = 0; i < std::size(C[lane]); ++i) out[C[lane][i]] = registers.d[i];
}

class MmaFollowsCutesLayouts : public SimulatedDevice {
 protected:
  template <class Sum, const auto& A, const auto& B, const auto& C, class Instruction>
  void check(int compute_capability, Instruction /*instruction*/) {
    constexpr int sums = 32 * std::size(C[0]);
    constexpr int rows = sums / 8;
    constexpr int features = 32 * std::size(B[0]) / 8;
    start({.compute_capability = compute_capability});
    auto* out = allocate<Sum>(sums);
    run(32, 0, multiply_kernel<Sum, A, B, C, Instruction>, out);
    const std::vector<Sum> product = download(out, sums);
    for (int index = 0; index < sums; ++index) {
      int expected = index;
      for (int f = 0; f < features; ++f)
        expected += a_value(index % rows + rows * f) * b_value(index / rows + 8 * f);
      ASSERT_EQ(product[index], static_cast<Sum>(expected)) << index;
    }
  }
};

TEST_F(MmaFollowsCutesLayouts, Halves16x8x16) {
  check<float, halves_16x8x16_a, halves_16x8x16_b, halves_16x8x16_c>(
      80, [](auto& r) { detail::multiply_add_16x8x16(r.d, r.a, r.b[0], r.b[1]); });
}

TEST_F(MmaFollowsCutesLayouts, Halves16x8x8) {
  check<float, halves_16x8x8_a, halves_16x8x8_b, halves_16x8x8_c>(
      75, [](auto& r) { detail::multiply_add_16x8x8(r.d, r.a[0], r.a[1], r.b[0]); });
}

TEST_F(MmaFollowsCutesLayouts, Bytes16x8x32) {
  check<int, bytes_16x8x32_a, bytes_16x8x32_b, bytes_16x8x32_c>(
      80, [](auto& r) { detail::multiply_add_16x8x32(r.d, r.a, r.b[0], r.b[1]); });
}

TEST_F(MmaFollowsCutesLayouts, Bytes8x8x16) {
  check<int, bytes_8x8x16_a, bytes_8x8x16_b, bytes_8x8x16_c>(
      75, [](auto& r) { detail::multiply_add_8x8x16(r.d[0], r.d[1], r.a[0], r.b[0]); });
}

__global__ void load_kernel(std::uint32_t* out, unsigned line_bytes) {
  const std::size_t lane = threadIdx.x;
  unsigned char* line = detail::dynamic_shared_memory() + (31 - lane) * line_bytes;
  for (int i = 0; i < 8; ++i) {
    reinterpret_cast<std::uint16_t*>(line)[i] = static_cast<std::uint16_t>(ldmatrix_from[lane][i]);
  }
  __syncwarp();
  std::uint32_t fragments[4];
  detail::load_matrices(fragments, detail::shared_address(line));
  std::memcpy(out + 4 * lane, fragments, sizeof fragments);
}

TEST_F(SimulatedDevice, LdmatrixFollowsCutesLayoutsAndCountsBankConflicts) {
  auto* out = allocate<std::uint32_t>(128);
  for (const unsigned line_bytes : {16, 32}) {
    run(32, 1024, load_kernel, out, line_bytes);
    const auto values = download(reinterpret_cast<std::uint16_t*>(out), 256);
    for (int i = 0; i < 256; ++i) ASSERT_EQ(values[i], ldmatrix_to[i / 8][i % 8]) << i;
    EXPECT_EQ(counters().ldmatrix_bank_conflicts, line_bytes == 16 ? 0 : 4);
  }
}

}  // namespace
}  // namespace tilemeans::sim
