#include <algorithm>
#include <bit>

#include <tilemeans/error.hpp>

#include "src/io/arrays/decoder.hpp"
#include "tests/fuzz/targets.hpp"

namespace tilemeans::fuzz {
namespace {

using namespace io::detail;

/// A layout must cover its file exactly, and a value must not depend on how it is asked for.
void check_layout(const MemoryFile& file, const ArrayLayout& layout) {
  require(layout.offset + layout.rows * layout.row_bytes() == file.size(),
          "the layout is the file");
  if (layout.rows == 0) return;
  std::vector<Piece> all(layout.columns);
  for (std::int64_t c = 0; c < layout.columns; ++c) all[c] = {.column = c, .feature = c};
  const ArrayDecoder whole(layout, all, DataType::float64, "f");
  std::string scratch(whole.scratch_bytes(), '\0');
  std::vector<double> values(layout.rows * layout.columns);
  whole.decode(file, 0, layout.rows, scratch.data(), values.data());

  double last = 0;
  ArrayDecoder(layout, {{.column = layout.columns - 1}}, DataType::float64, "f")
      .decode(file, layout.rows - 1, 1, scratch.data(), &last);
  require(std::bit_cast<std::uint64_t>(last) == std::bit_cast<std::uint64_t>(values.back()),
          "one value reads as it does among all");
}

bool run_npy(std::string_view bytes) try {
  const MemoryFile file(bytes);
  check_layout(file, npy_layout(file, "f"));
  return true;
} catch (const BadInput&) {
  return false;
}

/// The first byte picks the extension.
bool run_vectors(std::string_view bytes) try {
  constexpr std::string_view extensions[] = {".fvecs", ".fbin", ".bvecs", ".u8bin",
                                             ".ivecs", ".ibin", ".i8bin"};
  if (bytes.empty()) return false;
  const MemoryFile file(bytes.substr(1));
  check_layout(file,
               vector_layout(file, extensions[static_cast<unsigned char>(bytes[0]) % 7], "f"));
  return true;
} catch (const BadInput&) {
  return false;
}

std::string word(char value) { return {value, 0, 0, 0}; }

std::string npy_seed(const std::string& type, const std::string& order, const std::string& shape,
                     std::size_t bytes) {
  const std::string header =
      "{'descr': '" + type + "', 'fortran_order': " + order + ", 'shape': " + shape + ", }\n";
  return std::string(npy_signature) + std::string{1, 0, static_cast<char>(header.size()), 0} +
         header + std::string(bytes, '<');
}

}  // namespace

Target npy() {
  return {run_npy,
          {npy_seed("<f8", "False", "(2, 3)", 48), npy_seed(">f4", "True", "(3, 2)", 24),
           npy_seed("|b1", "False", "(4,)", 4), npy_seed("<f2", "False", "(2L, 2L)", 8),
           npy_seed(">u8", "False", "(1, 2)", 16)}};
}

Target vectors() {
  const std::string row = word(2) + "abcdefgh";
  return {run_vectors,
          {'\0' + row + row, '\1' + word(2) + word(1) + "abcdefgh", '\2' + word(3) + "abc",
           '\3' + word(2) + word(2) + "abcd"}};
}

}  // namespace tilemeans::fuzz
