#include <cstdio>
#include <vector>

#include <tilemeans/tilemeans.hpp>

int main() {
  const std::vector<float> values{0, 1, 10, 11};
  const tilemeans::MatrixView<float> x{values.data(), 4, 1};
  const tilemeans::Result result = tilemeans::fit(x, {.k = 2});
  result.model.save("pairs.safetensors");
  const bool same = tilemeans::Model::load("pairs.safetensors").predict(x) == result.labels;
  std::printf("tilemeans %s: inertia %g\n", tilemeans::version(), result.inertia);

  // Exceptions keep their type across the library's edge.
  try {
    tilemeans::fit(x, {.k = 5});
  } catch (const tilemeans::InvalidArgument&) {
    return same && result.inertia == 1 ? 0 : 1;
  }
  return 1;
}
