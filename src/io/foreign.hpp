#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// Formats that we do not read. Each function throws `BadInput`, with the format's name and a line
// that converts it, if it recognises one.

namespace tilemeans::io::detail {

/// How much of a file `refuse_foreign_binary` looks at.
constexpr int signature_bytes = 264;

void refuse_foreign_binary(std::string_view start, const std::string& name);
void refuse_foreign_text(std::string_view start, const std::string& name);
[[noreturn]] void refuse_json_document(const std::string& name);
[[noreturn]] void refuse_archive_of_arrays(const std::string& name);
[[noreturn]] void refuse_sparse_format(const std::string& name, std::string_view format);
/// A table whose log says which of its files and rows are current.
void refuse_managed_table(const std::filesystem::path& folder);

}  // namespace tilemeans::io::detail
