#include "src/algorithms/labelling.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "src/backend/wide_distances.hpp"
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

/// `Passes::label` with `WideDistances`, for centroids in host memory.
void label_wide_rows(Call& call, Ladder& ladder, Passes& passes, Centroids centroids,
                     const LabelOutputs& outputs) {
  const Rows& rows = ladder.rows();
  const HostArray<WideDistances::Squares> lengths(call.memory, centroids.count);
  const HostArray<SparseEntry> entries(call.memory, rows.sparse_size().value().longest_row);
  const WideDistances distance(centroids, lengths.data(), call.pool,
                               [&](std::int64_t) { call.tick(0); });
  if (outputs.inertia != nullptr) *outputs.inertia = {};
  const auto measure = [&](std::int64_t first, std::span<const std::int32_t> labels, auto) {
    std::array<double, 2048> distances;
    for (std::int64_t size = 0; !labels.empty(); first += size, labels = labels.subspan(size)) {
      size = std::min(std::ssize(distances), std::ssize(labels));
      for_each_weight(rows, first, size, [&](std::int64_t row, double weight) {
        const double squared = distance(rows.read_sparse(row, entries.data()), labels[row - first]);
        distances[row - first] = squared;
        if (outputs.inertia != nullptr) outputs.inertia->add_product(squared, weight);
      });
      if (outputs.sink) outputs.sink(first, labels.first(size), std::span(distances).first(size));
      call.tick(0);
    }
  };
  passes.label(centroids,
               {.sink = measure, .sizes = outputs.sizes, .device_labels = outputs.device_labels});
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
    if (is_wide_and_sparse(ladder.job()) && (inertia || sink != nullptr))
      return label_wide_rows(call, ladder, passes, centroids, outputs);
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
