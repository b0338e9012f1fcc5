#include "src/backend/cuda/plan/gpu_workspace.hpp"

#include <algorithm>

namespace tilemeans::detail {
namespace {

/// All of a page's centroids, then, with a history, those that moved. Each group is padded.
std::int64_t position_capacity(const GpuPlan& plan) {
  return round_up<std::int64_t>(plan.page_centroids, screen_position_multiple) *
         (plan.keeps_history ? 2 : 1);
}

std::int64_t centroid_box_count(const GpuPlan& plan) {
  return ceil_div<std::int64_t>(plan.page_centroids, centroids_per_box);
}

/// A job of one chunk needs no second buffer.
int chunk_slots(const Job& job, const GpuPlan& plan) { return plan.chunk_rows < job.rows ? 2 : 1; }

}  // namespace

std::int64_t padded_features(std::int64_t features) {
  return round_up<std::int64_t>(features, screen_feature_multiple);
}

std::int64_t device_row_bytes(const Job& job) {
  return saturating_product(job.features, job.stored_type == DataType::float64 ? 8 : 4);
}

std::int64_t staged_row_bytes(const Job& job) {
  return round_up<std::int64_t>(std::max(device_row_bytes(job), job.scratch_bytes_per_row), 8);
}

GpuWorkspace::GpuWorkspace(const Job& job, const GpuPlan& plan, Arena& arena) {
  take_rows(job, plan, arena);
  centroids = arena.take<double>(plan.page_centroids, job.features);
  if (job.task == Task::transform) {
    distances = arena.take<double>(plan.chunk_rows, plan.page_centroids);
    return;
  }
  centre = arena.take<double>(job.features);
  labels = arena.take<std::int32_t>(plan.chunk_rows);
  merged_labels = arena.take<std::int32_t>(plan.chunk_rows);
  distances = arena.take<double>(plan.chunk_rows);
  counters = arena.take<PassCounters>(1);
  take_groups(job, plan, arena);
  if (is_screen(plan.method)) take_screen(job, plan, arena);
  if (plan.method == GpuMethod::boxes) take_boxes(job, plan, arena);
  if (job.task == Task::fit) take_fit(job, plan, arena);
}

void GpuWorkspace::take_rows(const Job& job, const GpuPlan& plan, Arena& arena) {
  if (plan.supply == RowSupply::resident) {
    rows[0] = arena.take<std::byte>(job.rows, device_row_bytes(job));
  } else if (plan.supply == RowSupply::chunked) {
    const int slots = job.place == RowPlace::device_view ? 1 : chunk_slots(job, plan);
    for (int slot = 0; slot < slots; ++slot) {
      rows[slot] = arena.take<std::byte>(plan.chunk_rows, device_row_bytes(job));
    }
  }
  if (!job.plain_view) {
    means = arena.take<double>(job.features);
    scales = arena.take<double>(job.features);
  }
}

void GpuWorkspace::take_groups(const Job& job, const GpuPlan& plan, Arena& arena) {
  order = arena.take<std::int32_t>(position_capacity(plan));
  segments = arena.take<Segment>(max_segments);
  if (plan.method == GpuMethod::boxes) return;
  finalists = arena.take<Finalist>(plan.chunk_rows, plan.groups);
  if (is_screen(plan.method) || plan.keeps_history) {
    open_groups = arena.take<OpenGroups>(plan.chunk_rows);
    lists = arena.take<std::int32_t>(plan.chunk_rows * plan.groups, plan.keeps_history ? 2 : 1);
    list_sizes = arena.take<std::int32_t>(max_segments, 2);
  }
  if (plan.keeps_history) {
    centroid_motions = arena.take<CentroidMotion>(plan.page_centroids);
    group_motions = arena.take<GroupMotion>(max_groups);
    last_labels = arena.take<std::int32_t>(job.rows);
    upper_bounds = arena.take<float>(job.rows);
  }
  if (plan.keeps_bounds) lower_bounds = arena.take<float>(job.rows, plan.groups);
}

void GpuWorkspace::take_screen(const Job& job, const GpuPlan& plan, Arena& arena) {
  const std::int64_t width = padded_features(job.features);
  const std::int64_t prepared = plan.keeps_prepared ? job.rows : plan.chunk_rows;
  rounded_centroids = arena.take<HalfBits>(position_capacity(plan), width);
  biases = arena.take<float>(position_capacity(plan));
  centroid_norms = arena.take<RoundedNorms>(position_capacity(plan));
  largest_residual = arena.take<float>(1);
  rounded_rows = arena.take<HalfBits>(prepared, width);
  row_norms = arena.take<RoundedNorms>(prepared);
  leaders = arena.take<Leaders>(plan.chunk_rows, plan.groups);
  limits = arena.take<double>(plan.chunk_rows);
  if (plan.method != GpuMethod::cublas) return;
  if (plan.keeps_history) gathered_rows = arena.take<HalfBits>(plan.score_rows, width);
  scores = arena.take<float>(plan.score_rows, plan.score_columns);
  cublas = arena.take<std::byte>(plan.cublas_bytes);
}

void GpuWorkspace::take_boxes(const Job& job, const GpuPlan& plan, Arena& arena) {
  const std::int64_t chunks = plan.keeps_prepared ? ceil_div(job.rows, plan.chunk_rows) : 1;
  const auto boxes = ceil_div<std::int64_t>(plan.chunk_rows, rows_per_box);
  centroid_boxes = arena.take<double>(centroid_box_count(plan), 2 * job.features);
  row_order = arena.take<std::int32_t>(plan.keeps_prepared ? job.rows : plan.chunk_rows);
  row_boxes = arena.take<double>(chunks, boxes * 2 * job.features);
  for (std::uint32_t*& keys : sort_keys) keys = arena.take<std::uint32_t>(plan.chunk_rows);
  sort_values = arena.take<std::int32_t>(plan.chunk_rows);
  // CUB wants digit histograms and, for each tile of thousands of keys, 256 counters.
  sort_scratch_bytes = (std::int64_t{32} << 10) + 2 * plan.chunk_rows;
  sort_scratch = arena.take<std::byte>(sort_scratch_bytes);
}

void GpuWorkspace::take_fit(const Job& job, const GpuPlan& plan, Arena& arena) {
  if (job.weighted && plan.keeps_row_state) {
    weights[0] = arena.take<double>(job.rows);
  } else if (job.weighted) {
    for (int slot = 0; slot < chunk_slots(job, plan); ++slot) {
      weights[slot] = arena.take<double>(plan.chunk_rows);
    }
  }
  gains = arena.take<unsigned long long>(std::min(job.candidates, plan.page_centroids));
  if (!plan.keeps_sums) return;
  summed_labels = arena.take<std::int32_t>(plan.keeps_row_state ? job.rows : plan.chunk_rows);
  sums = arena.take<Limb>(job.k, job.sums.record_limbs());
  touched = arena.take<std::uint8_t>(job.k);
}

GpuTransferBuffers::GpuTransferBuffers(const Job& job, const GpuPlan& plan, Arena& arena) {
  const bool fit = job.task == Task::fit;
  const bool transform = job.task == Task::transform;
  for (int slot = 0; slot < (plan.staging_rows < job.rows ? 2 : 1); ++slot) {
    if (job.place != RowPlace::device_view) {
      rows[slot] = arena.take<std::byte>(plan.staging_rows, staged_row_bytes(job));
    }
    if (fit && job.weighted) weights[slot] = arena.take<double>(plan.staging_rows);
  }
  for (int slot = 0; slot < chunk_slots(job, plan); ++slot) {
    distances[slot] = arena.take<double>(plan.chunk_rows, transform ? job.k : 1);
    if (!transform) labels[slot] = arena.take<std::int32_t>(plan.chunk_rows);
    if (fit && !plan.keeps_row_state) {
      summed_labels[slot] = arena.take<std::int32_t>(plan.chunk_rows);
    }
  }
  counters = arena.take<PassCounters>(1);
}

GpuHostTables::GpuHostTables(const Job& job, const GpuPlan& plan, Arena& arena) {
  if (job.task == Task::transform) return;
  const bool boxes = plan.method == GpuMethod::boxes;
  centre = arena.take<double>(job.features);
  proposed_centre = arena.take<double>(job.features);
  order = arena.take<std::int32_t>(position_capacity(plan));
  if (boxes) centroid_boxes = arena.take<double>(centroid_box_count(plan), 2 * job.features);
  if (plan.keeps_history || (boxes && plan.keeps_prepared)) {
    last_centroids = arena.take<double>(job.k, job.features);
    centroid_motions = arena.take<CentroidMotion>(job.k);
  }
  if (plan.keeps_sums) {
    touched = arena.take<std::uint8_t>(job.k);
  } else if (job.task == Task::fit) {
    row_scratch = arena.take<std::byte>(plan.staging_rows, job.scratch_bytes_per_row);
  }
}

}  // namespace tilemeans::detail
