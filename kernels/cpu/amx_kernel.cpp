#include "kernels/cpu/amx_kernel.hpp"

#include "kernels/cpu/instruction_sets.hpp"

namespace tilemeans::detail {

#ifdef __x86_64__
namespace {

// GCC 12's intrinsics do not tell the compiler what memory these touch.
struct ProcessorTiles {
  static void configure(const TileConfig& config) { asm volatile("ldtilecfg %0" : : "m"(config)); }
  static void release() { asm volatile("tilerelease"); }

  template <int tile>
  static void load(const void* from, std::int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(tile) : "memory");
  }

  template <int tile>
  static void store(void* to, std::int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(tile) : "memory");
  }

  template <int sums, int rows, int centroids>
  static void multiply() {
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(rows), "i"(centroids));
  }
};

}  // namespace

const ByteKernel* amx_kernel() {
  static constexpr ByteKernel kernel = AmxKernel<ProcessorTiles>::kernel();
  return may_use_amx() ? &kernel : nullptr;
}
#else
const ByteKernel* amx_kernel() { return nullptr; }
#endif

}  // namespace tilemeans::detail
