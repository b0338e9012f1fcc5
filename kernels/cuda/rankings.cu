// Ranks rows without the host: a chunk's keys are sorted together with the best so far. Also what
// follows a ranking: gathering its rows, and seating the jury.

#include "kernels/cuda/launch.cuh"

namespace tilemeans::detail {
namespace {

/// The earlier entries come first, so a stable sort gives ties to the lowest index.
__device__ Ranked entrant(const RankingTask& task, std::int64_t place) {
  if (place < task.size) return task.has_entries ? task.ranking[place] : Ranked::nobody();
  const std::int64_t row = place - task.size;
  const double distance = task.distances != nullptr ? task.distances[row] : 1;
  const double key =
      task.rule.key(task.first_row + row, distance, task.weights != nullptr ? task.weights[row] : 1,
                    task.has_entries ? task.ranking[task.size - 1].key : HUGE_VAL);
  return key < HUGE_VAL ? Ranked{key, task.first_row + row, distance} : Ranked::nobody();
}

__global__ void keys_kernel(RankingTask task) {
  const std::int64_t place = grid_thread();
  if (place >= task.size + task.rows) return;
  task.sort.keys[0][place] = ordered_bits(entrant(task, place).key + 0.0);  // -0 ties with 0.
  task.sort.values[0][place] = static_cast<std::int32_t>(place);
}

__global__ void keep_kernel(RankingTask task) {
  if (const std::int64_t place = grid_thread(); place < task.size)
    task.sort.ranked[place] = entrant(task, task.sort.values[0][place]);
}

__global__ void gather_ranked_kernel(DeviceRows rows, std::int64_t first_row, const Ranked* wanted,
                                     std::int64_t count, double* out) {
  for (std::int64_t item = grid_thread(); item < count * rows.features; item += grid_threads()) {
    const std::int64_t row = wanted[item / rows.features].index - first_row;
    if (row >= 0 && row < rows.count) out[item] = value_at(rows, row, item % rows.features);
  }
}

__global__ void jurors_kernel(JurySeating task) {
  const std::int64_t row = grid_thread();
  if (row >= task.rows) return;
  const double distance = task.distances[row];
  const double weight = task.weights != nullptr ? task.weights[row] : 1;
  task.limits[row] = task.jury->includes(task.first_row + row, distance, weight) ? distance : 0;
}

__global__ void far_kernel(double* distances, std::int64_t count) {
  for (std::int64_t row = grid_thread(); row < count; row += grid_threads())
    distances[row] = HUGE_VAL;
}

}  // namespace

cudaError_t improve_ranking(const RankingTask& task, cudaStream_t stream) {
  const std::int64_t entrants = task.size + task.rows;
  cudaError_t status = launch(keys_kernel, blocks_for(entrants), block_threads, stream, task);
  if (status != cudaSuccess) return status;
  status =
      sort_by_key(task.sort, task.sort.values[0], static_cast<std::int32_t>(entrants), 64, stream);
  if (status != cudaSuccess) return status;
  status = launch(keep_kernel, blocks_for(task.size), block_threads, stream, task);
  if (status != cudaSuccess) return status;
  return cudaMemcpyAsync(task.ranking, task.sort.ranked,
                         static_cast<std::size_t>(task.size) * sizeof(Ranked),
                         cudaMemcpyDeviceToDevice, stream);
}

cudaError_t gather_ranked(const DeviceRows& rows, std::int64_t first_row, const Ranked* wanted,
                          std::int64_t count, double* out, cudaStream_t stream) {
  return launch(gather_ranked_kernel, striding_blocks(count * rows.features), block_threads, stream,
                rows, first_row, wanted, count, out);
}

cudaError_t seat_jurors(const JurySeating& task, cudaStream_t stream) {
  return launch(jurors_kernel, blocks_for(task.rows), block_threads, stream, task);
}

cudaError_t set_infinite(double* distances, std::int64_t count, cudaStream_t stream) {
  return launch(far_kernel, striding_blocks(count), block_threads, stream, distances, count);
}

}  // namespace tilemeans::detail
