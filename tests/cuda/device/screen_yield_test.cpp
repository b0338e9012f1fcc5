// Exactness never depends on how much the screen decides, but speed does.

#include <array>
#include <functional>
#include <numeric>

#include "src/backend/cuda/gpu.hpp"
#include "src/backend/cuda/search.hpp"
#include "tests/cuda/gpu_test.hpp"

namespace tilemeans::gpu_testing {
namespace {

using namespace detail;
using GpuScreen = GpuTest;

/// The share of the rows that the screen leaves to the re-check, with the first k as centroids.
double undecided_share(const Table<double>& x, std::int64_t k) {
  MemoryCounter counter;
  const GpuSpec spec = open_gpu(-1, nullptr, nullptr, counter)->spec();
  const Job job{.task = Task::label,
                .rows = x.rows(),
                .features = x.features,
                .stored_type = DataType::float64,
                .k = k};
  const GpuPlan plan = plan_gpu(job, spec, too_many_bytes, too_many_bytes, {.method = "cublas"});
  int cublas_failures = 0;
  HostMemory memory;
  const std::function<void(std::int64_t)> poll = [](std::int64_t) {};
  Session session(spec, poll);
  session.cublas.emplace(session.stream, cublas_failures);
  const auto device = sliced<GpuWorkspace>(
      job, plan,
      session.workspace
          .emplace(DeviceAllocator{.counter = &counter}, plan.workspace_bytes, session.stream)
          .data());
  const TransferBuffer pinned(memory, plan.transfer_bytes);
  const auto transfer = sliced<GpuTransferBuffers>(job, plan, pinned.data());
  const HostArray<std::byte> tables(memory, bytes_of<GpuHostTables>(job, plan));
  const auto host = sliced<GpuHostTables>(job, plan, tables.data());
  Search search(job, plan, device, transfer, host, session, {}, poll);

  session.stream.fill(device.abandoned, 1);
  session.stream.copy(reinterpret_cast<double*>(device.rows[0]), x.values.data(),
                      std::ssize(x.values));
  search.begin({x.values.data(), k, x.features}, Goal::labels, &device.totals->counts);
  search.nearest({.rows = {device.rows[0], x.features, static_cast<std::int32_t>(x.rows()), true}},
                 device.distances);
  std::array<std::int32_t, max_segments> listed{};
  session.stream.copy(listed.data(), device.list_sizes + max_segments, max_segments);
  session.stream.wait();
  return std::reduce(listed.begin(), listed.end(), 0.0) / static_cast<double>(x.rows());
}

TEST_F(GpuScreen, OutliersOffsetsAndScalesDoNotStopItDeciding) {
  using Change = std::function<double(double value, std::int64_t row)>;
  const std::vector<std::pair<const char*, Change>> kinds{
      {"as it is", [](double v, auto) { return v; }},
      {"an outlying centroid", [](double v, auto row) { return row == 0 ? 1e30 : v; }},
      {"an outlying row", [](double v, auto row) { return row == 99 ? -1e30 : v; }},
      {"a huge offset", [](double v, auto) { return v + 1e12; }},
      {"a tiny scale", [](double v, auto) { return v * 1e-100; }},
      {"a vast scale", [](double v, auto) { return v * 1e100; }}};
  for (const auto& [name, change] : kinds) {
    Table<double> x = blobs<double>(500, 32);
    for (std::int64_t i = 0; i < std::ssize(x.values); ++i) {
      x.values[i] = change(x.values[i], i / x.features);
    }
    EXPECT_LT(undecided_share(x, 60), 0.05) << name;
  }
}

}  // namespace
}  // namespace tilemeans::gpu_testing
