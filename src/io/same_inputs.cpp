#include <algorithm>
#include <string>

#include <tilemeans/error.hpp>
#include <tilemeans/io/ranks.hpp>

#include "src/io/bytes.hpp"
#include "src/io/inputs.hpp"
#include "src/io/text.hpp"

namespace tilemeans::io {
namespace {

namespace fs = std::filesystem;

/// A line for each file. Folders are left out, since machines may mount them in different places.
std::string listing(const std::vector<fs::path>& inputs, const std::stop_token& stop) {
  std::string lines;
  for (const fs::path& file : detail::expand_inputs(inputs)) {
    std::error_code unusable;
    if (file == "-" || fs::is_other(file, unusable)) {
      throw InvalidArgument("--mpi divides files among the ranks, and cannot do that with " +
                            detail::display_name(file) + "; save it as a file first");
    }
    const auto bytes = static_cast<std::int64_t>(fs::file_size(file, unusable));
    if (unusable) detail::open_file(file, stop);  // It says why.
    lines += file.filename().string() + " (" + detail::counted(bytes, "byte") + ")\n";
  }
  return lines;
}

/// The options that decide which values are read.
std::string settings(const ReadOptions& options) {
  std::string text = options.weights + '\n' + options.csv.encoding + '\n';
  for (const auto* names :
       {&options.columns, &options.exclude, &options.keep, &options.missing_values}) {
    for (const std::string& name : *names) text += name + '\0';
    text += '\n';
  }
  const auto add = [&text](const auto& choice) {
    text += (choice ? std::to_string(static_cast<std::int64_t>(*choice)) : "") + '\n';
  };
  add(std::optional(options.missing));
  add(options.data_type);
  add(options.first_index);
  add(options.csv.delimiter);
  add(options.csv.decimal);
  add(options.csv.header);
  add(options.csv.skip_lines);
  return text;
}

std::string line_at(const std::string& lines, std::size_t offset) {
  if (offset >= lines.size()) return "no further file";
  const std::size_t start = offset == 0 ? 0 : lines.rfind('\n', offset - 1) + 1;
  return lines.substr(start, lines.find('\n', offset) - start);
}

}  // namespace

void check_same_inputs(const std::vector<fs::path>& inputs, const ReadOptions& options,
                       ProcessGroup& group) {
  const std::string own = listing(inputs, options.stop);
  std::string first = own;
  group.broadcast(first);
  if (own != first) {
    const std::size_t offset = std::ranges::mismatch(own, first).in1 - own.begin();
    throw BadInput("every rank must see the same input files, but this one finds " +
                   line_at(own, offset) + " where rank 0 finds " + line_at(first, offset));
  }
  first = settings(options);
  group.broadcast(first);
  if (first != settings(options)) {
    throw InvalidArgument(
        "the flags for reading, such as --columns and --keep, differ from rank 0's; give every "
        "rank the same");
  }
}

}  // namespace tilemeans::io
