// Vectors as people store them, packed files, folders, and the formats that are refused by name.

#include <fstream>

#include "tests/io/arrow_files.hpp"
#include "tests/io/tables.hpp"

namespace tilemeans::testing {
namespace {

using WordVectors = SmallTable;
using Lists = SmallTable;
using JsonLines = SmallTable;
using Inputs = SmallTable;

const io::ReadOptions dropping{.missing = io::Missing::drop};

TEST_F(WordVectors, AnyWordIsAWord) {
  const Names words{"the",  ",",    "\"",    "#",    "\"it",  "of",  "#tag",
                    "1990", "null", "total", "\"we", ". . .", "\xD0"};
  const auto line = [&](int row) { return words[row % words.size()] + " " + numbers(row, " "); };
  EXPECT_TRUE(is_clean(lines(line)));
  EXPECT_TRUE(is_clean("60 4\n" + lines([&](int row) { return line(row) + " "; }), {}, "a.vec"));
  EXPECT_TRUE(is_clean("60 4\n" + lines([&](int row) {
                         return std::to_string(row * row) + " " + numbers(row, " ");
                       })));
  EXPECT_TRUE(mentions(labels_of(open("a.txt", lines(line, 0, 12), {.keep = {"0"}})),
                       {"\n\"\"\"it\",4\n", "\n. . .,11\n"}));

  EXPECT_EQ(open("a.txt", "name height \"body mass\"\na 1 2\nb 3 4\n").columns(),
            (Names{"height", "body mass"}));

  const std::string plain = lines([&](int) { return line(0); }, 0, 5000);
  EXPECT_EQ(open("a.txt", plain + lines(line)).rows(), 5000 + rows);
  EXPECT_TRUE(refuses("a.txt", plain + line(0) + " 7\n", {"line 5001 has 6 fields"}));
}

TEST_F(Lists, InACellAreAColumnOfTheirOwn) {
  const Cell forms[] = {
      [&](int row) { return "\"[" + numbers(row, ", ") + "]\""; },
      [&](int row) { return "[ " + numbers(row, "  ") + " ]"; },
      [&](int row) { return "\"[" + numbers(row, "\n ") + "]\""; },
      [&](int row) { return "\"['" + numbers(row, "', '") + "']\""; },
      [&](int row) { return "\"{" + numbers(row) + "}\""; },
      [&](int row) { return "\"array([[" + numbers(row, ", ") + "]], dtype=float32)\""; },
      [&](int row) { return "\"[np.float64(" + numbers(row, "), np.float64(") + ")]\""; }};
  for (const Cell& form : forms) {
    const std::string text = "tokens,e\n" + lines([&](int row) { return "700," + form(row); });
    EXPECT_TRUE(is_clean(text)) << form(0);
    EXPECT_TRUE(is_clean(text + "1,\n2,[]\n", dropping)) << form(0);
    EXPECT_TRUE(is_clean("e\n" + lines(form))) << form(0);
    EXPECT_EQ(left_out(open("a.csv", text)), "tokens: beside the list 'e'\n");
  }
  EXPECT_TRUE(is_clean(lines([&](int row) { return "p\t[" + numbers(row, ", ") + "]"; })));
  EXPECT_TRUE(is_clean(lines([&](int row) { return "[" + numbers(row, ", ") + "]"; })));
  EXPECT_EQ(values_of(open("a.csv", "t,e\n7,[1 2]\n", {.columns = {"e[1]", "t"}})), (Values{2, 7}));
}

TEST_F(Lists, ThatCannotBeUsedSayWhy) {
  const std::string start = "t,e\n" + lines([](int) { return "7,[1 2 3]"; });
  EXPECT_TRUE(refuses("a.csv", start + "7,[1 2]\n", {"line 62", "2 values", "3"}));
  EXPECT_TRUE(refuses("a.csv", start + "7,[1 2\n", {"line 62", "not a whole list"}));
  EXPECT_TRUE(refuses("a.csv", "t,e\n7,[0.1 0.2 ... 0.8 0.9]\n", {"'e'", "shortened"}));
  EXPECT_TRUE(refuses("a.csv", "t,e\n7,0.1 0.2 0.8 0.9\n", {"'e'", "no brackets"}));
  EXPECT_TRUE(refuses("a.csv", "u,v\n[1 2],[3 4]\n", {"--columns 'u'", "--columns 'v'"}));
  EXPECT_TRUE(refuses("a.csv", lines([&](int row) { return "7,[" + numbers(row, ", ") + "]"; }),
                      {"'[", "--exclude"}));
  EXPECT_TRUE(
      is_clean(beside("genres", [](int row) { return row % 2 == 0 ? "[1 2]" : "[1 2 3]"; })));
  EXPECT_TRUE(is_clean(beside("size", [](int) { return "[640 480]"; })));
  EXPECT_TRUE(is_clean(beside("source", [](int) { return "[12]"; })));
}

TEST_F(JsonLines, AreReadWhateverTheFileIsCalled) {
  const auto record = [&](int row) {
    return R"({"title": "a, \"b\"", "n": 7, "embedding": [)" + numbers(row, ", ") + "]}";
  };
  for (const char* name : {"a.jsonl", "a.csv", "a"}) EXPECT_TRUE(is_clean(lines(record), {}, name));
  EXPECT_TRUE(
      is_clean("{\"embedding\": null}\n\n" + lines(record) + "{\"embedding\": [1, NaN, 2, 3]}\n{}",
               dropping));
  EXPECT_TRUE(is_clean(
      lines([&](int row) { return "{\"any\": [1, \"\xE9\"], " + record(row).substr(1); })));
  EXPECT_TRUE(refuses("a.jsonl", R"({"n": 7, "data": [{"e": [0.5, 1, 2, 3]}]})",
                      {"'data'", "vectors within"}));
  EXPECT_TRUE(is_clean("```json\n// made by hand\n" + lines(record) + "```\n"));
  EXPECT_TRUE(refuses("a.txt", "Results\n" + lines(record), {"line 1", "JSON Lines"}));
  EXPECT_TRUE(refuses("a.txt",
                      lines([&](int row) { return "p\t{\"e\": [" + numbers(row, ", ") + "]}"; }),
                      {"]}", "--exclude"}));
  const io::Dataset data =
      open("a.jsonl", R"({"id": 7, "zip": "007", "p": {"x": 1.5, "y": true}, "v": 1}
{"p": {"y": false, "x": "2.5"}, "zip": "008", "id": 9, "v": 2, "late": "x"})");
  EXPECT_EQ(data.columns(), (Names{"p.x", "p.y", "v"}));
  EXPECT_EQ(values_of(data), (Values{1.5, 1, 1, 2.5, 0, 2}));
}

TEST_F(JsonLines, KeepTheirValues) {
  const std::string text =
      R"({"x": 1, "id": 9007199254740993, "tags": ["a\"", "é"], "t": "", "o": [{"k": 1}]}
{"x": 2, "tags": [], "t": "z", "o": null})";
  EXPECT_EQ(labels_of(open("a.jsonl", text, {.keep = {"id", "tags", "o"}}), "labels.tsv"),
            "id\ttags\to\tcluster\n9007199254740993\t\"[\"\"a\\\"\"\"\",\"\"é\"\"]\"\t\"[{"
            "\"\"k\"\":1}]\"\t0\n\t[]\t\t1\n");
}

TEST_F(JsonLines, AFaultNamesItsLine) {
  const std::string start =
      lines([](int) { return R"({"other": "abcdefghij", "x": 1.5})"; }, 0, 9000);
  for (const int threads : {1, 3}) {
    for (const char* line :
         {R"({"x": 1)", R"({"x": [1]})", R"({"x": "a"})", R"({"y": 1})", R"({"x": 1}{"x": 2})"}) {
      EXPECT_TRUE(
          refuses("a.jsonl", start + line + "\n" + start, {"line 9001"}, {.threads = threads}))
          << line;
    }
  }
  const std::string kinds =
      lines([](int) { return R"({"s": 1, "x": 1})"; }, 0, 600) + R"({"s": 0.5, "x": 2})";
  EXPECT_TRUE(labels_of(open("a.jsonl", kinds, {.keep = {"s"}})).ends_with("\n1,599\n0.5,600\n"));
  EXPECT_EQ(open("a.jsonl", start + R"({"other": [5], "x": 2})").rows(), 9001);
  EXPECT_TRUE(
      refuses("a.jsonl", "{\"x\":" + std::string(100'000, '[') + "}", {"nested too deeply"}));
}

TEST_F(Inputs, OtherFormatsAreNamedWithALineThatConvertsThem) {
  const std::array<std::string, 3> cases[] = {
      {"% groups\n@RELATION t\n@attribute a numeric\n@data\n1,2\n3,4\n", "ARFF", "loadarff"},
      {"[{\"x\": 1, \"y\": 2},\n{\"x\": 3, \"y\": 4}]", "JSON document", "read_json"},
      {"[[1, 2, 3],\n[4, 5, 6]]", "JSON document", "read_json"},
      {"{\n \"x\": [\n1,\n2\n]\n}", "JSON document", "read_json"},
      {R"({"x": {"0": 1, "1": 2}, "y": {"0": 3, "1": 4}})", "JSON document", "read_json"},
      {R"({"x": [1, 2], "y": [3, 4]})", "JSON document", "read_json"},
      {"%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 5\n", "Matrix Market", "mmread"},
      {"<?xml version=\"1.0\"?>\n<r>1 2 3</r>\n", "XML", "read_xml"},
      {"ply\nformat ascii 1.0\nend_header\n1 2 3\n4 5 6\n", "PLY", "read_point_cloud"},
      {"2 2\na " + bytes_of<float>({1, 2}) + "\nb " + bytes_of<float>({3, 4}), "word2vec",
       "binary=True"},
      {"\x80\x04\x95....", "pickle", "read_pickle"},
      {"ARROW1..", "Feather", "read_feather"}};
  for (const auto& [bytes, format, line] : cases)
    EXPECT_TRUE(refuses("a.csv", bytes, {format, line}));
  EXPECT_EQ(open("a.csv", "<DATE>,<OPEN>\nx,1\n").columns(), Names{"<OPEN>"});
  EXPECT_TRUE(refuses("a.obj", "v 1 2 3\nf 1 1 1\n", {"mesh"}));
  EXPECT_TRUE(refuses("a.txt", "1 x=0.5 y=1.5\n0 x=2.5 y=3.5\n", {"'x=0.5'"}));
  EXPECT_EQ(open("a.csv", "query,ms\ninsert into t,2\n<html>,3\n").rows(), 2);
  EXPECT_EQ(open("a.csv", "[mm],[kg]\n1,2\n").rows(), 1);
  EXPECT_EQ(open("a.txt", "1.5 12:30\n2.5 13:45\n").rows(), 2);
}

TEST_F(Inputs, PackedFilesMayHaveWhatTheirToolsAllow) {
  const std::string zstd = packed("zstd", named());
  const std::string gzip = packed("gzip", named());
  EXPECT_TRUE(is_clean(bytes_of<std::uint32_t>({0x184D2A50, 4, 7}) + zstd));
  EXPECT_TRUE(is_clean(gzip + std::string(70'000, '\0')));
  EXPECT_TRUE(is_clean(packed("lz4", named())));
  EXPECT_TRUE(refuses("a.gz", gzip + "more,1,2,3,4\n", {"cannot be unpacked"}));
  EXPECT_TRUE(refuses("a.gz", gzip.substr(0, gzip.size() - 8) + std::string(512, '\0'),
                      {"cannot be unpacked"}));
}

TEST_F(Inputs, NoFileThatMayHoldRowsIsSkipped) {
  int count = 0;
  const auto with = [&](const std::string& name, const std::string& bytes,
                        const std::string& part = "") {
    const std::string root = std::to_string(++count) + "/";
    folder.write(root + "data/a.csv", named());
    folder.write(root + name, bytes);
    return [this, root, part] { return io::Dataset::open({folder / (root + part)}).rows(); };
  };
  EXPECT_EQ(with("b.jsonl", R"({"a": 1, "b": 2, "c": 3, "d": 4})")(), rows + 1);
  EXPECT_EQ(with("license.csv", named())(), 2 * rows);
  for (const char* note : {"README.txt", "plot.png", "_SUCCESS", "metadata.json", "._a.csv"})
    EXPECT_EQ(with(note, "junk")(), rows) << note;
  EXPECT_TRUE(
      fails_with<BadInput>(with("b.csv.xz", "\xFD\x37zXZ"), {"b.csv.xz", "xz --decompress"}));
  for (const char* name : {"b.csv.1", "_b.csv", "b.xlsx"})
    EXPECT_TRUE(fails_with<BadInput>(with(name, named()), {name, "may hold rows"}));
  EXPECT_TRUE(fails_with<BadInput>(with("_delta_log/0.json", "{}"), {"Delta table", "read_delta"}));
  EXPECT_TRUE(fails_with<BadInput>(with("data/t/.hoodie/x", ""), {"Hudi"}));
  EXPECT_TRUE(fails_with<BadInput>(with("metadata/v1.metadata.json", "{}", "data"), {"Iceberg"}));
}

TEST_F(Inputs, AFileThatChangesUnderAFitIsNamed) {
  const std::string bytes = npy("'<f4'", "(500000,)", bytes_of(std::vector<float>(500'000, 1)));
  for (const bool read_before : {false, true}) {
    const io::Dataset data = open("a.npy", bytes, {.host_memory = mebibyte});
    if (read_before) values_of(data);
    const auto written = last_write_time(folder / "a.npy");
    std::fstream(folder / "a.npy").seekp(1000).put('\1');
    last_write_time(folder / "a.npy",
                    written + std::chrono::milliseconds(1));  // Clocks are coarse.
    EXPECT_TRUE(fails_with<IoError>([&] { values_of(data); }, {"a.npy changed"}));
  }
}

}  // namespace
}  // namespace tilemeans::testing
