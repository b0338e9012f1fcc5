#include "src/algorithms/labelling.hpp"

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

ExactSum weighted_sum(const Rows& rows, std::int64_t first, std::span<const double> values) {
  ExactSum sum;
  if (rows.weighted()) {
    for_each_weight(rows, first, std::ssize(values), [&](std::int64_t row, double weight) {
      sum.add_product(values[row - first], weight);
    });
  } else {
    for (const double value : values) sum.add(value);
  }
  return sum;
}

}  // namespace

double label_rows(Call& call, Ladder& ladder, Centroids centroids, const LabelRequest& request) {
  const NvtxRange range("tilemeans labelling");
  const bool with_distances = request.inertia || request.sink != nullptr;
  ExactSum inertia;
  std::int64_t next = 0;  // A pass that is redone skips the rows that it had delivered.

  const NearestSink take = [&](std::int64_t first, std::span<const std::int32_t> labels,
                               std::span<const double> distances) {
    if (first + std::ssize(labels) <= next) return;
    labels = labels.subspan(next - first);
    if (with_distances) distances = distances.subspan(next - first);
    if (request.inertia) inertia.merge(weighted_sum(ladder.rows(), next, distances));
    if (!request.labels.empty()) std::ranges::copy(labels, request.labels.begin() + next);
    if (!request.sizes.empty()) {
      for (const std::int32_t label : labels) ++request.sizes[label];
    }
    if (request.sink != nullptr) deliver(*request.sink, next, labels, distances);
    next += std::ssize(labels);
  };
  ladder.step([&](Backend& backend) {
    call.begin_pass_over_rows(Phase::labelling);
    backend.label(centroids, with_distances, take);
  });

  call.team.reduce(request.sizes, Reduction::sum);
  if (!request.inertia) return std::numeric_limits<double>::quiet_NaN();
  inertia.merge(call.team);
  const double total = inertia.value();
  if (!std::isfinite(total)) throw BadInput("the inertia overflows float64; scale the data down");
  return total;
}

}  // namespace tilemeans::detail
