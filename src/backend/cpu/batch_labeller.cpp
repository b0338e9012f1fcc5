#include "src/backend/cpu/batch_labeller.hpp"

#include "src/backend/cpu/extent.hpp"

namespace tilemeans::detail {
namespace {

Job batch_job(std::int64_t k, std::int64_t features) {
  return {.task = Task::label, .rows = CpuBatchLabeller::block_rows, .features = features, .k = k};
}

CpuPlan batch_plan() {
  return {.method = CpuMethod::screen, .block_rows = CpuBatchLabeller::block_rows};
}

}  // namespace

CpuBatchLabeller::CpuBatchLabeller(Centroids centroids, HostMemory& memory)
    : workspace_(memory, bytes(centroids.count, centroids.features)),
      arena_(workspace_.data()),
      shared_(arena_, batch_job(centroids.count, centroids.features), batch_plan()),
      buffers_(arena_, batch_job(centroids.count, centroids.features), batch_plan()),
      centroids_(shared_.centroids) {
  guess_extent(centroids, shared_.extent);
  screen_ = Screen(make_grid(shared_.extent, centroids.features, 16), 1);
  ThreadPool this_thread(1);
  centroids_.reset(screen_, centroids, panel_centroids, false, memory, this_thread,
                   never_interrupted_);
}

std::int64_t CpuBatchLabeller::bytes(std::int64_t k, std::int64_t features) {
  return cpu_workspace_bytes(batch_job(k, features), batch_plan());
}

void CpuBatchLabeller::label(const RowBlock& block, DataType type, std::int32_t* labels) {
  const BlockScreen::Setting setting{screen_,       centroids_, buffers_,          type,
                                     buffers_.rows, false,      never_interrupted_};
  BlockScreen(setting, block).assign({}, false, {.labels = labels});
}

}  // namespace tilemeans::detail
