#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "kernels/common/random.hpp"
#include "src/data/rows.hpp"

namespace tilemeans::detail {

/// Some rows among others: `row(i)` rises with i, for i below `count`.
struct Pick {
  std::int64_t count = 0;
  std::function<std::int64_t(std::int64_t)> row{};

  /// How many of them lie before `limit`.
  std::int64_t count_below(std::int64_t limit) const;
};

/// One row from each of `count` equal stretches, so that sorted data is covered and periodic data
/// is not aliased. `count` is at most `rows`.
Pick stratified_sample(std::int64_t rows, std::int64_t count, RandomStream random);

/// Deals runs of `run_length` rows out to `batches` batches, a run each from every stretch.
Pick dealt_batch(std::int64_t rows, std::int64_t batches, std::int64_t batch,
                 std::int64_t run_length, RandomStream random);

/// Picked rows, as they are clustered: scaled, in the compute type, with their weights.
class PickedRows final : public RowSource {
 public:
  /// `scratch` has `scratch_bytes(from)` bytes, aligned to 8.
  PickedRows(const Rows& from, Pick pick, std::byte* scratch)
      : from_(from), pick_(std::move(pick)), scratch_(scratch) {}

  /// The rows that the scratch holds.
  static std::int64_t window_rows(const Rows& from);
  static std::int64_t scratch_bytes(const Rows& from) {
    return window_rows(from) * from.scratch_bytes_per_row();
  }

  std::int64_t rows() const override { return pick_.count; }
  std::int64_t features() const override { return from_.features(); }
  DataType data_type() const override { return from_.type(); }
  bool has_weights() const override { return from_.weighted(); }
  void read(std::int64_t first_row, std::int64_t count, void* values) override;
  void read_weights(std::int64_t first_row, std::span<double> weights) override;

 private:
  const Rows& from_;
  Pick pick_;
  std::byte* scratch_;
};

}  // namespace tilemeans::detail
