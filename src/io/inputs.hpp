#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "src/io/bytes.hpp"

namespace tilemeans::io::detail {

class ReadContext;
class Reader;
struct DecimalMarks;

/// Replaces each folder with the data files below it, in sorted order. Throws `BadInput` sooner
/// than skip a file that may hold rows.
std::vector<std::filesystem::path> expand_inputs(const std::vector<std::filesystem::path>& inputs);

/// Whether a file at `relative` inside an input folder would be taken for one of its shards.
bool is_shard(const std::filesystem::path& relative);

/// The extension under any compression: ".csv" for "a.csv.gz".
std::string data_extension(const std::filesystem::path& file);

/// If the file is compressed, has its stream give the contents, and takes its `bytes` away.
void unpack(const std::filesystem::path& file, OpenFile& opened);

/// Tells the format from the contents, or from the name for formats with no signature.
std::unique_ptr<Reader> open_reader(const std::filesystem::path& file, OpenFile opened,
                                    DecimalMarks& marks, ReadContext& context);

}  // namespace tilemeans::io::detail
