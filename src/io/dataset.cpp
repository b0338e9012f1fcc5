#include <tilemeans/io/dataset.hpp>

#include <algorithm>

#include <tilemeans/error.hpp>

#include "src/base/float_modes.hpp"
#include "src/data/rows.hpp"
#include "src/io/dataset_state.hpp"
#include "src/io/failures.hpp"
#include "src/io/text.hpp"

namespace tilemeans::io {
namespace detail {
namespace {

/// What the writers hold while they write a dataset's labels, centroids or representatives.
constexpr std::int64_t writer_bytes = 640 * kib;

class StoredRows final : public RowSource {
 public:
  explicit StoredRows(const DatasetState& state)
      : stores_(state.stores), shards_(state.shards), type_(state.shard_type) {
    for (const ArrayShard& shard : shards_) {
      scratch_.resize(std::max<std::size_t>(scratch_.size(), shard.decoder.scratch_bytes()));
    }
  }

  std::int64_t rows() const override { return stores_.rows; }
  std::int64_t features() const override { return stores_.features(); }
  DataType data_type() const override { return type_; }
  bool has_weights() const override { return stores_.weighted; }

  void read_weights(std::int64_t first_row, std::span<double> weights) override {
    check_range(first_row, std::ssize(weights));
    if (stores_.weighted) {
      stores_.weights.read(first_row * 8, std::ssize(weights) * 8, weights.data());
    } else {
      std::ranges::fill(weights, 1);
    }
  }

  void read(std::int64_t first_row, std::int64_t count, void* values) override {
    check_range(first_row, count);
    const std::int64_t row_bytes = features() * size_of(scalar_of(type_));
    if (shards_.empty()) {
      stores_.values.read(first_row * row_bytes, count * row_bytes, values);
      return;
    }
    const tilemeans::detail::DefaultFloatModes modes;
    for (std::int64_t done = 0; done < count;) {
      const std::int64_t row = first_row + done;
      const ArrayShard& shard =
          *--std::ranges::upper_bound(shards_, row, {}, &ArrayShard::first_row);
      const std::int64_t start = row - shard.first_row;
      const std::int64_t part = std::min(count - done, shard.rows.count - start);
      shard.decoder.decode(open(shard), shard.rows.first + start, part, scratch_.data(),
                           static_cast<char*>(values) + done * row_bytes);
      done += part;
    }
  }

 private:
  void check_range(std::int64_t first, std::int64_t count) const {
    if (first < 0 || count < 0 || count > stores_.rows - first) {
      throw InvalidArgument("cannot read " + counted(count, "row") + " from row " +
                            std::to_string(first) + " of " + std::to_string(stores_.rows));
    }
  }

  /// Only one shard is open at a time, since there may be more of them than descriptors.
  const RandomAccess& open(const ArrayShard& shard) {
    if (open_shard_ != &shard) {
      open_shard_ = nullptr;
      open_bytes_ = open_file(shard.file, {}, shard.stamp).bytes;
      open_shard_ = &shard;
    }
    return *open_bytes_;
  }

  const RowStores& stores_;
  const std::vector<ArrayShard>& shards_;
  DataType type_;
  std::string scratch_;
  const ArrayShard* open_shard_ = nullptr;
  std::shared_ptr<const RandomAccess> open_bytes_;
};

void check_options(const ReadOptions& options) {
  if (options.data_type == DataType::bfloat16) {
    throw InvalidArgument(
        "files cannot be read as bfloat16, since no format that is read has that type; choose "
        "float32, or leave the type open");
  }
  if (const int first = options.first_index.value_or(0); first != 0 && first != 1)
    throw InvalidArgument("--first-index is 0 or 1, not " + std::to_string(first));
  if (options.data_type && tilemeans::detail::is_narrow(*options.data_type) &&
      options.missing != Missing::error) {
    throw InvalidArgument("--dtype " + std::string(to_string(*options.data_type)) +
                          " reads rows where they lie, so it cannot go with --missing drop");
  }
  if (options.host_memory < 0 || options.threads < 0 || options.csv.skip_lines.value_or(0) < 0) {
    throw InvalidArgument("the host budget, the threads and the lines to skip cannot be negative");
  }
  if (options.part.index < 0 || options.part.index >= options.part.count) {
    throw InvalidArgument("there is no part " + std::to_string(options.part.index) + " among " +
                          std::to_string(options.part.count) + "; parts count from 0");
  }
  const char decimal = options.csv.decimal.value_or('.');
  if (decimal != '.' && decimal != ',') {
    throw InvalidArgument("--decimal is '.' or ',', not " + quote({&decimal, 1}));
  }
  const char delimiter = options.csv.delimiter.value_or(',');
  if (std::string_view("\"\r\n.\0", 5).find(delimiter) != std::string_view::npos ||
      is_digit(delimiter)) {
    throw InvalidArgument("--delimiter cannot be " + quote({&delimiter, 1}));
  }
  for (auto name = options.keep.begin(); name != options.keep.end(); ++name) {
    if (std::find(options.keep.begin(), name, *name) != name) {
      throw InvalidArgument("--keep names " + quote(*name) + " twice");
    }
  }
}

Dataset open_dataset(const std::vector<std::filesystem::path>& inputs, const ReadOptions& options,
                     const Expected& expected) {
  return with_typed_errors([&] {
    const tilemeans::detail::DefaultFloatModes modes;  // The threads that start here inherit them.
    check_options(options);
    auto state = std::make_unique<DatasetState>();
    state->spill_directory = options.spill_directory;
    state->stop = options.stop;
    load(*state, inputs, options, expected);
    state->source = std::make_unique<StoredRows>(*state);
    // The names here and in a writer, and the scratch for array files, whether or not it is in use:
    // what stays held must not depend on the budget.
    const auto columns = state->stores.features() + std::ssize(state->summary.left_out);
    state->overhead_bytes =
        writer_bytes + 64 * kib + 128 * columns + 512 * std::ssize(state->summary.files);
    return DatasetAccess::make(std::move(state));
  });
}

}  // namespace
}  // namespace detail

Dataset Dataset::open(const std::vector<std::filesystem::path>& inputs,
                      const ReadOptions& options) {
  if (!options.model) return detail::open_dataset(inputs, options, {});
  const Model& model = *options.model;
  return detail::open_dataset(inputs, options, {"the model", model.columns(), model.features()});
}

void check_spill_directory(const std::filesystem::path& directory) {
  const tilemeans::detail::SpillFile trial(directory);
}

Dataset read_centroids(const std::filesystem::path& file, const Dataset& data,
                       const CsvOptions& csv, std::int64_t host_memory, bool stretch_budget) {
  const detail::DatasetState& state = detail::DatasetAccess::state(data);
  return detail::open_dataset({file},
                              {.data_type = state.stores.type,
                               .csv = csv,
                               .host_memory = host_memory,
                               .threads = 1,
                               .spill_directory = state.spill_directory,
                               .stop = state.stop,
                               .stretch_budget = stretch_budget},
                              {"the data", data.columns(), state.stores.features()});
}

Dataset::Dataset(std::unique_ptr<detail::DatasetState> state) : state_(std::move(state)) {}
Dataset::Dataset(Dataset&&) noexcept = default;
Dataset& Dataset::operator=(Dataset&&) noexcept = default;
Dataset::~Dataset() = default;

Input Dataset::input() const {
  const detail::RowStores& stores = state_->stores;
  if (!in_memory() && !stores.sparse) return *state_->source;
  const std::span weights(reinterpret_cast<const double*>(stores.weights.data()),
                          stores.weights.size() / 8);
  const auto view = [&]<class T>(T) -> Input {
    const auto* const values = reinterpret_cast<const T*>(stores.values.data());
    if (!stores.sparse) return {MatrixView<T>{values, stores.rows, stores.features()}, weights};
    return {SparseView<T, std::int64_t>{
                values, reinterpret_cast<const std::int64_t*>(stores.indices.data()),
                reinterpret_cast<const std::int64_t*>(stores.row_starts.data()), stores.rows,
                stores.features()},
            weights};
  };
  return stores.type == DataType::float64 ? view(double{}) : view(float{});
}

std::int64_t Dataset::rows() const noexcept { return state_->stores.rows; }
const std::vector<std::string>& Dataset::columns() const noexcept { return state_->stores.columns; }
const ReadSummary& Dataset::summary() const noexcept { return state_->summary; }
bool Dataset::in_memory() const noexcept { return state_->stores.values.in_memory(); }

std::int64_t Dataset::held_bytes() const noexcept {
  return state_->stores.held_bytes() + state_->overhead_bytes;
}

void Dataset::read_weights(std::int64_t first_row, std::span<double> weights) const {
  state_->source->read_weights(first_row, weights);
}

std::int64_t Dataset::original_row(std::int64_t row) const {
  const detail::RowStores& stores = state_->stores;
  if (row < 0 || row >= stores.rows) {
    throw InvalidArgument("there is no row " + std::to_string(row) + " among " +
                          std::to_string(stores.rows));
  }
  return stores.original_row(row);
}

void Dataset::move_to_disk() {
  state_->stores.move_to_disk(state_->spill_directory, state_->stop);
  state_->stores.map_sparse_rows();
}

}  // namespace tilemeans::io
