#include <arrow/array.h>
#include <arrow/io/memory.h>
#include <arrow/json/from_string.h>
#include <arrow/table.h>
#include <arrow/util/compression.h>
#include <parquet/arrow/writer.h>

#include <numeric>

#include "tests/io/arrow_files.hpp"
#include "tests/io/files.hpp"

namespace tilemeans::testing {
namespace {

using NamedArray = std::pair<std::string, std::shared_ptr<arrow::Array>>;

NamedArray column(const std::string& name, const std::shared_ptr<arrow::DataType>& type,
                  const std::string& json) {
  return {name, arrow::json::ArrayFromJSONString(type, json).ValueOrDie()};
}

std::string parquet(const std::vector<NamedArray>& columns, std::int64_t group_rows = 2,
                    arrow::Compression::type codec = arrow::Compression::SNAPPY) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const auto& [name, array] : columns) {
    fields.push_back(arrow::field(name, array->type()));
    arrays.push_back(array);
  }
  const auto sink = arrow::io::BufferOutputStream::Create().ValueOrDie();
  const arrow::Status status = parquet::arrow::WriteTable(
      *arrow::Table::Make(arrow::schema(fields), arrays), arrow::default_memory_pool(), sink,
      group_rows,
      parquet::WriterProperties::Builder().compression(codec)->enable_page_checksum()->build(),
      parquet::ArrowWriterProperties::Builder().store_schema()->build());
  EXPECT_TRUE(status.ok()) << status.ToString();
  return sink->Finish().ValueOrDie()->ToString();
}

using Parquet = Files;

TEST_F(Parquet, EveryNumericTypeAndCodec) {
  for (const auto& type : {arrow::int8(), arrow::uint8(), arrow::int16(), arrow::uint16(),
                           arrow::int32(), arrow::uint32(), arrow::int64(), arrow::uint64(),
                           arrow::float16(), arrow::float32(), arrow::float64()}) {
    const io::Dataset data = open("a.parquet", parquet({column("x", type, "[1, null, 100, 7]")}),
                                  {.missing = io::Missing::drop});
    EXPECT_EQ(values_of(data), (Values{1, 100, 7})) << type->ToString();
    const bool narrow = type->byte_width() <= 2 || type->id() == arrow::Type::FLOAT;
    EXPECT_EQ(data.input().data_type(), narrow ? DataType::float32 : DataType::float64);
  }
  using Codec = arrow::Compression;
  for (const auto codec :
       {Codec::UNCOMPRESSED, Codec::GZIP, Codec::BROTLI, Codec::ZSTD, Codec::LZ4}) {
    const std::string file =
        parquet({column("b", arrow::boolean(), "[true, false]"),
                 column("u", arrow::uint32(), "[4000000000, 0]"),
                 column("d", arrow::decimal128(30, 3), R"(["0.100", "-7.007"])"),
                 column("t", arrow::date32(), "[1, 2]")},
                2, codec);
    EXPECT_EQ(values_of(open("a.parquet", file)), (Values{1, 4e9, 0.1, 0, 0, -7.007}));
  }
}

TEST_F(Parquet, ListsAreFeatures) {
  for (const auto& type : {arrow::list(arrow::float32()), arrow::large_list(arrow::int8()),
                           arrow::fixed_size_list(arrow::float16(), 2)}) {
    const std::string file = parquet({column("e", type, "[[1, 2], [3, 4], [5, 6]]")});
    const io::Dataset data = open("a.parquet", file);
    EXPECT_EQ(data.columns(), (Names{"e[0]", "e[1]"}));
    EXPECT_EQ(values_of(data), (Values{1, 2, 3, 4, 5, 6}));
    EXPECT_EQ(values_of(open("a.parquet", file, {.columns = {"e[1]"}})), (Values{2, 4, 6}));
    EXPECT_TRUE(
        refuses("a.parquet", file, {"2 values a row"}, {.model = model_of({0}, 1, {"e[0]"})}));
  }
  const auto lists = [](const std::string& json) {
    return parquet({column("e", arrow::list(arrow::float64()), json)});
  };
  EXPECT_TRUE(
      refuses("a.parquet", lists("[[1, 2], [3, 4], [5]]"), {"row 2", "'e'", "1 value,", "have 2"}));
  const std::string holes = lists("[null, [1, 2], [3, null], [5, 6]]");
  EXPECT_TRUE(refuses("a.parquet", holes, {"row 0", "'e[0]'", "--missing drop"}));
  EXPECT_EQ(values_of(open("a.parquet", holes, {.missing = io::Missing::drop})),
            (Values{1, 2, 5, 6}));
}

TEST_F(Parquet, KeptColumnsKeepTheirValuesThroughAParquetOutput) {
  const std::string file =
      parquet({column("id", arrow::uint64(), "[18446744073709551615, null]"),
               column("s", arrow::dictionary(arrow::int32(), arrow::utf8()), R"(["007", "=1"])"),
               column("f", arrow::float32(), "[0.1, -2]"), column("day", arrow::date32(), "[0, 1]"),
               column("__index_level_0__", arrow::int64(), "[5, 9]"),
               column("x", arrow::float64(), "[1, 2]")});
  const Names keep{"id", "s", "f", "day"};
  const io::Dataset data = open("a.parquet", file, {.keep = keep});
  EXPECT_EQ(data.columns(), Names{"x"});
  const std::string expected =
      "id,s,f,day,cluster\n18446744073709551615,007,0.1,1970-01-01,0\n,'=1,-2,1970-01-02,1\n";
  EXPECT_EQ(labels_of(data), expected);
  EXPECT_EQ(labels_of(open("b.parquet", labels_of(data, "labels.parquet"), {.keep = keep})),
            expected);
  EXPECT_TRUE(refuses("a.parquet", file, {"'s' holds text"}, {.columns = {"s"}}));
}

TEST_F(Parquet, LongKeptTextFromADictionaryStaysWithinTheBudget) {
  std::string texts = "[";
  std::string numbers = "[";
  for (int row = 0; row < 1000; ++row) {
    texts += '"' + std::string(5000, 'z') + "\",";
    numbers += "1,";
  }
  texts.back() = numbers.back() = ']';
  const std::string file =
      parquet({column("t", arrow::utf8(), texts), column("x", arrow::int8(), numbers)}, 1000);
  const io::Dataset data = open("a.parquet", file, {.keep = {"t"}, .host_memory = 2 * mebibyte});
  EXPECT_LE(data.summary().peak_bytes, 2 * mebibyte);
}

TEST_F(Parquet, DamageIsAnErrorAndNeverACrash) {
  const std::string file = parquet({column("x", arrow::float64(), "[1.5, 2.5, 3.5]"),
                                    column("e", arrow::list(arrow::int32()), "[[1], [2], [3]]")});
  EXPECT_TRUE(refuses("a.parquet", file.substr(0, file.size() / 2), {"a.parquet", "not a whole"}));
  int refused = 0;
  for (std::size_t at = 4; at < file.size(); at += 3) {
    std::string damaged = file;
    damaged[at] = static_cast<char>(damaged[at] ^ (1 << (at % 8)));
    try {
      open("a.parquet", damaged, {.host_memory = 64 * mebibyte, .threads = 1});
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 50);
}

TEST_F(Parquet, PublicFilesGiveTheirKnownValues) {
  const std::filesystem::path shared = "../shared/data/parquet";
  if (!std::filesystem::exists(shared)) GTEST_SKIP() << shared << " is absent";
  Values one_to_24(24);
  std::iota(one_to_24.begin(), one_to_24.end(), 1);
  for (const std::string name : {"int32", "int64", "fixed_length", "byte_array"}) {
    EXPECT_EQ(values_of(io::Dataset::open({shared / (name + "_decimal.parquet")})), one_to_24);
  }
  EXPECT_EQ(values_of(io::Dataset::open({shared / "delta_binary_packed.parquet"})),
            values_of(io::Dataset::open({shared / "delta_binary_packed_expect.csv"})));
  EXPECT_EQ(
      io::Dataset::open({shared / "int32_with_null_pages.parquet"}, {.missing = io::Missing::drop})
          .rows(),
      725);
}

}  // namespace

std::string packed(const std::string& codec, const std::string& bytes) {
  const auto packer =
      arrow::util::Codec::Create(arrow::util::Codec::GetCompressionType(codec).ValueOrDie())
          .ValueOrDie();
  const auto* input = reinterpret_cast<const std::uint8_t*>(bytes.data());
  std::string out(packer->MaxCompressedLen(std::ssize(bytes), input), '\0');
  out.resize(packer
                 ->Compress(std::ssize(bytes), input, std::ssize(out),
                            reinterpret_cast<std::uint8_t*>(out.data()))
                 .ValueOrDie());
  return out;
}

std::string parquet_of(const Values& values, std::int64_t features, std::int64_t group_rows,
                       bool as_list) {
  const auto array_of = [](Values part) {
    const std::int64_t size = std::ssize(part);
    return std::make_shared<arrow::DoubleArray>(size, arrow::Buffer::FromVector(std::move(part)));
  };
  if (as_list) {
    const auto lists =
        arrow::FixedSizeListArray::FromArrays(array_of(values), static_cast<int>(features));
    return parquet({{"e", lists.ValueOrDie()}}, group_rows);
  }
  std::vector<NamedArray> columns;
  for (std::int64_t f = 0; f < features; ++f) {
    Values part;
    for (std::int64_t i = f; i < std::ssize(values); i += features) part.push_back(values[i]);
    columns.emplace_back("c" + std::to_string(f), array_of(std::move(part)));
  }
  return parquet(columns, group_rows);
}

}  // namespace tilemeans::testing
