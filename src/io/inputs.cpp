#include "src/io/inputs.hpp"

#include <algorithm>

#include <tilemeans/error.hpp>

#include "src/io/arrays/layout.hpp"
#include "src/io/reader.hpp"
#include "src/io/text.hpp"

namespace tilemeans::io::detail {
namespace {

namespace fs = std::filesystem;

/// The extension under any compression: ".csv" for "a.csv.gz".
std::string data_extension(const fs::path& file) {
  constexpr std::string_view packed[] = {".gz", ".zst", ".zstd", ".bz2"};
  return extension_of(is_one_of(extension_of(file), packed) ? file.stem() : file);
}

bool is_hidden(const fs::path& name) {
  return name.native().starts_with('.') || name.native().starts_with('_');
}

void list_shards(const fs::path& folder, std::vector<fs::path>& files,
                 std::vector<std::string>& warnings) {
  std::vector<fs::path> shards;
  std::vector<fs::path> others;
  try {
    for (fs::recursive_directory_iterator entry(folder,
                                                fs::directory_options::follow_directory_symlink);
         entry != fs::recursive_directory_iterator(); ++entry) {
      if (is_hidden(entry->path().filename())) {
        entry.disable_recursion_pending();
      } else if (!entry->is_directory()) {
        (is_shard(entry->path().filename()) ? shards : others).push_back(entry->path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw IoError("cannot list " + folder.string() + ": " + error.code().message());
  }
  if (shards.empty()) {
    throw BadInput("the folder " + folder.string() + " holds no CSV, Parquet, .npy or vector file");
  }
  if (!others.empty()) {
    warnings.push_back("skipped " + counted(std::ssize(others), "file") +
                       " of no known format in " + folder.string() + ", such as " +
                       quote(std::ranges::min(others).filename().string()));
  }
  std::ranges::sort(shards);
  files.insert(files.end(), shards.begin(), shards.end());
}

void refuse_foreign_formats(std::string_view start, const std::string& name) {
  constexpr std::pair<std::string_view, const char*> foreign[] = {
      {"PK\x03\x04", "a zip archive, such as .xlsx or .npz; unpack it, or save it as CSV"},
      {"\xD0\xCF\x11\xE0", "an Excel workbook; save it as CSV"},
      {"\x89HDF", "an HDF5 file; save it as .npy or Parquet"},
      {"ARROW1", "an Arrow or Feather file; save it as Parquet"},
      {"\xFD\x37zXZ", "packed with xz; unpack it, or pipe it in through xzcat"},
  };
  for (const auto& [signature, advice] : foreign) {
    if (start.starts_with(signature)) throw BadInput(name + " is " + advice);
  }
}

}  // namespace

bool is_shard(const fs::path& relative) {
  constexpr std::string_view known[] = {"",     ".csv",     ".tsv",  ".tab", ".psv", ".txt",
                                        ".dat", ".parquet", ".parq", ".pq",  ".npy"};
  constexpr std::string_view notes[] = {"readme", "license", "licence", "notice"};
  const std::string extension = data_extension(relative);
  return std::none_of(relative.begin(), relative.end(), is_hidden) &&
         !is_one_of(relative.stem().string(), notes) &&
         (is_one_of(extension, known) || is_vector_extension(extension));
}

std::vector<fs::path> expand_inputs(const std::vector<fs::path>& inputs,
                                    std::vector<std::string>& warnings) {
  if (inputs.empty()) throw InvalidArgument("no input file was given");
  if (std::ranges::count(inputs, fs::path("-")) > 1) {
    throw InvalidArgument("standard input (-) can be read only once");
  }
  std::vector<fs::path> files;
  for (const fs::path& input : inputs) {
    std::error_code unreadable;  // Opening the file will say why.
    if (input != "-" && fs::is_directory(input, unreadable)) {
      list_shards(input, files, warnings);
    } else {
      files.push_back(input);
    }
  }
  return files;
}

std::unique_ptr<Reader> open_reader(const fs::path& file, ReadContext& context) {
  const ReadOptions& options = context.options();
  const std::string name = display_name(file);
  auto [stream, bytes] = open_file(file, options.stop);
  const std::string extension = data_extension(file);
  const bool vectors = is_vector_extension(extension);
  // A vector file starts with a count, which can look like any signature.
  if ((!vectors || extension != extension_of(file)) && !compression_of(*stream).empty()) {
    stream = decompress(std::move(stream), name);
    bytes = nullptr;
  }
  const std::string start(stream->peek(6));
  const bool npy = start == npy_signature || extension == ".npy";
  const bool parquet = start.starts_with("PAR1\x15") || extension == ".parquet" ||
                       extension == ".parq" || extension == ".pq";
  if (!vectors) refuse_foreign_formats(start, name);
  if (!vectors && !npy && !parquet) return open_csv(std::move(stream), name, context);

  const bool lasting = bytes != nullptr && file != "-";
  if (bytes == nullptr) bytes = spool(*stream, options.spill_directory, options.stop);
  if (parquet && start != npy_signature && !vectors) return open_parquet(bytes, name, context);
  const ArrayLayout layout =
      vectors ? vector_layout(*bytes, extension, name) : npy_layout(*bytes, name);
  return open_array(bytes, layout, lasting, name, context);
}

}  // namespace tilemeans::io::detail
