#include "src/data/host_pass.hpp"

#include <algorithm>

#include "kernels/common/portable.hpp"

namespace tilemeans::detail {
namespace {

constexpr std::int64_t block_bytes = 256 << 10;
constexpr std::int64_t cache_line = 64;

std::int64_t best_block_rows(const Rows& rows) {
  if (rows.is_sparse()) return 1;
  // Each copy from a GPU has a fixed cost, so those blocks are larger.
  const std::int64_t wanted = (rows.on_device() ? 32 : 1) * block_bytes / rows.row_bytes();
  return std::max<std::int64_t>(1, std::min(wanted, rows.count()));
}

}  // namespace

std::int64_t HostPass::most_bytes(const Rows& rows, int threads, std::int64_t state_bytes) {
  const std::int64_t block_rows = best_block_rows(rows);
  return std::clamp<std::int64_t>(ceil_div(rows.count(), block_rows), 1, threads) *
         minimum_bytes(block_rows * rows.scratch_bytes_per_row(), state_bytes);
}

std::int64_t HostPass::minimum_bytes(std::int64_t scratch_bytes_per_row, std::int64_t state_bytes) {
  return round_up(state_bytes, cache_line) + round_up(scratch_bytes_per_row, cache_line);
}

HostPass::HostPass(const HostPassContext& context, std::int64_t state_bytes)
    : context_(context), state_bytes_(round_up(state_bytes, cache_line)) {
  const Rows& rows = context.rows;
  block_rows_ = best_block_rows(rows);
  for (;; block_rows_ /= 2) {
    worker_bytes_ = minimum_bytes(block_rows_ * rows.scratch_bytes_per_row(), state_bytes);
    if (worker_bytes_ <= context.budget || block_rows_ == 1 || rows.in_place()) break;
  }
  const std::int64_t useful =
      std::min(context.budget / worker_bytes_, ceil_div(rows.count(), block_rows_));
  workers_ = static_cast<int>(std::clamp<std::int64_t>(useful, 1, context.pool.threads()));
  buffer_ = HostArray<std::byte>(context.memory, workers_ * worker_bytes_);
  for (int worker = 0; worker < workers_; ++worker) {
    std::fill_n(state(worker), state_bytes_, std::byte{0});
  }
}

void HostPass::run(const std::function<void(const RowBlock&, std::byte*)>& visit) const {
  const Rows& rows = context_.rows;
  context_.pool.run(ceil_div(rows.count(), block_rows_), workers_, [&](std::int64_t b, int worker) {
    const std::int64_t count = std::min(block_rows_, rows.count() - b * block_rows_);
    visit(rows.read(b * block_rows_, count, state(worker) + state_bytes_), state(worker));
    context_.poll(count);
  });
}

void HostPass::run_sparse(
    const std::function<void(std::int64_t, SparseRow, const double*, std::byte*)>& visit) const {
  const Rows& rows = context_.rows;
  const std::int64_t longest = rows.sparse_size().value().longest_row;
  const std::int64_t each = std::clamp<std::int64_t>((1 << 20) / (longest + 1), 1, 1024);
  context_.pool.run(ceil_div(rows.count(), each), workers_, [&](std::int64_t b, int worker) {
    auto* const scratch = reinterpret_cast<SparseEntry*>(state(worker) + state_bytes_);
    const std::int64_t end = std::min((b + 1) * each, rows.count());
    for (std::int64_t row = b * each; row < end; ++row) {
      double weight = 0;
      visit(row, rows.read_sparse(row, scratch), rows.read_weights(row, 1, &weight), state(worker));
    }
    context_.poll(end - b * each);
  });
}

}  // namespace tilemeans::detail
