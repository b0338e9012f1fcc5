#include "src/backend/cpu/plan/cpu_plan.hpp"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "src/backend/cpu/plan/cpu_workspace.hpp"
#include "src/backend/cpu/plan/screen_workspace.hpp"
#include "src/data/rows.hpp"

namespace tilemeans::detail {
namespace {

constexpr std::int64_t mebibyte = 1 << 20;

FirstLevel first_level_of(const Tuning& tuning) {
  return tuning.method == "prefix"   ? FirstLevel::prefix
         : tuning.method == "int8"   ? FirstLevel::bytes
         : tuning.method == "int16"  ? FirstLevel::grid
         : tuning.method == "folded" ? FirstLevel::folded_grid
                                     : FirstLevel::by_trial;
}

void allow_for_trial(const Job& job, CpuPlan& plan) {
  if (plan.method != CpuMethod::screen || job.serves) return;
  const std::int64_t centroids = std::max(job.k, job.candidates);
  const bool is_forced =
      plan.first_level == FirstLevel::prefix || plan.first_level == FirstLevel::bytes;
  plan.has_trial = is_forced || (job.rows >= 1024 && centroids >= strip_centroids);
  plan.has_bytes = plan.has_trial && job.features <= most_byte_features &&
                   (is_forced || (plan.first_level == FirstLevel::by_trial && job.features >= 16 &&
                                  job.k > panel_centroids));
}

CpuMethod choose_method(const Job& job, const Tuning& tuning) {
  const bool few_features = job.features <= most_leaf_features;
  if (job.task == Task::transform || tuning.method == "exact") return CpuMethod::exact;
  if (tuning.method == "screen" || first_level_of(tuning) != FirstLevel::by_trial)
    return CpuMethod::screen;
  if (tuning.method == "boxes" && few_features) return CpuMethod::boxes;
  // Rounding or sorting a row costs about as much as four distances, and a fit does it only once.
  if (job.k <= (job.task == Task::fit ? 1 : 4) || job.k <= 2 * job.listed ||
      saturating_product(job.rows, job.k) <= 1024) {
    return CpuMethod::exact;
  }
  // A batch is sorted for one pass, and in four dimensions its few leaves are too wide to repay
  // that.
  if (job.features == 4 && job.task == Task::fit && job.one_pass && job.rows / job.k < 256)
    return CpuMethod::screen;
  // The boxes keep a list by insertion.
  return few_features && job.listed <= leaf_rows ? CpuMethod::boxes : CpuMethod::screen;
}

std::int64_t row_bytes(const Job& job) {
  return job.features * size_of(compute_type(job.stored_type));
}

std::int64_t best_block_rows(const Job& job, CpuMethod method) {
  if (job.task == Task::transform) {
    return std::clamp<std::int64_t>(mebibyte / (8 * job.k + row_bytes(job)), 1, 1024);
  }
  // A spatial order needs many rows to be tight; a screen's block should stay in the L2 cache.
  const bool boxes = method == CpuMethod::boxes;
  const std::int64_t most =
      boxes
          ? (1 << 18) / (1 + job.listed / 4)
          : std::clamp<std::int64_t>(3 * mebibyte / 8 / (job.features + 16 * job.listed), 32, 2048);
  const std::int64_t share =
      ceil_div<std::int64_t>(job.rows, (boxes ? 2 : 8) * std::int64_t{job.threads});
  return std::min(most, std::max<std::int64_t>(share, boxes ? 4096 : 256));
}

void set_tiles(const Job& job, CpuPlan& plan, std::int64_t block_rows, int workers) {
  const std::int64_t rows = std::max<std::int64_t>(job.rows, 1);
  const int index_bits = plan.method == CpuMethod::screen ? 15 : SortedRows::place_bits;
  const std::int64_t most = std::int64_t{1} << index_bits;
  plan.block_rows = round_up(std::clamp<std::int64_t>(block_rows, 1, std::min(rows, most)),
                             row_multiple(plan.method));
  const std::int64_t blocks = ceil_div(rows, plan.block_rows);
  plan.workers = static_cast<int>(std::min<std::int64_t>(workers, blocks));
  const bool small_blocks = plan.block_rows <= 4096 && job.task != Task::transform;
  plan.wave_blocks =
      plan.workers == 1
          ? 1
          : std::min<std::int64_t>(blocks, std::int64_t{plan.workers} * (small_blocks ? 16 : 1));
}

/// Bounds take at most a quarter of the rows' size and 80 MiB more.
std::int64_t best_group_size(const Job& job) {
  const std::int64_t per_row =
      row_bytes(job) / 4 + 80 * mebibyte / std::max<std::int64_t>(job.rows, 1);
  const std::int64_t groups =
      std::clamp<std::int64_t>(per_row / 2, 1, job.settles_at_once ? 16 : 256);
  return round_up<std::int64_t>(ceil_div(job.k, groups), 64);
}

CpuPlan roomiest_plan(const Job& job, const Tuning& tuning) {
  CpuPlan plan;
  plan.method = choose_method(job, tuning);
  plan.first_level = first_level_of(tuning);
  plan.byte_kernel = tuning.byte_kernel;
  allow_for_trial(job, plan);
  plan.bound_scale = tuning.bound_scale;
  set_tiles(job, plan, tuning.row_tile > 0 ? tuning.row_tile : best_block_rows(job, plan.method),
            job.threads);
  plan.group_size = tuning.centroid_tile > 0 ? round_up<std::int64_t>(tuning.centroid_tile, 64)
                                             : best_group_size(job);
  if (job.task == Task::fit && !job.one_pass) {
    // Narrow rows in memory are converted on each pass, which beats a copy several times their
    // size.
    const bool narrow_view =
        job.place == RowPlace::host_view && job.stored_type != compute_type(job.stored_type);
    plan.caches_rows = job.scratch_bytes_per_row > 0 && !narrow_view;
    plan.keeps_prepared = plan.method == CpuMethod::boxes ||
                          (plan.method == CpuMethod::screen && !job.settles_at_once);
    if (plan.method != CpuMethod::exact && !tuning.no_pruning && job.listed == 0)
      plan.history = History::in_memory;
  }
  return plan;
}

/// Every plan worth trying, fastest first. The last is the smallest.
std::vector<CpuPlan> ladder(const Job& job, bool may_spill, const Tuning& tuning) {
  const CpuPlan roomiest = roomiest_plan(job, tuning);
  std::vector<CpuPlan> plans{roomiest};
  CpuPlan plan = roomiest;
  const auto add = [&](Rung rung) {
    const bool rereads =
        job.place != RowPlace::host_view && job.task == Task::fit && !plan.caches_rows;
    plan.summary.rung = plan.history == History::on_disk ? Rung::spilled
                        : rereads                        ? Rung::streamed
                                                         : rung;
    plans.push_back(plan);
  };
  const auto add_smaller_tiles = [&](std::int64_t fewest_rows, int fewest_workers) {
    while (plan.block_rows / 2 >= fewest_rows || plan.workers > fewest_workers) {
      const bool halve_rows =
          plan.block_rows / 2 >=
          std::max<std::int64_t>(fewest_rows, plan.workers > fewest_workers ? 128 : 1);
      set_tiles(job, plan, plan.block_rows / (halve_rows ? 2 : 1),
                halve_rows ? plan.workers : plan.workers / 2);
      add(Rung::tiled);
    }
  };

  plan.caches_rows = false;
  add(Rung::lean);
  // With few centroids, bytes save less than a copy and bounds do.
  if (job.k <= 256 && std::exchange(plan.has_bytes, false)) add(Rung::lean);
  plan.keeps_prepared = false;
  // Labels kept by the boxes are in spatial order, so they go with it.
  if (plan.method == CpuMethod::boxes) plan.history = History::none;
  add(Rung::lean);
  if (plan.history == History::in_memory) {
    for (int halving = 0; halving < 2 && plan.group_size < job.k; ++halving) {
      plan.group_size *= 2;
      add(Rung::lean);
    }
    if (may_spill && job.rows > 8 * plan.block_rows) {
      plan.history = History::on_disk;
      plan.group_size = roomiest.group_size;
      add(Rung::spilled);
      add_smaller_tiles(256, plan.workers);
      set_tiles(job, plan, roomiest.block_rows, job.threads);
    }
    plan.history = History::none;
    add(Rung::lean);
  }
  if (std::exchange(plan.has_bytes, false)) add(Rung::lean);
  add_smaller_tiles(row_multiple(plan.method), 1);
  plan.has_trial = false;
  set_tiles(job, plan, 1, 1);
  add(Rung::tiled);
  return plans;
}

/// The same for sparse rows, which are never copied.
std::vector<CpuPlan> sparse_ladder(const Job& job, const Tuning& tuning) {
  CpuPlan plan;
  plan.method = CpuMethod::sparse;
  plan.bound_scale = tuning.bound_scale;
  const std::int64_t answer_bytes = job.task == Task::transform ? 8 * job.k : 16 * job.listed + 12;
  const std::int64_t block_rows = std::clamp<std::int64_t>(mebibyte / answer_bytes, 1, 512);
  set_tiles(job, plan, tuning.row_tile > 0 ? tuning.row_tile : block_rows, job.threads);
  // Means of rows have no more non-zeros than those, but a model's centroids may.
  const std::int64_t values = saturating_product(most_centroids(job), job.features);
  plan.indexed_values = std::min(values, std::max<std::int64_t>(job.sparse->entries, 1 << 16));
  if (job.task == Task::fit && !job.one_pass && !tuning.no_pruning && job.listed == 0)
    plan.history = History::in_memory;

  std::vector<CpuPlan> plans{plan};
  plan.summary.rung = Rung::lean;
  plan.history = History::none;
  plans.push_back(plan);
  while (plan.indexed_values > 0) {
    plan.indexed_values /= 2;
    plans.push_back(plan);
  }
  plan.summary.rung = Rung::tiled;
  while (plan.block_rows > 1 || plan.workers > 1) {
    const bool halve_rows = plan.workers == 1 || plan.block_rows > 64;
    set_tiles(job, plan, plan.block_rows / (halve_rows ? 2 : 1),
              plan.workers / (halve_rows ? 1 : 2));
    plans.push_back(plan);
  }
  return plans;
}

const char* name_of(CpuMethod method) {
  switch (method) {
    case CpuMethod::exact: return "exact";
    case CpuMethod::screen: return "screen";
    case CpuMethod::boxes: return "boxes";
    default: return "sparse";
  }
}

}  // namespace

CpuPlan plan_cpu(const Job& job, std::int64_t budget, bool may_spill, const Tuning& tuning) {
  const std::vector<CpuPlan> plans =
      job.sparse ? sparse_ladder(job, tuning) : ladder(job, may_spill, tuning);
  const std::int64_t minimum = cpu_peak_bytes(job, plans.back());
  CpuPlan plan = *std::ranges::find_if(plans, [&](const CpuPlan& candidate) {
    return cpu_peak_bytes(job, candidate) <= std::max(budget, minimum);
  });

  Plan& summary = plan.summary;
  summary.method = name_of(plan.method);
  summary.threads = plan.workers;
  summary.row_tile = plan.block_rows;
  summary.centroid_tile =
      plan.method == CpuMethod::screen ? std::min<std::int64_t>(job.k, 64) : job.k;
  summary.bound_groups = bound_groups(job, plan);
  summary.peak_host_bytes = cpu_peak_bytes(job, plan);
  summary.minimum_host_bytes = minimum;
  return plan;
}

}  // namespace tilemeans::detail
