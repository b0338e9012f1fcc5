#include "src/algorithms/job_setup.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include "src/data/picked_rows.hpp"
#include "src/data/statistics.hpp"

namespace tilemeans::detail {

Job describe_job(Task task, const Rows& rows, std::int64_t k, int threads) {
  return {.task = task,
          .rows = std::max<std::int64_t>(rows.count(), 1),  // A rank may have none.
          .features = rows.features(),
          .stored_type = rows.stored_type(),
          .place = rows.view() == nullptr ? RowPlace::source
                   : rows.on_device()     ? RowPlace::device_view
                                          : RowPlace::host_view,
          .plain_view = rows.plain_view(),
          .scratch_bytes_per_row = rows.scratch_bytes_per_row(),
          .weighted = rows.weighted(),
          .k = k,
          .threads = threads};
}

Job describe_fit(const Rows& rows, const Recipe& recipe, const SumLayout& sums, int threads) {
  Job job = describe_job(Task::fit, rows, recipe.k, threads);
  job.sums = sums;
  job.candidates = recipe.candidates;
  return job;
}

std::int64_t picked_scratch_bytes_per_row(const Rows& rows) {
  return std::max(rows.scratch_bytes_per_row(), round_up<std::int64_t>(rows.row_bytes(), 8) + 8);
}

FitBuffers::FitBuffers(Arena& arena, const Job& job, const Recipe& recipe, bool shared)
    : centroids(arena.take<double>(job.k, job.features)),
      weights(arena.take<double>(job.k)),
      best_centroids(arena.take<double>(recipe.keeps_best() ? job.k : 0, job.features)),
      best_weights(arena.take<double>(recipe.keeps_best() ? job.k : 0)),
      judged(arena.take<double>(recipe.judges_twice ? job.k : 0, job.features)),
      coarse(arena.take<double>(recipe.parts, job.features)),
      seeding(arena, job),
      update(arena, job, shared),
      partition(arena, recipe.parts, job.sums.weight),
      refining(arena, recipe.refines ? job.k : 0) {}

std::int64_t column_bytes(std::int64_t features) { return features * 5 * 8; }

std::int64_t fit_result_bytes(const Job& job, const Options& options) {
  return 8 * job.k * (job.features + 2) + (stores_labels(options) ? 4 * job.rows : 0);
}

CallNeeds call_needs(const Rows& rows, const Job& job, std::int64_t held,
                     std::int64_t state_bytes) {
  const std::int64_t columns = column_bytes(job.features);
  return {columns + held, columns + HostPass::minimum_bytes(job.scratch_bytes_per_row, state_bytes),
          columns + HostPass::most_bytes(rows, job.threads, state_bytes)};
}

FitLayout::FitLayout(const Call& call, const Job& whole, const Options& options,
                     const Recipe& recipe)
    : buffers_job(whole) {
  const bool picks = recipe.picks_rows();
  if (picks) buffers_job.scratch_bytes_per_row = picked_scratch_bytes_per_row(call.rows);
  Arena arena;
  const FitBuffers counted(arena, buffers_job, recipe, !call.team.alone());
  buffer_bytes = arena.bytes();
  needs = call_needs(call.rows, buffers_job, buffer_bytes + fit_result_bytes(whole, options),
                     std::max(scan_state_bytes(whole.features),
                              statistics_state_bytes(whole.features, whole.sums.values)));
  if (!picks) return;
  for (std::int64_t* bytes : {&needs.held, &needs.scanning, &needs.scanning_at_most})
    *bytes += PickedRows::scratch_bytes(call.rows);
  if (recipe.sampled) needs.scanning_at_most += whole.threads * HostPass::most_scratch_bytes;
}

void read_centroids(const Input& input, const ModelData& model, double largest,
                    std::span<double> out) {
  const Rows given(input);
  const std::int64_t features = given.features();
  std::vector<double> scratch(given.scratch_bytes_per_row() / 8);
  for (std::int64_t c = 0; c < given.count(); ++c) {
    given.copy_row(c, reinterpret_cast<std::byte*>(scratch.data()), &out[c * features]);
    if (model.metric != Metric::cosine) continue;
    with_compute_type(model.type, [&]<class Row>(Row) {
      scale_to_unit_length<Row>(&out[c * features], features);
    });
  }
  if (model.type == DataType::float32)
    largest = std::min<double>(largest, std::numeric_limits<float>::max());
  const RowBlock all{.values = out.data(), .count = given.count()};
  check_values(all, DataType::float64, features, largest, "centroid", {});
  if (model.metric == Metric::cosine)
    check_directions(all, DataType::float64, features, "centroid");
  for (double& value : out) value = round_to(model.type, value);
}

void scale_centroids(std::span<double> centroids, DataType type, Scaling scaling) {
  if (!scaling.standardizes()) return;
  for (std::size_t i = 0; i < centroids.size(); ++i) {
    const std::size_t f = i % scaling.means.size();
    centroids[i] = with_compute_type(type, [&]<class Row>(Row) -> double {
      return standardized<Row>(centroids[i], scaling.means[f], scaling.scales[f]);
    });
  }
}

void unscale_centroids(std::span<double> centroids, DataType type, Scaling scaling) {
  if (!scaling.standardizes()) return;
  for (std::size_t i = 0; i < centroids.size(); ++i) {
    const std::size_t f = i % scaling.means.size();
    centroids[i] =
        round_to(type, unscaled(centroids[i], scaling.means[f], scaling.scales[f], type));
  }
}

}  // namespace tilemeans::detail
