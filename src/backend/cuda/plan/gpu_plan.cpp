#include "src/backend/cuda/plan/gpu_plan.hpp"

#include <algorithm>
#include <optional>

#include "src/backend/cuda/plan/gpu_workspace.hpp"
#include "src/data/rows.hpp"

namespace tilemeans::detail {
namespace {

constexpr std::int64_t kib = 1024;
constexpr std::int64_t mib = 1024 * kib;

/// Beyond this the bound on the tensor cores' accumulation is too wide to decide anything.
constexpr std::int64_t max_screen_features = 65536;

/// Positions are 32-bit, and a history doubles them.
constexpr std::int64_t max_page_centroids = std::int64_t{1} << 29;
constexpr std::int64_t max_chunk_rows = std::int64_t{1} << 24;
constexpr std::int64_t smallest_tile = screen_position_multiple;

/// The optional memory of a fit, in the order in which it is given up.
enum class Extras { all, no_bounds, no_prepared, no_history, none };

bool suits(GpuMethod method, const Job& job) {
  if (job.task == Task::transform) return method == GpuMethod::direct;
  if (method == GpuMethod::boxes) return job.features <= max_box_features;
  return method == GpuMethod::direct || job.features <= max_screen_features;
}

std::optional<GpuMethod> forced_method(const Job& job, const GpuSpec& spec, const Tuning& tuning) {
  for (const GpuMethod method : gpu_methods) {
    if (tuning.method == to_string(method) && spec.offers(method) && suits(method, job)) {
      return method;
    }
  }
  return std::nullopt;
}

GpuMethod fastest_method(const Job& job, const GpuSpec& spec) {
  const auto usable = [&](GpuMethod method) { return spec.offers(method) && suits(method, job); };
  // Sorting a small batch costs more than it saves.
  if (job.features <= 4 && !job.serves && usable(GpuMethod::boxes)) return GpuMethod::boxes;
  // Padded to a whole tensor-core step, so few features gain nothing from a screen.
  if (job.features <= 8) return GpuMethod::direct;
  if (usable(GpuMethod::fused)) return GpuMethod::fused;
  // Starting cuBLAS takes longer than a small job does.
  const std::int64_t work = saturating_product(saturating_product(job.rows, job.k), job.features);
  return usable(GpuMethod::cublas) && work >= 256 * mib ? GpuMethod::cublas : GpuMethod::direct;
}

/// Walks down the ladder for one method.
class PlanSearch {
 public:
  PlanSearch(const Residents& residents, const Job& job, const GpuSpec& spec, const Tuning& tuning,
             GpuMethod method, std::int64_t device_budget, std::int64_t host_budget)
      : residents_(residents),
        job_(as_met_on_gpu(job, residents)),
        spec_(spec),
        tuning_(tuning),
        method_(method),
        device_budget_(device_budget),
        host_budget_(host_budget),
        whole_page_(
            std::clamp<std::int64_t>(std::max(job.k, job.candidates), 1, max_page_centroids)) {}

  std::optional<GpuPlan> fastest() const {
    if (job_.k <= whole_page_) {
      if (auto plan = unstreamed()) return plan;
      if (auto plan = streamed()) return plan;
    }
    return residents_.has_arrays() ? std::nullopt : paged();
  }

  GpuPlan smallest() const {
    GpuPlan plan = shaped(smallest_chunk(), std::min(whole_page_, smallest_tile), 0);
    plan.spills_labels = job_.task == Task::fit && plan.chunk_rows < job_.rows;
    return summarised(plan, plan.spills_labels ? Rung::spilled : Rung::paged);
  }

 private:
  /// Rows cross the bus at most once.
  std::optional<GpuPlan> unstreamed() const {
    const std::int64_t largest = largest_chunk(whole_page_);
    const bool fit = job_.task == Task::fit;
    // Below this, launches are too small to fill a GPU and streaming larger chunks is faster.
    const std::int64_t floor = std::min<std::int64_t>(1024, largest / 8);
    for (std::int64_t chunk = largest; chunk >= std::max(floor, smallest_chunk()); chunk /= 2) {
      for (const Extras extras : {Extras::all, Extras::no_bounds, Extras::no_prepared}) {
        GpuPlan plan = shaped(chunk, whole_page_, host_budget_);
        if (fit) keep(extras, plan);
        // Converting a device view again costs little, so that copy is optional too.
        const bool copies = job_.place != RowPlace::device_view || extras != Extras::no_prepared;
        if (fit && copies && !job_.one_pass && plan.supply == RowSupply::chunked)
          plan.supply = RowSupply::resident;
        const Rung full_tiles = extras == Extras::all ? Rung::resident : Rung::lean;
        if (auto fitted = within_budgets(plan, chunk < largest ? Rung::tiled : full_tiles)) {
          return fitted;
        }
      }
    }
    return std::nullopt;
  }

  std::optional<GpuPlan> streamed() const {
    const std::int64_t largest = largest_chunk(whole_page_);
    const std::int64_t floor = std::min<std::int64_t>(256, largest / 32);
    const bool fit = job_.task == Task::fit;
    for (std::int64_t chunk = largest; chunk >= std::max(floor, smallest_chunk()); chunk /= 2) {
      for (const Extras extras :
           {Extras::all, Extras::no_bounds, Extras::no_history, Extras::none}) {
        if (extras == Extras::none && residents_.has_arrays()) continue;
        GpuPlan plan = shaped(chunk, whole_page_, host_budget_);
        if (fit) keep(extras, plan);
        plan.keeps_prepared = false;
        if (auto fitted = within_budgets(plan, fit ? Rung::streamed : Rung::tiled)) return fitted;
      }
    }
    return std::nullopt;
  }

  /// Every chunk uploads every page, so rows get the larger share of the memory.
  std::optional<GpuPlan> paged() const {
    for (std::int64_t chunk = largest_chunk(smallest_tile);; chunk /= 2) {
      chunk = std::max(chunk, smallest_chunk());
      for (std::int64_t page = whole_page_;; page = round_up(page / 2, smallest_tile)) {
        if (chunk <= largest_chunk(page)) {
          if (auto plan = within_budgets(shaped(chunk, page, host_budget_), Rung::paged))
            return plan;
        }
        if (page <= std::max(smallest_tile, chunk / 4)) break;
      }
      if (chunk == smallest_chunk()) return std::nullopt;
    }
  }

  std::int64_t smallest_chunk() const {
    const std::int64_t rows = job_.task == Task::transform ? 1 : smallest_tile;
    return std::clamp<std::int64_t>(tuning_.row_tile > 0 ? std::min(tuning_.row_tile, rows) : rows,
                                    1, std::max<std::int64_t>(job_.rows, 1));
  }

  std::int64_t largest_chunk(std::int64_t page) const {
    std::int64_t rows = std::min(tuning_.row_tile, max_chunk_rows);
    if (rows <= 0) {
      // A screen takes a chunk in one launch, which is short on a slow card too.
      const std::int64_t work = job_.task == Task::transform
                                    ? 2 * spec_.terms_per_launch()
                                    : std::int64_t{1} << (method_ == GpuMethod::direct ? 36 : 41);
      rows = std::min(method_ == GpuMethod::boxes ? mib : 256 * kib,
                      work / saturating_product(page, std::max<std::int64_t>(job_.features, 16)));
      rows = std::min(rows, 256 * mib / device_row_bytes(job_));
      const std::int64_t host_bytes = job_.task == Task::transform ? 16 * job_.k : 32;
      rows = std::min(rows, std::min(host_budget_ / 4, 64 * mib) / host_bytes);
      if (rows > rows_per_box) rows -= rows % rows_per_box;
    }
    return std::max(std::min(rows, job_.rows), smallest_chunk());
  }

  /// A plan with these tiles that keeps nothing between passes.
  GpuPlan shaped(std::int64_t chunk, std::int64_t page, std::int64_t host_budget) const {
    GpuPlan plan{
        .residents = residents_, .method = method_, .chunk_rows = chunk, .page_centroids = page};
    plan.bound_scale = tuning_.bound_scale;
    plan.orders_centroids = method_ == GpuMethod::boxes && page == whole_page_;
    if (job_.place == RowPlace::device_view && job_.plain_view) plan.supply = RowSupply::in_place;
    const std::int64_t staging = std::clamp(host_budget / 8, smallest_staging_bytes, 8 * mib);
    plan.staging_rows = std::clamp<std::int64_t>(staging / staged_row_bytes(job_), 1, chunk);

    // A row costs some 40 bytes of traffic per group, which 2^16 multiply-adds hide.
    const std::int64_t width = padded_features(job_.features);
    const std::int64_t members = tuning_.centroid_tile > 0
                                     ? tuning_.centroid_tile
                                     : std::max<std::int64_t>(128, 65536 / width);
    const std::int64_t group_size = round_up(members, smallest_tile);
    plan.groups = static_cast<int>(std::min<std::int64_t>(ceil_div(page, group_size), max_groups));

    if (method_ == GpuMethod::cublas) {
      // Scores and gathered rows are read back at once, so they get half of the L2 cache.
      const std::int64_t widest = tuning_.centroid_tile > 0 ? group_size : 2048;
      plan.score_columns =
          std::min(round_up(ceil_div<std::int64_t>(page, plan.groups), smallest_tile), widest);
      const std::int64_t rows = spec_.l2_bytes / 2 / (4 * plan.score_columns + 2 * width);
      plan.score_rows = std::min(chunk, std::max(rows - rows % smallest_tile, smallest_tile));
      plan.cublas_bytes = std::clamp(4 * plan.score_rows * plan.score_columns, 16 * kib,
                                     spec_.compute_capability >= 90 ? 32 * mib : 4 * mib);
    }
    return plan;
  }

  void keep(Extras extras, GpuPlan& plan) const {
    const bool prunes = !tuning_.no_pruning && !job_.one_pass && method_ != GpuMethod::boxes;
    plan.keeps_sums = true;
    plan.keeps_row_state = extras < Extras::none;
    plan.keeps_history = prunes && extras < Extras::no_history;
    plan.keeps_prepared =
        method_ != GpuMethod::direct && !job_.one_pass && extras < Extras::no_prepared;
    plan.keeps_bounds = prunes && is_screen(method_) && extras == Extras::all;
    if (plan.keeps_bounds) plan.orders_centroids = true;
  }

  std::optional<GpuPlan> within_budgets(GpuPlan plan, Rung rung) const {
    plan = summarised(plan, rung);
    if (plan.summary.peak_device_bytes > device_budget_) return std::nullopt;
    if (plan.summary.peak_host_bytes > host_budget_ && holds_host_labels(plan)) {
      plan.spills_labels = true;
      plan = summarised(plan, Rung::spilled);
    }
    if (plan.summary.peak_host_bytes > host_budget_) return std::nullopt;
    return plan;
  }

  bool holds_host_labels(const GpuPlan& plan) const {
    return job_.task == Task::fit && !plan.keeps_row_state && !plan.spills_labels;
  }

  GpuPlan summarised(GpuPlan plan, Rung rung) const {
    const ProbeBytes probe(Probe(job_, plan));
    plan.workspace_bytes = std::max(bytes_of<GpuWorkspace>(job_, plan), probe.device);
    plan.transfer_bytes = std::max(
        {bytes_of<GpuTransferBuffers>(job_, plan), probe.pinned, 2 * residents_.staging_bytes});
    const ResidentBytes resident(residents_, job_.features);
    const std::int64_t host_bytes =
        plan.transfer_bytes + resident.host + bytes_of<GpuHostTables>(job_, plan) +
        (holds_host_labels(plan) ? saturating_product(job_.rows, 4) : 0);
    plan.summary = {
        .device = Device::cuda(spec_.ordinal),
        .rung = rung,
        .method = std::string(to_string(method_)),
        .threads = job_.threads,
        .row_tile = plan.chunk_rows,
        .centroid_tile = method_ == GpuMethod::cublas ? plan.score_columns : plan.page_centroids,
        .bound_groups = plan.keeps_bounds ? plan.groups : 0,
        .peak_host_bytes = std::min(host_bytes, too_many_bytes),
        .peak_device_bytes = std::min(plan.workspace_bytes + resident.device, too_many_bytes)};
    return plan;
  }

  Residents residents_;
  Job job_;
  const GpuSpec& spec_;
  const Tuning& tuning_;
  GpuMethod method_;
  std::int64_t device_budget_;
  std::int64_t host_budget_;
  std::int64_t whole_page_;
};

}  // namespace

std::string_view to_string(GpuMethod method) {
  constexpr std::array<std::string_view, gpu_methods.size()> names{"fused", "cublas", "direct",
                                                                   "boxes"};
  return names[static_cast<std::size_t>(method)];
}

GpuPlan plan_gpu(const Job& job, const GpuSpec& spec, std::int64_t device_budget,
                 std::int64_t host_budget, const Tuning& tuning) {
  const std::optional<GpuMethod> forced = forced_method(job, spec, tuning);
  const PlanSearch preferred({}, job, spec, tuning, forced.value_or(fastest_method(job, spec)),
                             device_budget, host_budget);
  const PlanSearch frugal({}, job, spec, tuning, forced.value_or(GpuMethod::direct), device_budget,
                          host_budget);
  const GpuPlan smallest = frugal.smallest();

  std::optional<GpuPlan> fitted;
  if (device_budget >= smallest.summary.peak_device_bytes &&
      host_budget >= smallest.summary.peak_host_bytes) {
    fitted = preferred.fastest();
    if (!fitted) fitted = frugal.fastest();
  }
  GpuPlan plan = fitted.value_or(smallest);
  plan.summary.minimum_device_bytes = smallest.summary.peak_device_bytes;
  plan.summary.minimum_host_bytes = smallest.summary.peak_host_bytes;
  return plan;
}

std::optional<GpuPlan> plan_gpu_beside(const Residents& residents, const Job& job,
                                       const GpuSpec& spec, std::int64_t device_budget,
                                       std::int64_t host_budget, const Tuning& tuning) {
  const GpuMethod method = forced_method(job, spec, tuning).value_or(fastest_method(job, spec));
  return PlanSearch(residents, job, spec, tuning, method, device_budget, host_budget).fastest();
}

Job as_met_on_gpu(Job job, const Residents& residents) {
  const bool has_copy = job.of_call && residents.row_bytes > 0;
  if (has_copy && !job.picked_from) {
    job.plain_view = true;
    job.stored_type = compute_type(job.stored_type);
  }
  if (has_copy || job.picked_from == RowPlace::device_view) job.place = RowPlace::device_view;
  return job;
}

Probe::Probe(const Job& met, const GpuPlan& real)
    : plan(real), converts(met.serves || (met.place == RowPlace::device_view && !met.plain_view)) {
  // Two groups, the second one padded, and features that end inside a second tensor-core step.
  const bool wide = real.method == GpuMethod::fused && met.features > most_resident_features;
  const std::int64_t features = wide                     ? most_resident_features + 3
                                : is_screen(real.method) ? 35
                                                         : 17;
  job = {.task = met.task,
         .rows = real.method == GpuMethod::boxes ? rows_per_box + 2 : 24,
         .features = std::min(features, met.features),
         .stored_type = compute_type(met.stored_type),
         .k = std::max(met.k, met.candidates) > centroids_per_box ? 70 : 8,
         .candidates = met.candidates > 0 ? 4 : 0,
         .one_pass = met.one_pass,
         .of_call = false};
  job.sums = {job.features, {.lowest = -10, .bits = 32}, {}};
  plan.supply = RowSupply::resident;
  plan.chunk_rows = plan.staging_rows = plan.score_rows = job.rows;
  plan.page_centroids = job.k;
  plan.groups = 2;
  plan.score_columns = smallest_tile;
  plan.cublas_bytes = 16 * kib;
  plan.spills_labels = plan.seed_distances_on_disk = false;
  plan.bound_scale = 1;
}

}  // namespace tilemeans::detail
