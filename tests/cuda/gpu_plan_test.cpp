#include "src/backend/cuda/plan/gpu_plan.hpp"

#include <gtest/gtest.h>

#include <set>

#include "src/backend/cuda/plan/gpu_workspace.hpp"

namespace tilemeans::detail {
namespace {

constexpr std::int64_t mib = std::int64_t{1} << 20;
constexpr std::int64_t gib = 1024 * mib;

Job fit_job(std::int64_t rows, std::int64_t features, std::int64_t k,
            DataType type = DataType::float32) {
  return {.rows = rows,
          .features = features,
          .stored_type = type,
          .k = k,
          .candidates = std::min<std::int64_t>(k, 500),
          .sums = {.features = features, .values = {.limbs = 3}}};
}

GpuPlan plan_for(const Job& job, std::int64_t device_budget, const GpuSpec& spec = {}) {
  return plan_gpu(job, spec, device_budget, 64 * gib, {});
}

TEST(GpuPlan, ChoosesTheMethodFromShapeAndHardware) {
  const auto method = [](const Job& job, const GpuSpec& spec = {}) {
    return plan_for(job, 16 * gib, spec).summary.method;
  };
  const Job wide = fit_job(1'000'000, 128, 3000);
  EXPECT_EQ(method(fit_job(1'000'000, 2, 100)), "boxes");
  EXPECT_EQ(method(fit_job(1'000'000, 5, 100)), "fused");
  EXPECT_EQ(method(fit_job(1'000'000, 128, 100)), "fused");
  EXPECT_EQ(method(fit_job(1'000'000, 128, 3000, DataType::float64)), "fused");
  EXPECT_EQ(method(wide), "fused-int8");
  EXPECT_EQ(method(wide, {.compute_capability = 75}), "fused-int8");
  EXPECT_EQ(method(wide, {.compute_capability = 70}), "cublas");
  EXPECT_EQ(method(wide, {.compute_capability = 61}), "cublas-int8");
  EXPECT_EQ(method(wide, {.compute_capability = 60}), "cublas");
  EXPECT_EQ(method(fit_job(100, 128, 3), {.compute_capability = 70}), "direct");
  EXPECT_EQ(method(fit_job(4000, 20'000, 3000)), "fused");
  EXPECT_EQ(method(fit_job(100, 100'000, 3)), "direct");

  GpuSpec spec;
  for (const GpuMethod next : {GpuMethod::fused_int8, GpuMethod::fused, GpuMethod::cublas_int8,
                               GpuMethod::cublas, GpuMethod::direct}) {
    EXPECT_EQ(method(wide, spec), to_string(next));
    spec.struck.add(next);
  }
}

TEST(GpuPlan, MethodsRaceOnlyInAJobThatRepaysThem) {
  using enum GpuMethod;
  const auto contenders = [](const Job& job, const Tuning& tuning = {}) {
    return plan_gpu(job, {}, 70 * gib, 64 * gib, tuning).contenders.members();
  };
  const Job vast = fit_job(10'000'000, 768, 65'536);
  EXPECT_TRUE(contenders(fit_job(1'000'000, 128, 1000)).empty());
  EXPECT_EQ(contenders(fit_job(10'000'000, 128, 20'000)), (std::vector{fused, fused_int8}));
  EXPECT_EQ(contenders(vast), (std::vector{fused, fused_int8, fused_prefix, cublas, cublas_int8}));
  EXPECT_TRUE(contenders(vast, {.gpu_method = "cublas"}).empty());

  // The others take memory, which the plan needs first.
  const Plan alone = plan_gpu(vast, {}, 70 * gib, 64 * gib, {.gpu_method = "fused-int8"}).summary;
  const GpuPlan tight = plan_for(vast, alone.peak_device_bytes + mib);
  EXPECT_EQ(tight.summary.rung, Rung::resident);
  EXPECT_FALSE(tight.contenders.has(fused_prefix));
}

TEST(GpuPlan, NarrowRowsStayInTheirOwnType) {
  for (const auto& [type, budget] :
       {std::pair{DataType::float16, 130'000'000'000}, {DataType::int8, 60'000'000'000}}) {
    Job job = fit_job(100'000'000, 384, 65'536, type);
    EXPECT_EQ(plan_for(job, budget).summary.rung, Rung::resident);
    job.place = RowPlace::device_view;
    job.plain_view = false;
    job.packed_view = true;
    EXPECT_EQ(plan_for(job, budget).supply, RowSupply::in_place);
  }
}

TEST(GpuPlan, DescendsEveryRungInOrderAsTheBudgetShrinks) {
  const Job job = fit_job(2'000'000, 128, 20'000);
  const std::int64_t minimum = plan_for(job, 1).summary.minimum_device_bytes;
  std::set<Rung> seen;
  for (std::int64_t budget = 8 * gib; budget >= minimum; budget -= budget / 50) {
    const Plan plan = plan_for(job, budget).summary;
    ASSERT_LE(plan.peak_device_bytes, budget);
    ASSERT_EQ(plan.minimum_device_bytes, minimum);
    seen.insert(plan.rung);
    ASSERT_EQ(plan.rung, *seen.rbegin()) << "it climbed at " << budget;
  }
  EXPECT_EQ(seen, (std::set{Rung::resident, Rung::lean, Rung::tiled, Rung::streamed, Rung::paged}));
}

TEST(GpuPlan, TheMinimumIsSmallAndIsExactlyEnough) {
  for (const Task task : {Task::fit, Task::label, Task::transform}) {
    for (const std::int64_t rows : {10LL, 10'000'000'000LL}) {
      for (const std::int64_t features : {1, 33, 1024}) {
        Job job =
            fit_job(rows, features, std::min<std::int64_t>(rows, 10'000'000), DataType::float64);
        job.task = task;
        job.weighted = true;
        job.sums.values.limbs = 140;
        const Plan least = plan_gpu(job, {}, 1, 1, {}).summary;
        EXPECT_LT(least.minimum_device_bytes, 4 * mib);
        EXPECT_EQ(least.peak_device_bytes, least.minimum_device_bytes);
        EXPECT_EQ(least.peak_host_bytes, least.minimum_host_bytes);

        const Plan enough =
            plan_gpu(job, {}, least.minimum_device_bytes, least.minimum_host_bytes, {}).summary;
        EXPECT_LE(enough.peak_device_bytes, least.minimum_device_bytes);
        EXPECT_LE(enough.peak_host_bytes, least.minimum_host_bytes);
        EXPECT_EQ(plan_for(job, least.minimum_device_bytes - 1).summary.peak_device_bytes,
                  least.minimum_device_bytes);
      }
    }
  }
}

TEST(GpuPlan, HugeJobsStayWithinBudgetsAndLaunchLimits) {
  const Job job = fit_job(10'000'000'000, 4096, 10'000'000);
  for (const int capability : {70, 75, 90}) {
    for (const std::int64_t budget : {16 * mib, gib, 80 * gib, too_many_bytes / 2}) {
      const GpuPlan plan = plan_gpu(job, {.compute_capability = capability}, budget, gib, {});
      EXPECT_GT(plan.summary.peak_device_bytes, 0);
      EXPECT_LE(plan.summary.peak_device_bytes, budget);
      EXPECT_LE(plan.summary.peak_host_bytes, gib);
      EXPECT_GE(plan.summary.peak_device_bytes, bytes_of<GpuWorkspace>(job, plan));
      EXPECT_LE(plan.chunk_rows, 1 << 24);
      EXPECT_LE(2 * plan.page_centroids, INT32_MAX);
      EXPECT_LE(plan.tile_scores, INT32_MAX);
      EXPECT_LE(plan.groups, max_groups);
    }
  }
}

TEST(GpuPlan, AMillionCentroidsAreNotPagedInOneGibibyte) {
  const Plan plan = plan_for(fit_job(2'000'000, 16, 1'000'000), gib).summary;
  EXPECT_LE(plan.peak_device_bytes, gib);
  EXPECT_LT(plan.rung, Rung::paged);
}

TEST(GpuPlan, BatchesKeepToTheHostBudget) {
  Job job = fit_job(1 << 20, 128, 1000);
  job.task = Task::label;
  job.one_pass = job.serves = true;
  ASSERT_GT(plan_gpu(job, {}, gib, gib, {}).summary.peak_host_bytes, 2 * mib);
  EXPECT_LE(plan_gpu(job, {}, gib, 2 * mib, {}).summary.peak_host_bytes, 2 * mib);
}

TEST(GpuPlan, ScoreTilesFitTheCache) {
  const GpuSpec spec{.compute_capability = 70, .l2_bytes = 4 * mib};
  const GpuPlan plan = plan_for(fit_job(10'000'000, 128, 200'000), 14 * gib, spec);
  ASSERT_EQ(plan.method, GpuMethod::cublas);
  EXPECT_LE(4 * plan.tile_scores, spec.l2_bytes / 2);
}

TEST(GpuPlan, APlainDeviceViewIsNeverCopied) {
  Job job = fit_job(10'000'000, 128, 1000);
  job.place = RowPlace::device_view;
  for (const std::int64_t budget : {64 * gib, gib, 4 * mib}) {
    EXPECT_EQ(plan_for(job, budget).supply, RowSupply::in_place);
  }
}

TEST(GpuPlan, LabelsSpillOnlyWhenNeitherMemoryHoldsThem) {
  const Job job = fit_job(1'000'000'000, 16, 100);
  EXPECT_EQ(plan_gpu(job, {}, 64 * mib, 64 * mib, {}).summary.rung, Rung::spilled);
  EXPECT_EQ(plan_gpu(job, {}, 64 * mib, 8 * gib, {}).summary.rung, Rung::streamed);
  EXPECT_EQ(plan_gpu(job, {}, 8 * gib, 64 * mib, {}).summary.rung, Rung::streamed);
}

}  // namespace
}  // namespace tilemeans::detail
