// Prints tests/sim/fragment_layouts.hpp from CuTe's traits, which NVIDIA wrote and we did not.

#include <cstdio>
#include <cute/tensor.hpp>
#include <string>

namespace {

/// `step` values of the layout make one entry, and `unit` of its offsets make one offset.
template <class Layout>
void print_table(const std::string& comment, const std::string& name, int step = 1, int unit = 1) {
  const int values = cute::size<1>(Layout{}) / step;
  std::printf("\n/// %s\ninline constexpr int %s[32][%d] = {", comment.c_str(), name.c_str(),
              values);
  const int lanes_a_line = values > 4 ? 16 / values : 4;
  for (int lane = 0; lane < 32; ++lane) {
    std::printf("%s{", lane % lanes_a_line == 0 ? "\n    " : " ");
    for (int value = 0; value < values; ++value) {
      std::printf("%s%d", value == 0 ? "" : ", ",
                  static_cast<int>(Layout{}(lane, value * step)) / unit);
    }
    std::printf("},");
  }
  std::printf("\n};\n");
}

template <class Instruction>
void print_mma(const std::string& name) {
  using Traits = cute::MMA_Traits<Instruction>;
  const std::string rows = std::to_string(cute::size<0>(typename Traits::Shape_MNK{}));
  print_table<typename Traits::ALayout>("row + " + rows + " * feature", name + "_a");
  print_table<typename Traits::BLayout>("column + 8 * feature", name + "_b");
  print_table<typename Traits::CLayout>("row + " + rows + " * column", name + "_c");
}

}  // namespace

int main() {
  using Load = cute::Copy_Traits<cute::SM75_U32x4_LDSM_N>;
  std::printf(
      "#pragma once\n\n"
      "// Which element each lane holds, by CuTe's account. Written by\n"
      "// print_fragment_layouts.cu, which tools/check-kernels runs again to compare.\n\n"
      "namespace tilemeans::sim::cute_layouts {\n// clang-format off\n");
  print_mma<cute::SM80_16x8x16_F32F16F16F32_TN>("halves_16x8x16");
  print_mma<cute::SM75_16x8x8_F32F16F16F32_TN>("halves_16x8x8");
  print_mma<cute::SM80_16x8x32_S32S8S8S32_TN>("bytes_16x8x32");
  print_mma<cute::SM75_8x8x16_S32S8S8S32_TN>("bytes_8x8x16");
  print_table<Load::SrcLayout>("The 16-bit values at the address a lane gives.", "ldmatrix_from",
                               16, 16);
  print_table<Load::DstLayout>("The 16-bit values a lane gets.", "ldmatrix_to", 16, 16);
  std::printf("\n// clang-format on\n}  // namespace tilemeans::sim::cute_layouts\n");
}
