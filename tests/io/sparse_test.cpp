// svmlight, and SciPy's .npz.

#include <cmath>
#include <map>
#include <utility>

#include "tests/io/arrow_files.hpp"
#include "tests/io/files.hpp"

namespace tilemeans::testing {
namespace {

Values dense_values(const io::Dataset& data) {
  EXPECT_TRUE(data.input().is_sparse());
  const Model rows = Model::from_centroids(data.input());
  return {rows.centroids().begin(), rows.centroids().end()};
}

using Svmlight = Files;

TEST_F(Svmlight, IsReadInEveryFormThatItsWritersUse) {
  const Values expected{0.5, 0, -20, 0, 0, 0, 0, 3, 0};
  for (const std::string text : {
           "1 1:0.5 3:-20\n0\n-1 2:3\n",
           "+1 1:+.5 3:-2e1 \r\n0 \r\n-1\t2:3",
           "\xEF\xBB\xBF# made by: a tool\n\n1 qid:7 1:0.5 3:-20 # 4:1\n0 qid:7\n1 2:3.0#x\n\n",
           "1,2 1:0.5 3:-20\r3,4\r 2:3\r",
           "1 1:0.5 3:-20\n0 2:0\n1 3:0 2:1 2:2\n",
           "1 0:0.5 2:-20\n0\n-1 1:3\n",
       }) {
    EXPECT_EQ(dense_values(open("a.libsvm", text)), expected) << text;
    EXPECT_EQ(dense_values(open("a1a", text)), expected) << text;
    EXPECT_EQ(dense_values(open("a.bz2", packed("gzip", text))), expected) << text;
  }
}

TEST_F(Svmlight, HasLinesOfAnyLength) {
  std::string line = "1";
  for (int index = 1; index <= 50'000; ++index)
    line += " " + std::to_string(index) + ":" + std::to_string(index) + ".5";
  const Values values = dense_values(open("a.txt", line + "\r\n" + line));
  ASSERT_EQ(values.size(), 100'000);
  for (std::size_t i = 0; i < values.size(); ++i) ASSERT_EQ(values[i], i % 50'000 + 1.5);
}

TEST_F(Svmlight, NamesTheLineAndTheWordThatItCannotRead) {
  const std::string good = "1 1:2\r\n\r\n";
  for (const std::string word : {"7", "x:1", "-3:1", ":1", "3:", "3:1,5", "3:1:1", "3:1e999"})
    EXPECT_TRUE(refuses("a.svm", good + "1 2:1 " + word, {"a.svm, line 3", "'" + word + "'"}));
  EXPECT_TRUE(refuses("a.svm", "title\n" + good, {"line 1", "'title'"}));
  EXPECT_TRUE(refuses("a.svm", good + "1 2:nan", {"line 3, index 2", "NaN", "--missing drop"}));
  EXPECT_TRUE(
      refuses("a.svm", "1 2:1e60", {"too large for float32"}, {.data_type = DataType::float32}));
  EXPECT_TRUE(refuses("a.svm", good + "1 99999999:1", {"line 3", "99999999", "too high"}));
  EXPECT_TRUE(refuses("a.svm", good + std::string(100'000, '1'), {"line 3", "too long"}));
  EXPECT_TRUE(refuses("a.svm", "# nothing\n", {"no rows"}));
  EXPECT_TRUE(refuses("a.svm", "1\n2\n", {"only labels"}));
}

TEST_F(Svmlight, CountsIndicesAsTheModelOrTheOptionDoes) {
  const Model from_1 = model_of({0, 0, 0}, 3, {"1", "2", "3"});
  const Model from_0 = model_of({0, 0, 0}, 3, {"0", "1", "2"});
  EXPECT_EQ(open("a.svm", "1 2:5").columns(), (Names{"1", "2"}));
  EXPECT_EQ(open("a.svm", "1 2:5", {.first_index = 0}).columns(), (Names{"0", "1", "2"}));

  const io::Dataset sure = open("a.svm", "1 2:5", {.model = from_1});
  EXPECT_EQ(dense_values(sure), (Values{0, 5, 0}));
  EXPECT_EQ(warnings_of(sure), "");
  for (const Model& unsure : {from_0, model_of({0, 0, 0}, 3, {})})
    EXPECT_TRUE(
        refuses("a.svm", "1 2:5", {"from 0 or from 1", "--first-index"}, {.model = unsure}));
  EXPECT_EQ(dense_values(open("a.svm", "1 2:5", {.model = from_0, .first_index = 0})),
            (Values{0, 0, 5}));
  EXPECT_EQ(dense_values(open("a.svm", "1 3:5", {.model = from_0})), (Values{0, 0, 5}));

  EXPECT_TRUE(refuses("a.svm", "1 1:1\n1 0:5", {"line 2 has the index 0"}, {.model = from_1}));
  EXPECT_TRUE(refuses("a.svm", "1 0:5", {"index 0", "--first-index is 1"}, {.first_index = 1}));
  EXPECT_TRUE(refuses("a.svm", "1 1:1\n1 4:5\n1 2:1", {"line 2 has the index 4", "from 1 to 3"},
                      {.model = from_1}));
}

TEST_F(Svmlight, KeepsLabelsOrWeighsByThemAndDropsUnusableRows) {
  const std::string text = "2 1:1\n3\n4 1:7 2:inf\n-1 2:8\n0.5 2:2\n";
  const io::Dataset data = open(
      "a.svm", text, {.keep = {"label"}, .missing = io::Missing::drop, .metric = Metric::cosine});
  EXPECT_EQ(dense_values(data), (Values{1, 0, 0, 8, 0, 2}));
  EXPECT_EQ(labels_of(data), "label,cluster\n2,0\n3,-1\n4,-1\n-1,1\n0.5,2\n");
  EXPECT_EQ(weights_of(open("a.svm", text, {.weights = "label", .missing = io::Missing::drop})),
            (Values{2, 3, 0.5}));
  EXPECT_TRUE(refuses("a.svm", text, {"line 2 is all zeros"}, {.metric = Metric::cosine}));
  EXPECT_TRUE(refuses("a.svm", "-1 1:1", {"line 1", "'-1' is no weight"}, {.weights = "label"}));
}

TEST_F(Svmlight, RefusesOptionsAndCompanyThatDoNotSuit) {
  const std::pair<io::ReadOptions, std::string> cases[] = {
      {{.columns = {"1"}}, "--columns"},
      {{.keep = {"id"}}, "--keep 'id'"},
      {{.data_type = DataType::int8}, "--dtype int8"},
      {{.csv = {.header = true}}, "CSV"}};
  for (const auto& [options, name] : cases)
    EXPECT_TRUE(refuses<InvalidArgument>("a.svm", "1 1:2", {name, "svmlight"}, options));
  EXPECT_TRUE(refuses<InvalidArgument>("a.csv", "1,2", {"--first-index"}, {.first_index = 0}));
  const auto table = folder.write("a.csv", "1,2\n3,4\n");
  const auto sparse = folder.write("a.svm", "1 1:2\n");
  EXPECT_TRUE(
      fails_with<BadInput>([&] { io::Dataset::open({table, sparse}); }, {"a.svm", "dense"}));
  EXPECT_TRUE(fails_with<BadInput>([&] { io::Dataset::open({sparse, table}); }, {"a.csv is not"}));
}

TEST_F(Svmlight, GivesTheSameRowsFromShardsInPartsAndOnDisk) {
  std::string text;
  for (int row = 0; row < 60'000; ++row) {
    text += std::to_string(row % 7) + " " + std::to_string(1 + row % 3) + ":" +
            std::to_string(row) + (row % 1000 == 5 ? " 4:nan\n" : " 4:-1\n");
  }
  io::ReadOptions options{.weights = "label", .missing = io::Missing::drop};
  io::Dataset whole = open("whole.svm", text + "1 5:-3\n", options);
  const Values expected = dense_values(whole);
  const Values weights = weights_of(whole);
  EXPECT_EQ(whole.summary().dropped_rows, 60);
  whole.move_to_disk();
  EXPECT_EQ(dense_values(whole), expected);

  folder.write("shards/a.svm", text);
  folder.write("shards/b.svm", "1 5:-3\n");
  options.host_memory = whole.summary().minimum_bytes + 1024;
  const io::Dataset tight = io::Dataset::open({folder / "shards"}, options);
  EXPECT_FALSE(tight.in_memory());
  EXPECT_LE(tight.summary().peak_bytes, options.host_memory);
  EXPECT_EQ(dense_values(tight), expected);
  EXPECT_EQ(weights_of(tight), weights);

  Values joined;
  for (int index = 0; index < 3; ++index) {
    options.part = {index, 3};
    std::ranges::copy(dense_values(io::Dataset::open({folder / "shards"}, options)),
                      std::back_inserter(joined));
  }
  EXPECT_EQ(joined, expected);
  options.host_memory = 1000;
  EXPECT_THROW(io::Dataset::open({folder / "shards"}, options), OutOfMemory);
}

class Npz : public Files {
 protected:
  enum class Packing { stored, deflated, zip64 };

  template <class T>
  static std::string array(const std::string& type, const std::vector<T>& values) {
    return npy("'" + type + "'", "(" + std::to_string(values.size()) + ",)", bytes_of(values));
  }

  std::string archive(Packing packing = Packing::deflated) const {
    const auto number = [](std::uint64_t value, int bytes) {
      return bytes_of<std::uint64_t>({value}).substr(0, bytes);
    };
    const bool wide = packing == Packing::zip64;
    const auto narrowed = [&](std::uint64_t value) { return number(wide ? ~0U : value, 4); };
    std::string file;
    std::string directory;
    for (const auto& [stem, bytes] : arrays) {
      const std::string name = stem + ".npy";
      const std::string gzip = packed("gzip", bytes);  // A header, the data, its CRC and its size.
      const std::string data =
          packing == Packing::stored ? bytes : gzip.substr(10, gzip.size() - 18);
      const std::string extra =
          wide ? number(24 << 16 | 1, 4) +
                     bytes_of<std::uint64_t>({bytes.size(), data.size(), file.size()})
               : "";
      const std::string facts = number(20, 4) + number(packing == Packing::stored ? 0 : 8, 6) +
                                gzip.substr(gzip.size() - 8, 4) + narrowed(data.size()) +
                                narrowed(bytes.size()) + number(name.size(), 2) +
                                number(extra.size(), 2);
      directory += "PK\x01\x02" + number(20, 2) + facts + std::string(10, '\0') +
                   narrowed(file.size()) + name + extra;
      file += "PK\x03\x04" + facts + name + extra + data;
    }
    const std::string wide_end =
        "PK\x06\x06" + number(44, 8) + std::string(12, '\0') +
        bytes_of<std::uint64_t>({arrays.size(), arrays.size(), directory.size(), file.size()}) +
        "PK\x06\x07" + number(0, 4) + number(file.size() + directory.size(), 8) + number(1, 4);
    return file + directory + (wide ? wide_end : "") + "PK\x05\x06" + number(0, 4) +
           number(arrays.size(), 2) + number(arrays.size(), 2) + number(directory.size(), 4) +
           narrowed(file.size()) + number(0, 2);
  }

  ::testing::AssertionResult is_refused_with(const std::string& name, const std::string& bytes,
                                             Parts parts) {
    const std::string before = std::exchange(arrays[name], bytes);
    const std::string file = archive();
    arrays[name] = before;
    return refuses("a.npz", file, parts);
  }

  std::map<std::string, std::string> arrays{{"indices", array<std::int32_t>("<i4", {2, 0, 1})},
                                            {"indptr", array<std::int32_t>("<i4", {0, 2, 2, 3})},
                                            {"format", npy("'|S3'", "()", "csr")},
                                            {"shape", array<std::int64_t>("<i8", {3, 4})},
                                            {"data", array<float>("<f4", {-2, 0.5, 3})}};
  const Values expected{0.5, 0, -2, 0, 0, 0, 0, 0, 0, 3, 0, 0};
};

TEST_F(Npz, IsReadHoweverItIsPacked) {
  for (const Packing packing : {Packing::stored, Packing::deflated, Packing::zip64}) {
    const io::Dataset data = open("a.npz", archive(packing));
    EXPECT_EQ(dense_values(data), expected);
    EXPECT_EQ(data.input().data_type(), DataType::float32);
  }
  EXPECT_EQ(dense_values(open("a.npz.gz", packed("gzip", archive()))), expected);
}

TEST_F(Npz, TakesTheTypeThatHoldsAllFiles) {
  const auto narrow = folder.write("a.npz", archive());
  arrays["indices"] = array<std::int64_t>("<i8", {2, 0, 1});
  arrays["data"] = array<std::int64_t>("<i8", {1, 16'777'217, 3});
  const io::Dataset data = io::Dataset::open({narrow, folder.write("b.npz", archive())});
  EXPECT_EQ(data.rows(), 6);
  EXPECT_EQ(dense_values(data)[12], 16'777'217);
  EXPECT_TRUE(is_refused_with("data", array<std::int64_t>("<i8", {1, 2, (1LL << 53) + 1}),
                              {"row 2", "2^53"}));
}

TEST_F(Npz, NamesWhatIsWrongWithTheMatrix) {
  using Ints = std::vector<std::int32_t>;
  EXPECT_TRUE(is_refused_with("indices", array("<i4", Ints{2, 0, 4}), {"row 2", "index 4"}));
  EXPECT_TRUE(is_refused_with("indices", array("<i4", Ints{-1, 0, 1}), {"row 0", "index -1"}));
  EXPECT_TRUE(is_refused_with("indices", array("<f4", Ints{0, 0, 0}), {"'indices'", "floats"}));
  EXPECT_TRUE(is_refused_with("indices", array("<i4", Ints{2, 0}), {"2 in 'indices'"}));
  EXPECT_TRUE(is_refused_with("indptr", array("<i4", Ints{0, 2, 1, 3}), {"row 1", "from 2 to 1"}));
  EXPECT_TRUE(is_refused_with("indptr", array("<i4", Ints{0, 2, 2, 9}), {"row 2", "from 2 to 9"}));
  EXPECT_TRUE(is_refused_with("data", array("<c8", Ints{0, 0}), {"'data'", "'<c8'"}));
  EXPECT_TRUE(is_refused_with("data", array<float>("<f4", {1, NAN, 1}), {"row 0", "NaN"}));
  EXPECT_TRUE(is_refused_with("format", npy("'|S3'", "()", "coo"), {"'coo'", "tocsr()"}));
  EXPECT_TRUE(refuses("a.npz", archive(), {"4 features", "the model has 2"},
                      {.model = model_of({0, 0}, 2, {})}));
  arrays.erase("format");
  EXPECT_TRUE(refuses("a.npz", archive(), {"archive of arrays", "numpy.load"}));
}

TEST_F(Npz, GivesTheRightRowsOrAnErrorWhateverIsDamaged) {
  for (const Packing packing : {Packing::stored, Packing::zip64}) {
    const std::string file = archive(packing);
    EXPECT_TRUE(refuses("a.npz", file.substr(0, file.size() - 30), {"cut short"}));
    for (std::size_t at = 0; at < file.size(); ++at) {
      std::string damaged = file;
      damaged[at] = static_cast<char>(damaged[at] ^ (1 << at % 8));
      try {
        EXPECT_EQ(dense_values(open("a.npz", damaged, {.threads = 1})), expected) << at;
      } catch (const BadInput& error) {
        EXPECT_TRUE(mentions(error.what(), {"a.npz"})) << at;
      }
    }
  }
}

TEST_F(Files, CannotBeReadAsBFloat16) {
  EXPECT_TRUE(refuses<InvalidArgument>("a.npy", npy("'<f8'", "(1, 1)", bytes_of<double>({1})),
                                       {"bfloat16", "float32"}, {.data_type = DataType::bfloat16}));
}

}  // namespace
}  // namespace tilemeans::testing
