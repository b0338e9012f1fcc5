#include "src/io/inputs.hpp"

#include <algorithm>
#include <utility>

#include <tilemeans/error.hpp>

#include "src/io/arrays/layout.hpp"
#include "src/io/csv/reader.hpp"
#include "src/io/foreign.hpp"
#include "src/io/sparse/svmlight.hpp"
#include "src/io/text.hpp"

namespace tilemeans::io::detail {
namespace {

namespace fs = std::filesystem;

bool has_data_extension(const fs::path& file) {
  constexpr std::string_view known[] = {"",     ".csv",   ".tsv",     ".tab",  ".psv", ".txt",
                                        ".dat", ".data",  ".parquet", ".parq", ".pq",  ".npy",
                                        ".vec", ".jsonl", ".ndjson",  ".json", ".npz"};
  const std::string extension = data_extension(file);
  return is_one_of(extension, known) || is_vector_extension(extension) ||
         is_svmlight_extension(extension);
}

/// Hadoop and Spark keep their own files and unfinished work under names that start with '_'.
bool is_hidden_folder(const fs::path& name) {
  return name.native().starts_with('.') ||
         (name.native().starts_with('_') && name.native().find('=') == std::string::npos);
}

/// Whether the name is that of a note, a checksum, a picture, a program or a tool's record.
bool holds_no_rows(const fs::path& name) {
  constexpr std::string_view notes[] = {"readme",  "license", "licence",    "notice",
                                        "copying", "md5sums", "sha256sums", "citation"};
  constexpr std::string_view records[] = {"dataset_info", "dataset_infos", "dataset_dict",
                                          "state",        "metadata",      "manifest",
                                          "schema",       "config"};
  constexpr std::string_view extensions[] = {
      ".md",  ".rst",   ".pdf", ".html",   ".png",  ".jpg",        ".jpeg", ".svg",
      ".py",  ".ipynb", ".r",   ".sh",     ".yml",  ".yaml",       ".toml", ".ini",
      ".log", ".crc",   ".md5", ".sha256", ".lock", ".safetensors"};
  const std::string extension = data_extension(name);
  const std::string stem = name.stem().string();
  const bool marker = stem.starts_with('_') &&
                      (extension.empty() || extension == ".json" || !has_data_extension(name));
  return stem.starts_with('.') || stem.starts_with("~$") || marker ||
         (is_one_of(stem, notes) &&
          (extension.empty() || extension == ".txt" || !has_data_extension(name))) ||
         is_one_of(extension, extensions) || (extension == ".json" && is_one_of(stem, records)) ||
         name == "Thumbs.db";
}

void list_shards(const fs::path& folder, std::vector<fs::path>& files) {
  std::vector<fs::path> shards;
  try {
    refuse_managed_table(folder);
    // A table's partitions and its "data" folder hold deleted rows as the table does.
    for (fs::path part = fs::canonical(folder);
         part.filename() == "data" || part.filename().native().find('=') != std::string::npos;) {
      part = part.parent_path();
      refuse_managed_table(part);
    }
    for (fs::recursive_directory_iterator entry(folder,
                                                fs::directory_options::follow_directory_symlink);
         entry != fs::recursive_directory_iterator(); ++entry) {
      if (!entry->is_directory()) {
        if (!holds_no_rows(entry->path().filename())) shards.push_back(entry->path());
      } else if (is_hidden_folder(entry->path().filename())) {
        entry.disable_recursion_pending();
      } else {
        refuse_managed_table(entry->path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw IoError("cannot list " + folder.string() + ": " + error.code().message());
  }
  if (shards.empty()) throw BadInput("the folder " + folder.string() + " holds no file of data");
  std::ranges::sort(shards);
  for (const fs::path& shard : shards) {
    // It may as well be a backup as a shard.
    if (has_data_extension(shard) && !shard.filename().native().starts_with('_')) continue;
    throw BadInput(shard.string() +
                   " may hold rows, but its name is not that of a shard; move it " +
                   "out of the folder, or list the files to read, as in FOLDER/*.csv");
  }
  files.insert(files.end(), shards.begin(), shards.end());
}

}  // namespace

std::string data_extension(const fs::path& file) {
  constexpr std::string_view packed[] = {".gz", ".zst", ".zstd", ".bz2", ".lz4", ".xz", ".zip"};
  return extension_of(is_one_of(extension_of(file), packed) ? file.stem() : file);
}

void unpack(const fs::path& file, OpenFile& opened) {
  // A vector file starts with a count, which can look like any signature.
  if (std::exchange(opened.is_unpacked, true) || is_vector_extension(extension_of(file)) ||
      compression_of(*opened.stream).empty()) {
    return;
  }
  opened.stream = decompress(std::move(opened.stream), display_name(file));
  opened.bytes = nullptr;
}

bool is_shard(const fs::path& relative) {
  const fs::path folders = relative.parent_path();
  return std::none_of(folders.begin(), folders.end(), is_hidden_folder) &&
         !holds_no_rows(relative.filename());
}

std::vector<fs::path> expand_inputs(const std::vector<fs::path>& inputs) {
  if (inputs.empty()) throw InvalidArgument("no input file was given");
  if (std::ranges::count(inputs, fs::path("-")) > 1) {
    throw InvalidArgument("standard input (-) can be read only once");
  }
  std::vector<fs::path> files;
  for (const fs::path& input : inputs) {
    std::error_code unreadable;  // Opening the file will say why.
    if (input != "-" && fs::is_directory(input, unreadable)) {
      list_shards(input, files);
    } else {
      files.push_back(input);
    }
  }
  return files;
}

std::unique_ptr<Reader> open_reader(const fs::path& file, OpenFile opened, DecimalMarks& marks,
                                    ReadContext& context) {
  const std::string name = display_name(file);
  unpack(file, opened);
  auto& [stream, bytes, stamp, is_unpacked] = opened;
  const std::string extension = data_extension(file);
  const bool vectors = is_vector_extension(extension);
  const std::string start(stream->peek(signature_bytes));
  const bool starts_as_npy = start.starts_with(npy_signature);
  const bool starts_as_parquet = start.starts_with("PAR1\x15");
  const bool npy = starts_as_npy || extension == ".npy";
  const bool parquet =
      starts_as_parquet || extension == ".parquet" || extension == ".parq" || extension == ".pq";
  if (!vectors && !starts_as_npy && !starts_as_parquet) refuse_foreign_binary(start, name);
  if (!vectors && !npy && !parquet) return open_text(std::move(stream), name, marks, context);

  const bool lasting = bytes != nullptr && file != "-";
  if (bytes == nullptr) bytes = spool(*stream, context);
  if (parquet && !starts_as_npy && !vectors) return open_parquet(bytes, name, context);
  const ArrayLayout layout =
      vectors ? vector_layout(*bytes, extension, name) : npy_layout(*bytes, name);
  return open_array(bytes, layout, lasting, name, context);
}

}  // namespace tilemeans::io::detail
