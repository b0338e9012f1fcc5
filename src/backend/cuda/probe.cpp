#include "src/backend/cuda/probe.hpp"

#include <array>
#include <numeric>
#include <vector>

#include "src/backend/cuda/search.hpp"

namespace tilemeans::detail {
namespace {

struct KnownAnswer {
  std::vector<double> centroids;
  std::vector<float> rows;
  std::vector<std::int32_t> labels;
  std::vector<double> distances;
};

/// Each row is next to a centroid. The last centroid repeats the first, so that one row has a tie.
KnownAnswer make_known_answer(const Job& job, std::int64_t rows) {
  const std::int64_t features = job.features;
  KnownAnswer known;
  std::uint32_t state = 1;
  for (std::int64_t value = 0; value < job.k * features; ++value) {
    state = state * 1664525U + 1013904223U;
    const std::int64_t repeated = value - (job.k - 1) * features;
    known.centroids.push_back(repeated >= 0 ? known.centroids[repeated] : (state >> 12) * 0x1p-10);
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t label = row * 17 % (job.k - 1);
    const double* centroid = &known.centroids[label * features];
    for (std::int64_t feature = 0; feature < features; ++feature) {
      known.rows.push_back(
          static_cast<float>(centroid[feature] + 1.0 / static_cast<double>(3 + feature)));
    }
    known.labels.push_back(static_cast<std::int32_t>(label));
    known.distances.push_back(canonical_distance(&known.rows[row * features], centroid, features));
  }
  return known;
}

}  // namespace

std::string probe(GpuMethod method, std::int64_t job_features, Session& session) {
  const auto [job, plan] = plan_gpu_probe(method, job_features);
  const auto rows = static_cast<std::int32_t>(plan.chunk_rows);
  const KnownAnswer known = make_known_answer(job, rows);
  std::vector<std::int32_t> labels(rows);
  std::vector<double> distances(rows);
  std::array<std::int32_t, max_segments> rechecked{};

  std::vector<std::byte> tables(bytes_of<GpuHostTables>(job, plan));
  const auto host = sliced<GpuHostTables>(job, plan, tables.data());
  const auto device = sliced<GpuWorkspace>(job, plan, session.memory.data());
  HostMemory unused;
  Search search(job, plan, device, host, unused, session);
  const OwnedStream& stream = session.stream;
  const DrainGuard drain(stream);

  // So that a kernel which writes nothing leaves no wild index behind.
  stream.fill(static_cast<std::byte*>(session.memory.data()), bytes_of<GpuWorkspace>(job, plan));
  stream.copy(reinterpret_cast<float*>(device.rows[0]), known.rows.data(), std::ssize(known.rows));
  search.begin({known.centroids.data(), job.k, job.features}, Goal::labels_and_distances);
  stream.copy(labels.data(), search.nearest({.rows = {device.rows[0], job.features, rows, false}}),
              rows);
  stream.copy(distances.data(), device.distances, rows);
  if (is_screen(method))
    stream.copy(rechecked.data(), device.list_sizes + max_segments, max_segments);
  stream.wait();

  if (labels != known.labels) return "it gave wrong labels in its self-test";
  if (distances != known.distances) return "it gave wrong distances in its self-test";
  // The re-check can hide a broken screen. A sound one leaves only the tie, in both its groups.
  if (is_screen(method) && std::reduce(rechecked.begin(), rechecked.end()) != plan.groups) {
    return "it gave wrong scores in its self-test";
  }
  return {};
}

}  // namespace tilemeans::detail
