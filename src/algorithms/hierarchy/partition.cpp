#include "src/algorithms/hierarchy/partition.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>

#include "src/algorithms/labelling.hpp"
#include "src/base/exact_sum.hpp"

namespace tilemeans::detail {
namespace {

bool holds_values(const Rows& rows, const Recipe& recipe) {
  return !recipe.sampled && (rows.view() == nullptr || rows.on_device());
}

/// Weights come first in a store of values.
std::int64_t values_offset(const Rows& rows) { return rows.weighted() ? 8 * rows.count() : 0; }

/// Consecutive rows of a store of values.
class StoredRows final : public RowSource {
 public:
  StoredRows(const RowStore& store, const Rows& all, std::int64_t first, std::int64_t count)
      : store_(store), all_(all), first_(first), count_(count) {}

  std::int64_t rows() const override { return count_; }
  std::int64_t features() const override { return all_.features(); }
  DataType data_type() const override { return all_.type(); }
  bool has_weights() const override { return all_.weighted(); }

  void read(std::int64_t first_row, std::int64_t count, void* values) override {
    copy_out(values_offset(all_) + (first_ + first_row) * all_.row_bytes(),
             count * all_.row_bytes(), static_cast<std::byte*>(values));
  }
  void read_weights(std::int64_t first_row, std::span<double> weights) override {
    copy_out(first_ + first_row, std::ssize(weights), weights.data());
  }

 private:
  template <class T>
  void copy_out(std::int64_t first, std::int64_t count, T* out) const {
    if (const T* loaded = store_.load(first, count, out); loaded != out)
      std::copy_n(loaded, count, out);
  }

  const RowStore& store_;
  const Rows& all_;
  std::int64_t first_;
  std::int64_t count_;
};

RowStore open_store(Call& call, Stage& stage, std::int64_t bytes) {
  stage.clear();
  try {
    if (bytes <= stage.spare_bytes()) return {call.memory, bytes};
  } catch (const OutOfMemory&) {
    // Ignored: the disk serves as well.
  }
  return RowStore(call.execution.spill_directory);
}

}  // namespace

PartitionBuffers::PartitionBuffers(Arena& arena, std::int64_t parts, LimbFormat weight)
    : weight_format(weight),
      starts(arena.take<std::int64_t>(parts > 0 ? parts + 1 : 0)),
      filled(arena.take<std::int64_t>(parts)),
      rows(arena.take<std::int64_t>(parts)),
      weight_limbs(arena.take<Limb>(parts, weight.limbs)),
      weights(arena.take<double>(parts)) {}

std::int64_t Partition::bytes(const Rows& rows, const Recipe& recipe) {
  if (recipe.parts == 0) return 0;
  if (!holds_values(rows, recipe)) return 8 * std::min(rows.count(), recipe.training_rows);
  return values_offset(rows) + saturating_product(rows.count(), rows.row_bytes());
}

Partition::Partition(Call& call, Ladder& ladder, Stage& stage, const PartitionBuffers& buffers,
                     const Recipe& recipe, Centroids coarse)
    : call_(call),
      ladder_(ladder),
      stage_(stage),
      at_(buffers),
      rows_(stage.training_rows()),
      holds_values_(holds_values(call.rows, recipe)),
      store_(open_store(call, stage, bytes(call.rows, recipe))) {
  if (store_.in_memory()) stage.set_aside(bytes(call.rows, recipe));
  stage.use_for_labels(rows_, coarse.count);
  measure(coarse);
  sort(coarse);
}

void Partition::measure(Centroids coarse) {
  const std::int64_t parts = coarse.count;
  const int limbs = at_.weight_format.limbs;
  const std::span counts(at_.rows, parts);
  const std::span weight_limbs(at_.weight_limbs, parts * limbs);
  ladder_.step([&](Backend& backend) {
    std::ranges::fill(counts, 0);
    std::ranges::fill(weight_limbs, 0);
    backend.label(coarse, false, [&](std::int64_t first, auto labels, auto /*distances*/) {
      for_each_weight(rows_, first, std::ssize(labels), [&](std::int64_t row, double weight) {
        const std::int64_t part = labels[row - first];
        ++counts[part];
        split_value(weight, at_.weight_format,
                    [&](int limb, Limb piece) { weight_limbs[part * limbs + limb] += piece; });
      });
    });
  });
  at_.starts[0] = 0;
  std::partial_sum(counts.begin(), counts.end(), at_.starts + 1);

  call_.team.reduce(counts, Reduction::sum);
  call_.team.reduce(weight_limbs, Reduction::sum);
  for (std::int64_t part = 0; part < parts; ++part) {
    at_.weights[part] = std::min(rounded({&weight_limbs[part * limbs], 1, at_.weight_format}),
                                 std::numeric_limits<double>::max());
  }
}

void Partition::sort(Centroids coarse) {
  ladder_.step([&](Backend& backend) {
    std::copy_n(at_.starts, coarse.count, at_.filled);
    backend.label(coarse, false, [&](std::int64_t first, auto labels, auto /*distances*/) {
      if (holds_values_) return store_values(first, labels);
      for (const std::int32_t part : labels) {
        const std::int64_t origin = stage_.origin_of(first++);
        store_.store(at_.filled[part]++, 1, &origin);
      }
    });
  });
}

void Partition::store_values(std::int64_t first, std::span<const std::int32_t> labels) {
  const std::int64_t window = PickedRows::window_rows(rows_);
  const std::int64_t row_bytes = rows_.row_bytes();
  for (std::int64_t done = 0; done < std::ssize(labels); done += window) {
    const RowBlock block =
        rows_.read(first + done, std::min(window, std::ssize(labels) - done), stage_.scratch());
    for (std::int64_t i = 0; i < block.count; ++i) {
      const std::int64_t place = at_.filled[labels[done + i]]++;
      store_.store(values_offset(rows_) + place * row_bytes, row_bytes,
                   static_cast<const std::byte*>(block.row(i, row_bytes)));
      if (block.weights != nullptr) store_.store(place, 1, block.weights + i);
    }
    ladder_.poll(0);
  }
}

void Partition::use(std::int64_t part, const Use& use) {
  const std::int64_t first = at_.starts[part];
  const std::int64_t count = at_.starts[part + 1] - first;
  const Team::Share share = call_.team.share(count);
  if (holds_values_)
    return stage_.use(std::make_unique<StoredRows>(store_, rows_, first, count), share, use);
  Pick members{count, [this, first](std::int64_t index) {
                 std::int64_t origin = 0;
                 return *store_.load(first + index, 1, &origin);
               }};
  stage_.use(std::make_unique<PickedRows>(call_.rows, std::move(members), stage_.scratch()), share,
             use);
}

}  // namespace tilemeans::detail
