#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace tilemeans::io::detail {

class ReadContext;
class Reader;

/// Replaces each folder with the data files below it, in sorted order.
std::vector<std::filesystem::path> expand_inputs(const std::vector<std::filesystem::path>& inputs,
                                                 std::vector<std::string>& warnings);

/// Whether a file at `relative` inside an input folder would be read as one of its shards.
bool is_shard(const std::filesystem::path& relative);

/// Tells the format from the contents, or from the name for formats with no signature.
std::unique_ptr<Reader> open_reader(const std::filesystem::path& file, ReadContext& context);

}  // namespace tilemeans::io::detail
