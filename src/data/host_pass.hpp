#pragma once

#include <cstdint>
#include <functional>

#include "src/base/host_memory.hpp"
#include "src/base/team.hpp"
#include "src/base/thread_pool.hpp"
#include "src/data/rows.hpp"

namespace tilemeans::detail {

class DeviceSurvey;

/// What a pass over the rows on the host may use.
struct HostPassContext {
  const Rows& rows;
  HostMemory& memory;
  ThreadPool& pool;
  Team& team;
  std::int64_t budget;  ///< A pass takes `HostPass::minimum_bytes` if this is less.
  std::function<void(std::int64_t rows_done)> poll;
  DeviceSurvey* device = nullptr;  ///< Asked first, for rows that are on a GPU.
};

/// Calls visit(row, weight) for this rank's rows, and polls.
template <class Visit>
void for_each_own_weight(const HostPassContext& context, Visit visit) {
  for_each_weight(context.rows, 0, context.rows.count(), [&](std::int64_t row, double weight) {
    if (row % 4096 == 0) context.poll(0);
    visit(row, weight);
  });
}

/// Shows every block of rows to one of several workers, each with zeroed state of its own.
class HostPass {
 public:
  HostPass(const HostPassContext& context, std::int64_t state_bytes);

  static std::int64_t minimum_bytes(std::int64_t scratch_bytes_per_row, std::int64_t state_bytes);
  /// The most that a worker takes to read picked rows, unless a single one is larger.
  static constexpr std::int64_t most_scratch_bytes = 1 << 20;
  /// What a pass takes under an ample budget.
  static std::int64_t most_bytes(const Rows& rows, int threads, std::int64_t state_bytes);

  int workers() const { return workers_; }
  std::byte* state(int worker) const { return buffer_.data() + worker * worker_bytes_; }

  /// Blocks start in order, so the exception that comes out is that of the earliest block.
  void run(const std::function<void(const RowBlock& block, std::byte* state)>& visit) const;

  /// The same for rows that are sparse, one by one. `weight` is null if every row weighs 1.
  void run_sparse(const std::function<void(std::int64_t index, SparseRow row, const double* weight,
                                           std::byte* state)>& visit) const;

 private:
  const HostPassContext& context_;
  std::int64_t state_bytes_;
  std::int64_t block_rows_;
  std::int64_t worker_bytes_;
  int workers_;
  HostArray<std::byte> buffer_;
};

}  // namespace tilemeans::detail
