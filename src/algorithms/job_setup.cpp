#include "src/algorithms/job_setup.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include "src/algorithms/fit_arrays.hpp"
#include "src/algorithms/hierarchy/partition.hpp"
#include "src/algorithms/limits/size_limits.hpp"
#include "src/algorithms/optimal/optimal.hpp"
#include "src/backend/wide_distances.hpp"
#include "src/base/system/spill_file.hpp"
#include "src/data/statistics.hpp"

namespace tilemeans::detail {
namespace {

RowPlace place_of(const Rows& rows) {
  return rows.view() == nullptr ? RowPlace::source
         : rows.on_device()     ? RowPlace::device_view
                                : RowPlace::host_view;
}

Job widest_pick(const Rows& rows, const Job& whole, const FitSchedule& schedule) {
  Job job = describe_job(Task::fit, Rows(rows, {}, nullptr), whole.k, whole.threads);
  job.sums = whole.sums;
  job.candidates = whole.candidates;
  job.weighted = whole.weighted;
  // Parts vary in size, so twice the usual one stands for them.
  const std::int64_t pieces = std::max(schedule.later_batches, schedule.parts);
  const std::int64_t most =
      schedule.refines || schedule.sampled
          ? schedule.training_rows
          : std::max(schedule.seeding_rows, 2 * schedule.training_rows / pieces);
  // Refining also labels centroids, however few rows this rank has.
  const std::int64_t available = schedule.refines ? std::max(whole.rows, whole.k) : whole.rows;
  job.rows = std::max(std::min({whole.rows, schedule.training_rows, most}),
                      std::min<std::int64_t>(available, 1024));
  return job;
}

}  // namespace

Job describe_job(Task task, const Rows& rows, std::int64_t k, int threads) {
  return {
      .task = task,
      .rows = std::max<std::int64_t>(rows.count(), 1),  // A rank may have none.
      .features = rows.features(),
      .stored_type = rows.scaling().in_float64 ? DataType::float64 : rows.stored_type(),
      .place = place_of(rows),
      .plain_view = rows.plain_view(),
      .packed_view = rows.packed_view(),
      .scaled = rows.scaling().active() || rows.scaling().in_float64,
      .scratch_bytes_per_row = rows.scratch_bytes_per_row(),
      .weighted = rows.weighted(),
      .k = k,
      .threads = threads,
      .picked_from = rows.pick() != nullptr ? std::optional(place_of(rows.whole())) : std::nullopt,
      .sparse = rows.sparse_size()};
}

Job describe_fit(const Rows& rows, const FitSchedule& schedule, const SumLayout& sums,
                 int threads) {
  Job job = describe_job(Task::fit, rows, schedule.k, threads);
  job.sums = sums;
  job.candidates = schedule.candidates;
  job.listed = schedule.listed;
  return job;
}

std::int64_t column_bytes(std::int64_t features) { return features * 5 * 8; }

std::int64_t fit_result_bytes(const Job& job, const Options& options) {
  return 8 * job.k * (job.features + 2) + (stores_labels(options) ? 4 * job.rows : 0);
}

std::optional<std::int64_t> spilled_to_memory(const Rows& rows, const Options& options,
                                              const FitSchedule& schedule) {
  if (!spills_to_memory(options.execution.spill_directory)) return std::nullopt;
  // Seeding's distances, a GPU's labels, and the lists of picked rows.
  const bool may_use_gpu = options.execution.device.kind != Device::Kind::cpu;
  return rows.count() * ((schedule.candidates > 0 ? 8 : 0) + (may_use_gpu ? 4 : 0)) +
         store_bytes(rows, schedule, rows.weighted());
}

std::int64_t store_bytes(const Rows& rows, const FitSchedule& schedule, bool weighted) {
  return RowSelector::list_bytes(schedule, weighted) +
         Partition::bytes(rows, schedule, rows.in_host_memory()) + SizeLimits::bytes(schedule) +
         optimum_bytes(schedule);
}

CallNeeds call_needs(const Rows& rows, const Job& job, std::int64_t held,
                     std::int64_t state_bytes) {
  const std::int64_t columns = column_bytes(job.features);
  if (is_wide_and_sparse(job)) {
    held += job.k * std::int64_t{sizeof(WideDistances::Squares)} +
            job.sparse->longest_row * std::int64_t{sizeof(SparseEntry)};
  }
  return {columns + held, columns + HostPass::minimum_bytes(job.scratch_bytes_per_row, state_bytes),
          columns + HostPass::most_bytes(rows, job.threads, state_bytes)};
}

FitOutlook::FitOutlook(const Call& call, const Job& whole, const Options& options,
                       const FitSchedule& schedule)
    : widest(schedule.picks_rows() ? widest_pick(call.rows, whole, schedule) : whole) {
  const Rows& rows = call.rows;
  const FitArrayBytes arrays(whole, schedule, !call.team.alone());
  Job scanned = whole;  // Gathering reads one row, as the smallest scan does.
  scanned.scratch_bytes_per_row =
      std::max(whole.scratch_bytes_per_row, widest.scratch_bytes_per_row);
  needs = call_needs(rows, scanned,
                     arrays.state + arrays.tables + scanned.scratch_bytes_per_row +
                         fit_result_bytes(whole, options),
                     std::max(scan_state_bytes(rows), statistics_state_bytes(whole.sums)));
  needs.state_bytes = arrays.state;
  needs.keeps_arrays_on_host = schedule.has_limits() || is_wide_and_sparse(whole);
  needs.scratch_bytes = arrays.scratch;
  needs.ranked = std::max(whole.k, whole.candidates);
  needs.spilled_to_memory = spilled_to_memory(rows, options, schedule);
  needs.held += needs.spilled_to_memory.value_or(0);
  // Narrow rows that are scaled take less room as they are stored.
  const bool narrow = is_narrow(rows.stored_type());
  if (!rows.on_device() && !rows.is_sparse() &&
      (schedule.picks_rows() ? !schedule.sampled : narrow && whole.scaled)) {
    needs.copy_bytes = saturating_product(
        rows.count(), narrow ? rows.features() * size_of(rows.stored_type()) : rows.row_bytes());
    needs.staged_row_bytes =
        round_up<std::int64_t>(std::max(rows.row_bytes(), whole.scratch_bytes_per_row), 8);
  }
  if (!schedule.picks_rows()) return;

  for (std::int64_t* bytes : {&needs.held, &needs.scanning, &needs.scanning_at_most})
    *bytes += rows.window_bytes();
  if (schedule.sampled) needs.scanning_at_most += whole.threads * HostPass::most_scratch_bytes;
  needs.foreseen = {widest, describe_job(Task::label, rows, whole.k, whole.threads)};
  if (!schedule.sampled) needs.foreseen.back() = whole;  // Finding empty clusters sums all rows.
}

void read_centroids(const Input& input, const ModelData& model, double largest,
                    std::span<double> out) {
  const Rows given = open_rows(input);
  const std::int64_t features = given.features();
  const std::int64_t window = std::min(given.window_rows(), given.count());
  std::vector<double> scratch(window * given.scratch_bytes_per_row() / 8);
  for (std::int64_t first = 0; first < given.count(); first += window) {
    const RowBlock block = given.read(first, std::min(window, given.count() - first),
                                      reinterpret_cast<std::byte*>(scratch.data()));
    with_compute_type(given.type(), [&]<class Row>(Row) {
      std::copy_n(static_cast<const Row*>(block.values), block.count * features,
                  &out[first * features]);
    });
  }
  for (std::int64_t c = 0; c < given.count() && model.metric == Metric::cosine; ++c) {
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

void scale_centroids(std::span<double> values, DataType type, Scaling scaling, std::size_t first) {
  if (!scaling.standardizes()) return;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t f = (first + i) % scaling.means.size();
    values[i] = with_compute_type(type, [&]<class Row>(Row) -> double {
      return standardized<Row>(values[i], scaling.means[f], scaling.scales[f]);
    });
  }
}

void unscale_centroids(std::span<double> values, DataType type, Scaling scaling,
                       std::size_t first) {
  if (!scaling.standardizes()) return;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t f = (first + i) % scaling.means.size();
    values[i] = round_to(type, unscaled(values[i], scaling.means[f], scaling.scales[f], type));
  }
}

}  // namespace tilemeans::detail
