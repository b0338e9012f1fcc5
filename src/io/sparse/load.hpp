#pragma once

#include <filesystem>
#include <optional>

#include "src/io/dataset_state.hpp"

namespace tilemeans::io::detail {

enum class SparseFormat { svmlight, npz };

/// Tells the format from the name, or svmlight from the contents. It unpacks the file.
std::optional<SparseFormat> sparse_format_of(const std::filesystem::path& file, OpenFile& opened,
                                             const CsvOptions& csv);

/// `load` for files of that format, of which `first` is open.
void load_sparse(DatasetState& state, SparseFormat format, OpenFile first,
                 const ReadOptions& options, const Expected& expected);

}  // namespace tilemeans::io::detail
