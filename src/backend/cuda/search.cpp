#include "src/backend/cuda/search.hpp"

#include <algorithm>
#include <utility>

#include "kernels/cuda/fused_screen.cuh"

namespace tilemeans::detail {

Search::Search(const Job& job, const GpuPlan& plan, const GpuWorkspace& device,
               const GpuTransferBuffers& transfer, const GpuHostTables& host, Session& session,
               Centroids frame_sample, const std::function<void(std::int64_t)>& poll)
    : plan_(plan),
      device_(device),
      transfer_(transfer),
      session_(session),
      stream_(session.stream),
      poll_(poll),
      padded_features_(static_cast<std::int32_t>(padded_features(job.features))),
      row_count_(job.rows),
      pages_(job, plan, device, host, session.stream, frame_sample) {
  if (plan.method == GpuMethod::cublas)
    session.cublas.value().use_workspace(device.cublas, plan.cublas_bytes);
}

void Search::begin(Centroids centroids, Goal goal, PassCounts* counts) {
  goal_ = goal;
  counts_ = counts;
  uncounted_pairs_ = 0;
  const bool assigns = goal == Goal::labels || goal == Goal::labels_and_distances;
  pages_.begin(centroids, assigns);
  if (pages_.has_new_frame()) prepared_end_ = 0;
  pages_.load(0);
}

const std::int32_t* Search::nearest(const Chunk& chunk, double* distances) {
  if (!plan_.keeps_prepared) prepared_end_ = 0;
  std::int32_t* labels =
      pages_.writes_history() ? device_.last_labels + chunk.first : device_.labels;
  const bool paged = pages_.page_count() > 1;
  for (std::int64_t page = 0; page < pages_.page_count(); ++page) {
    pages_.load(page);
    if (page > 0) poll_(0);
    // Pages come in ascending order, so a tie stays with the lowest index.
    const bool has_distances = page > 0 || goal_ == Goal::lower_distances;
    search_page(chunk, labels, has_distances ? distances : nullptr);
    pace(chunk);
    if (!paged && goal_ == Goal::labels) break;
    check_launch(measure_labels({.rows = chunk.rows,
                                 .centroids = device_.centroids,
                                 .labels = labels,
                                 .only_if_nearer = has_distances,
                                 .distances = distances,
                                 .first_centroid = pages_.first(),
                                 .merged_labels = device_.merged_labels},
                                stream_.get()),
                 "measure_labels");
  }
  return paged ? device_.merged_labels : labels;
}

void Search::add_gains(const Chunk& chunk, const double* distances, const Jury* jury, Limb* gains) {
  if (!plan_.keeps_prepared) prepared_end_ = 0;
  Recheck recheck = narrow_down(chunk, decisions_for(chunk, nullptr, distances));
  recheck.limits = distances;
  check_launch(recheck_gains(recheck, chunk.weights, jury, gains, stream_.get()), "recheck_gains");
  pace(chunk);
}

LaunchLimits Search::launch_limits() const {
  const std::int64_t rows =
      session_.spec.terms_per_launch() / (std::int64_t{pages_.size()} * padded_features_);
  return {session_.spec.multiprocessors,
          static_cast<std::int32_t>(std::clamp<std::int64_t>(rows / rows_per_box, 1, 1 << 17) *
                                    rows_per_box),
          device_.abandoned};
}

void Search::pace(const Chunk& chunk) const {
  // Bringing a row costs as much as a few hundred centroids do, and a launch as some thousand rows.
  const double pairs = (chunk.rows.count + 4096.0) * (pages_.size() + 256.0);
  session_.pace(pairs * padded_features_ * (plan_.method == GpuMethod::direct ? 32 : 1));
}

void Search::search_page(const Chunk& chunk, std::int32_t* labels, const double* ceilings) {
  if (pages_.size() == 1) {
    stream_.fill(labels, chunk.rows.count);
    uncounted_pairs_ += chunk.rows.count;
  } else if (plan_.method == GpuMethod::boxes) {
    search_by_boxes(chunk, labels);
  } else {
    const Decisions decisions = decisions_for(chunk, labels, ceilings);
    check_launch(recheck_nearest(narrow_down(chunk, decisions), device_.finalists, stream_.get()),
                 "recheck_nearest");
    check_launch(choose_finalists(decisions, device_.finalists, stream_.get()), "choose_finalists");
  }
}

Decisions Search::decisions_for(const Chunk& chunk, std::int32_t* labels,
                                const double* ceilings) const {
  const bool pruned = pages_.reads_history() || (goal_ == Goal::gains && device_.lists != nullptr);
  const bool lists_rows = is_screen(plan_.method) || pruned;
  Decisions decisions{.rows = chunk.rows,
                      .centroids = device_.centroids,
                      .order = device_.order,
                      .groups = pages_.layout().groups(),
                      .bounds = pages_.bounds(),
                      .labels = labels,
                      .ceilings = ceilings,
                      .open_groups = lists_rows ? device_.open_groups : nullptr,
                      .lists = device_.lists,
                      .pruned = pruned};
  if (pages_.writes_history()) {
    decisions.upper_bounds = device_.upper_bounds + chunk.first;
    decisions.lower_bounds = plan_.keeps_bounds ? device_.lower_bounds + chunk.first : nullptr;
    decisions.lower_bound_stride = row_count_;
    decisions.centroid_motions = device_.centroid_motions;
    decisions.group_motions = device_.group_motions;
  }
  return decisions;
}

/// Rules out what the history and the screen can, and returns the work that is left.
Recheck Search::narrow_down(const Chunk& chunk, const Decisions& decisions) {
  SegmentWork work{.segments = device_.segments,
                   .segment_count = pages_.segment_count(),
                   .row_count = chunk.rows.count,
                   .lists = nullptr,
                   .list_sizes = nullptr};
  const double* limits = decisions.ceilings;
  if (decisions.open_groups != nullptr)
    stream_.fill(device_.list_sizes, 2 * std::int64_t{max_segments});

  if (decisions.pruned) {
    check_launch(select_groups(decisions, device_.list_sizes, counts_, stream_.get()),
                 "select_groups");
    work.lists = device_.lists;
    work.list_sizes = device_.list_sizes;
  } else {
    uncounted_pairs_ += static_cast<Limb>(chunk.rows.count) * pages_.size();
  }

  if (is_screen(plan_.method)) {
    screen(chunk, work);
    const ScreenOutcome outcome{.leaders = device_.leaders,
                                .row_norms = device_.row_norms + prepared_offset(chunk),
                                .centroid_norms = device_.centroid_norms,
                                .largest_residual = device_.largest_residual,
                                .all_under_ceiling = goal_ == Goal::gains,
                                .limits = device_.limits,
                                .list_sizes = device_.list_sizes + max_segments};
    check_launch(judge_screen(decisions, outcome, stream_.get()), "judge_screen");
    work.lists = device_.lists;
    work.list_sizes = outcome.list_sizes;
    limits = outcome.limits;
  }
  return {.rows = chunk.rows,
          .centroids = device_.centroids,
          .order = device_.order,
          .work = work,
          .limits = limits,
          .scale = pages_.bounds().scale,
          .single_precision = pages_.fits_float(),
          .launches = launch_limits()};
}

bool Search::needs_preparing(const Chunk& chunk) {
  if (chunk.first < prepared_end_) return false;
  prepared_end_ = chunk.first + chunk.rows.count;
  return true;
}

void Search::screen(const Chunk& chunk, const SegmentWork& work) {
  HalfBits* rounded = device_.rounded_rows + prepared_offset(chunk) * padded_features_;
  if (needs_preparing(chunk)) {
    check_launch(round_operands({.source = chunk.rows,
                                 .centre = device_.centre,
                                 .bounds = pages_.bounds(),
                                 .padded_features = padded_features_,
                                 .rounded = rounded,
                                 .norms = device_.row_norms + prepared_offset(chunk)},
                                stream_.get()),
                 "round_operands");
  }
  if (plan_.method == GpuMethod::cublas) {
    screen_with_cublas(rounded, work);
    return;
  }
  check_launch(
      launch_fused_screen({.rows = reinterpret_cast<const __half*>(rounded),
                           .centroids = reinterpret_cast<const __half*>(device_.rounded_centroids),
                           .biases = device_.biases,
                           .padded_features = padded_features_,
                           .work = work,
                           .leaders = device_.leaders,
                           .multiprocessors = session_.spec.multiprocessors},
                          stream_.get()),
      "fused_screen");
}

void Search::screen_with_cublas(const HalfBits* rows, const SegmentWork& work) {
  const bool has_lists = work.lists != nullptr;
  if (has_lists) {
    // cuBLAS takes its shapes from the host: one wait for all of the chunk's tiles.
    stream_.copy(transfer_.list_sizes, work.list_sizes, work.segment_count);
    stream_.copy(transfer_.segments, work.segments, work.segment_count);
    session_.wait();
  }
  const auto tile_rows = static_cast<std::int32_t>(plan_.score_rows);
  const auto tile_columns = static_cast<std::int32_t>(plan_.score_columns);
  for (std::int64_t index = 0; index < work.segment_count; ++index) {
    const Segment segment =
        has_lists ? transfer_.segments[index] : pages_.layout().segment(static_cast<int>(index));
    const std::int32_t listed = has_lists ? transfer_.list_sizes[index] : work.row_count;
    for (std::int32_t first = 0; first < listed; first += tile_rows) {
      ScoreTile tile{.products = device_.scores,
                     .rows = std::min(tile_rows, listed - first),
                     .columns = 0,
                     .biases = device_.biases,
                     .first_position = segment.first,
                     .carries = false,
                     .list = nullptr,
                     .leaders = device_.leaders + std::int64_t{segment.group} * work.row_count};
      const HalfBits* operand = device_.gathered_rows;
      if (listed == work.row_count) {
        operand = rows + std::int64_t{first} * padded_features_;
        tile.leaders += first;
      } else {
        tile.list = work.lists + index * work.row_count + first;
        check_launch(gather_operands(rows, tile.list, tile.rows, padded_features_,
                                     device_.gathered_rows, stream_.get()),
                     "gather_operands");
      }
      for (std::int32_t done = 0; done < segment.count; done += tile_columns) {
        tile.columns = std::min(tile_columns, segment.count - done);
        tile.first_position = segment.first + done;
        tile.carries = done > 0;
        session_.cublas.value().multiply(
            operand, tile.rows,
            device_.rounded_centroids + std::int64_t{tile.first_position} * padded_features_,
            tile.columns, padded_features_, device_.scores);
        check_launch(reduce_score_tile(tile, stream_.get()), "reduce_score_tile");
      }
    }
  }
}

void Search::search_by_boxes(const Chunk& chunk, std::int32_t* labels) {
  const std::int64_t offset = prepared_offset(chunk);
  const std::int64_t first_box =
      offset / plan_.chunk_rows * ceil_div<std::int64_t>(plan_.chunk_rows, rows_per_box);
  std::int32_t* order = device_.row_order + offset;
  double* boxes = device_.row_boxes + first_box * 2 * chunk.rows.features;
  if (needs_preparing(chunk)) {
    check_launch(make_spatial_keys(chunk.rows, device_.centre, pages_.bounds().scale,
                                   device_.sort.keys[0], order, stream_.get()),
                 "make_spatial_keys");
    if (chunk.rows.count > rows_per_box) {
      check_launch(sort_by_key(device_.sort, order, chunk.rows.count, 32, stream_.get()),
                   "cub::DeviceRadixSort::SortPairs");
    }
    check_launch(make_boxes(chunk.rows, order, rows_per_box, boxes, stream_.get()), "make_boxes");
  }
  check_launch(search_boxes({.rows = chunk.rows,
                             .row_order = order,
                             .row_boxes = boxes,
                             .centroids = device_.centroids,
                             .centroid_count = pages_.size(),
                             .centroid_order = device_.order,
                             .centroid_boxes = device_.centroid_boxes,
                             .labels = labels,
                             .counters = counts_,
                             .launches = launch_limits()},
                            stream_.get()),
               "search_boxes");
}

}  // namespace tilemeans::detail
