#include "src/backend/arrays.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/step_kernels.hpp"

namespace tilemeans::detail {

void HostArrays::run(const Step& step) {
  const StepShape shape = shape_of(step);
  const auto per_task = ceil_div<std::int64_t>(4096, shape.width);
  pool_.run(ceil_div(shape.items, per_task), pool_.threads(), [&](std::int64_t task, int) {
    run_step_items(step, task * per_task, std::min(shape.items, (task + 1) * per_task));
  });
}

void HostArrays::sort(std::span<Ranked> ranking) { std::sort(ranking.begin(), ranking.end()); }

void HostArrays::fill_bytes(void* to, unsigned char byte, std::int64_t bytes) {
  if (bytes > 0) std::memset(to, byte, bytes);
}

void HostArrays::copy_bytes(void* to, const void* from, std::int64_t bytes) {
  if (bytes > 0 && to != from) std::memcpy(to, from, bytes);
}

void HostArrays::write_bytes(void* to, const void* from, std::int64_t bytes) {
  copy_bytes(to, from, bytes);
}

void HostArrays::read_bytes(void* out, const void* from, std::int64_t bytes) {
  copy_bytes(out, from, bytes);
}

}  // namespace tilemeans::detail
