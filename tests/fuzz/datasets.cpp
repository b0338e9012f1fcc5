// Whole files, through the public reader and the label writer.

#include <arrow/io/memory.h>
#include <arrow/json/from_string.h>
#include <arrow/memory_pool.h>
#include <arrow/table.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/writer.h>
#include <sys/mman.h>

#include <cmath>

#include <tilemeans/error.hpp>
#include <tilemeans/io.hpp>

#include "src/base/system/descriptor.hpp"
#include "src/data/rows.hpp"
#include "src/io/text.hpp"
#include "tests/fuzz/targets.hpp"

namespace tilemeans::fuzz {
namespace {

io::ReadOptions options_from(unsigned char flags) {
  io::ReadOptions options{.host_memory = std::int64_t{64} << 20, .threads = 1};
  if ((flags & 1U) != 0) options.missing = io::Missing::drop;
  if ((flags & 2U) != 0) options.keep = {"n"};
  if ((flags & 4U) != 0) options.weights = "w";
  if ((flags & 8U) != 0) options.missing_values = {":", "-9"};
  if ((flags & 16U) != 0) options.csv.encoding = "shift_jis";
  if ((flags & 32U) != 0) options.metric = Metric::cosine;
  if ((flags & 64U) != 0) options.columns = {"e"};
  return options;
}

/// It is never committed, so no file appears.
void write_labels(const io::Dataset& data, const char* name) {
  io::OutputFile file(std::filesystem::temp_directory_path() / name, {}, {.overwrite = true});
  io::LabelWriter writer(file, data);
  const std::vector<std::int32_t> labels(data.rows());
  const std::vector<double> distances(data.rows());
  writer.write({0, labels, distances});
  writer.finish();
}

/// The first byte picks the options.
bool run_file(std::string_view bytes) try {
  if (bytes.empty()) return false;
  const auto flags = static_cast<unsigned char>(bytes[0]);
  const io::ReadOptions options = options_from(flags);
  const detail::Descriptor file(memfd_create("fuzz", 0));
  require(file.write_at(0, std::ssize(bytes) - 1, bytes.data() + 1) == 0, "the file is written");
  const auto data = io::Dataset::open({"/proc/self/fd/" + std::to_string(file.number())}, options);

  for (const std::string& name : data.columns())
    require(io::detail::is_utf8(name), "names are UTF-8");
  require(data.original_row(data.rows() - 1) < data.rows() + data.summary().dropped_rows,
          "rows have places");
  if (!data.in_memory()) return true;
  if (!options.keep.empty()) write_labels(data, flags >= 128 ? "fuzz.parquet" : "fuzz.csv");
  const Input input = data.input();
  if (input.is_sparse()) return detail::Rows(input).is_sparse();  // That checks the indices.
  if (input.data_type() != DataType::float64) return true;
  const auto* values = static_cast<const double*>(detail::InputAccess::view(input).data);
  for (std::int64_t i = 0; i < input.rows() * input.features(); ++i) {
    require(std::isfinite(values[i]), "values are finite");
  }
  return true;
} catch (const Error& error) {
  require(io::detail::is_utf8(error.what()), "messages are UTF-8");
  return false;
}

/// The options' byte, and a file with a list `e` and a column `n` to keep.
std::string parquet_seed(char flags, const std::shared_ptr<arrow::DataType>& type,
                         const char* kept) {
  const auto list = arrow::list(arrow::float32());
  const auto notes = arrow::key_value_metadata({"pandas"}, {R"({"index_columns": ["n"]})"});
  const auto table =
      arrow::Table::Make(arrow::schema({arrow::field("e", list), arrow::field("n", type)}, notes),
                         {*arrow::json::ArrayFromJSONString(list, "[[1, 2], null, [3, 4]]"),
                          *arrow::json::ArrayFromJSONString(type, kept)});
  const auto sink = *arrow::io::BufferOutputStream::Create();
  const auto plain = ::parquet::WriterProperties::Builder().disable_statistics()->build();
  require(::parquet::arrow::WriteTable(*table, arrow::system_memory_pool(), sink, 3, plain).ok(),
          "the seed is written");
  return flags + (*sink->Finish())->ToString();
}

}  // namespace

Target text() {
  const std::pair<char, std::string> files[] = {
      {15,
       "n,x,w\na,1.5,1\n,,\nb,2,2\nEast total,3.5,3\n# c,4,1\nd,:,-9\nTotal,7.5,4\nMean,2.5,1\n"},
      {2, "n,t,e\na,1,\"[1.5, 2]\"\nb,2,[ 3 4e1]\nc,3,\"array([np.float32(1), 2])\"\n"},
      {0, "3 2\nthe 0.5 1 \n\" 2 3 \n. . . 4 5 \n"},
      {3, R"({"n": ["a", "\u00e9"], "e": [1, 2.5], "p": {"x": 1}}
{"e": null, "n": []})"},
      {6, R"({"n": [{"k": true}], "x": "1.5", "w": 2, "z": null}
{"x": 9007199254740992, "w": 1})"},
      {33, "# c\n+1 qid:2 1:0.5 7:-2e1\r\n0\n1,2 3:nan\n 2:1 # d"},
      {18, "n;x\n\x83\x7C;1,5\nb;2,25\n"}};
  Target target{run_file, {}};
  for (const auto& [flags, file] : files) target.seeds.push_back(flags + file);
  return target;
}

Target parquet() {
  const auto pair = arrow::struct_(
      {arrow::field("a", arrow::int8()), arrow::field("b", arrow::list(arrow::binary()))});
  return {run_file,
          {parquet_seed(1, arrow::int64(), "[1, 2, 3]"),
           parquet_seed(3, arrow::decimal128(20, 2), R"(["1.50", null, "-2.00"])"),
           parquet_seed(3, arrow::timestamp(arrow::TimeUnit::MICRO, "UTC"), "[1, 2, null]"),
           parquet_seed(3, pair, R"([{"a": 1, "b": ["x", null]}, null, {"b": []}])"),
           parquet_seed('\x83', arrow::map(arrow::utf8(), arrow::float64()),
                        R"([[["k", 1]], [], null])")}};
}

}  // namespace tilemeans::fuzz
