#pragma once

#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include <tilemeans/io/dataset.hpp>

#include "src/io/arrays/decoder.hpp"
#include "src/io/collector.hpp"
#include "src/io/selection.hpp"

namespace tilemeans::io::detail {

/// An array file whose rows stay where they are.
struct ArrayShard {
  std::filesystem::path file;
  FileStamp stamp;
  std::int64_t first_row;  ///< In the dataset.
  RowRange rows;           ///< In the file.
  ArrayDecoder decoder;
};

struct DatasetState {
  RowStores stores;
  std::vector<ArrayShard> shards;           ///< Empty if the values are in `stores`.
  DataType shard_type = DataType::float64;  ///< That of `stores`, or else the files' own.
  std::vector<Field> kept;
  ReadSummary summary;
  std::filesystem::path spill_directory;
  std::stop_token stop;
  std::unique_ptr<RowSource> source;  ///< Reads the rows from wherever they are.
  std::int64_t overhead_bytes = 0;    ///< Held wherever the rows are.
};

struct DatasetAccess {
  static const DatasetState& state(const Dataset& data) { return *data.state_; }
  static Dataset make(std::unique_ptr<DatasetState> state) { return Dataset(std::move(state)); }
};

/// Reads `inputs` into everything but `state.source`.
void load(DatasetState& state, const std::vector<std::filesystem::path>& inputs,
          const ReadOptions& options, const Expected& expected);

/// Room for `bytes` that wait to be written out: on disk, unless they are few.
RowStore waiting_room(std::int64_t bytes, const std::filesystem::path& directory);

}  // namespace tilemeans::io::detail
