#include "src/algorithms/labelling.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "src/base/exact_sum.hpp"
#include "src/base/nvtx_range.hpp"

namespace tilemeans::detail {
namespace {

void deliver(const LabelSink& sink, std::int64_t first, std::span<const std::int32_t> labels,
             std::span<const double> squared) {
  std::array<double, 4096> distances;
  for (std::size_t done = 0; done < labels.size(); done += distances.size()) {
    const std::size_t size = std::min(distances.size(), labels.size() - done);
    for (std::size_t i = 0; i < size; ++i) distances[i] = std::sqrt(squared[done + i]);
    run_callers_code([&] {
      sink({first + static_cast<std::int64_t>(done),
            labels.subspan(done, size),
            {distances.data(), size}});
    });
  }
}

}  // namespace

double Labelling::run(Call& call, Ladder& ladder, Centroids centroids) {
  const NvtxRange range("tilemeans labelling");
  ExactSum sum;
  LabelOutputs outputs{.sink_takes_distances = sink != nullptr,
                       .sizes = sizes,
                       .inertia = inertia ? &sum : nullptr,
                       .device_labels = device_labels};
  if (sink != nullptr || !labels.empty()) {
    outputs.sink = [&](std::int64_t first, auto nearest, auto distances) {
      if (first + std::ssize(nearest) <= delivered) return;
      nearest = nearest.subspan(delivered - first);
      if (!labels.empty()) std::ranges::copy(nearest, labels.begin() + delivered);
      if (sink != nullptr) deliver(*sink, delivered, nearest, distances.subspan(delivered - first));
      delivered += std::ssize(nearest);
    };
  }
  ladder.step([&](Passes& passes) {
    call.begin_pass_over_rows(Phase::labelling);
    passes.label(centroids, outputs);
  });

  call.team.reduce(sizes, Reduction::sum);
  if (!inertia) return std::numeric_limits<double>::quiet_NaN();
  sum.merge(call.team);
  const double total = sum.value();
  if (!std::isfinite(total)) throw BadInput("the inertia overflows float64; scale the data down");
  return total;
}

}  // namespace tilemeans::detail
