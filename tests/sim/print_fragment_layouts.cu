// Prints tests/sim/fragment_layouts.hpp from CuTe's traits, which NVIDIA wrote and we did not.

#include <cstdio>
#include <cute/tensor.hpp>

namespace {

/// `step` values of the layout make one entry, and `unit` of its offsets make one offset.
template <class Layout>
void print_table(const char* comment, const char* name, int step = 1, int unit = 1) {
  const int values = cute::size<1>(Layout{}) / step;
  std::printf("\n/// %s\ninline constexpr int %s[32][%d] = {", comment, name, values);
  for (int lane = 0; lane < 32; ++lane) {
    std::printf("%s{", lane % (values > 4 ? 2 : 4) == 0 ? "\n    " : " ");
    for (int value = 0; value < values; ++value) {
      std::printf("%s%d", value == 0 ? "" : ", ",
                  static_cast<int>(Layout{}(lane, value * step)) / unit);
    }
    std::printf("},");
  }
  std::printf("\n};\n");
}

}  // namespace

int main() {
  using Multiply = cute::MMA_Traits<cute::SM80_16x8x16_F32F16F16F32_TN>;
  using Load = cute::Copy_Traits<cute::SM75_U32x4_LDSM_N>;
  std::printf(
      "#pragma once\n\n"
      "// Which element each lane holds, by CuTe's account. Written by\n"
      "// print_fragment_layouts.cu, which tools/check-kernels runs again to compare.\n\n"
      "namespace tilemeans::sim::cute_layouts {\n// clang-format off\n");
  print_table<Multiply::ALayout>("row + 16 * feature", "mma_a");
  print_table<Multiply::BLayout>("column + 8 * feature", "mma_b");
  print_table<Multiply::CLayout>("row + 16 * column", "mma_c");
  print_table<Load::SrcLayout>("The 16-bit values at the address a lane gives.", "ldmatrix_from",
                               16, 16);
  print_table<Load::DstLayout>("The 16-bit values a lane gets.", "ldmatrix_to", 16, 16);
  std::printf("\n// clang-format on\n}  // namespace tilemeans::sim::cute_layouts\n");
}
