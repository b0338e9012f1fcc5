// The emulated matrix instructions against CuTe's layouts. A kernel and an emulation that shared a
// misreading of the PTX manual would pass every other test.

#include <cuda_fp16.h>

#include "kernels/cuda/ptx.cuh"
#include "tests/sim/fixture.hpp"
#include "tests/sim/fragment_layouts.hpp"

namespace tilemeans::sim {
namespace {

using namespace cute_layouts;

float a_value(int index) { return static_cast<float>(index * 37 % 101 - 50); }
float b_value(int index) { return static_cast<float>(index * 53 % 127 - 60); }

std::uint32_t pair_of(float low, float high) {
  return std::bit_cast<std::uint32_t>(__floats2half2_rn(low, high));
}

__global__ void multiply_kernel(float* out) {
  const unsigned lane = threadIdx.x;
  std::uint32_t a[4];
  std::uint32_t b[2];
  float d[4];
  for (std::size_t i = 0; i < 4; ++i) {
    a[i] = pair_of(a_value(mma_a[lane][2 * i]), a_value(mma_a[lane][2 * i + 1]));
    if (i < 2) b[i] = pair_of(b_value(mma_b[lane][2 * i]), b_value(mma_b[lane][2 * i + 1]));
    d[i] = static_cast<float>(mma_c[lane][i]);
  }
  detail::multiply_add_16x8x16(d, a, b[0], b[1]);
  for (int i = 0; i < 4; ++i) out[mma_c[lane][i]] = d[i];
}

TEST_F(SimulatedDevice, MmaFollowsCutesLayouts) {
  auto* out = allocate<float>(128);
  run(32, 0, multiply_kernel, out);
  const std::vector<float> product = download(out, 128);
  for (int index = 0; index < 128; ++index) {
    auto expected = static_cast<float>(index);
    for (int f = 0; f < 16; ++f)
      expected += a_value(index % 16 + 16 * f) * b_value(index / 16 + 8 * f);
    ASSERT_EQ(product[index], expected) << index;
  }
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
