#include <cmath>
#include <fstream>

#include <gtest/gtest.h>

#include "src/model/model_file.hpp"
#include "tests/support/compressed.hpp"
#include "tests/support/datasets.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/host_failures.hpp"
#include "tests/support/reference.hpp"
#include "tests/support/scratch_folder.hpp"

namespace tilemeans::testing {
namespace {

using Bytes = std::vector<std::uint8_t>;

/// Encodes greedily by brute force, and returns the codes and what they stand for.
std::pair<Bytes, std::vector<float>> by_brute_force(const Quantizer& quantizer, Table rest) {
  const std::int64_t width = quantizer.code_features();
  Bytes codes;
  std::vector<float> decoded(rest.values.size());
  for (std::int64_t i = 0; i < rest.rows() * quantizer.n_codebooks(); ++i) {
    const std::int64_t book = i % quantizer.n_codebooks();
    const std::int64_t first =
        i / quantizer.n_codebooks() * rest.features + book * width % rest.features;
    const auto vector = [&](std::int64_t code) {
      return &quantizer.codebooks()[(book * quantizer.n_codes() + code) * width];
    };
    std::int64_t best = 0;
    for (std::int64_t code = 1; code < quantizer.n_codes(); ++code) {
      if (reference_distance(&rest.values[first], vector(code), width) <
          reference_distance(&rest.values[first], vector(best), width))
        best = code;
    }
    codes.push_back(static_cast<std::uint8_t>(best));
    for (std::int64_t f = 0; f < width; ++f) {
      rest.values[first + f] = static_cast<float>(rest.values[first + f] - vector(best)[f]);
      decoded[first + f] += static_cast<float>(vector(best)[f]);
    }
  }
  return {codes, decoded};
}

double error_of(const Quantizer& quantizer, const Table& rows) {
  const auto decoded =
      std::get<std::vector<float>>(quantizer.decode(quantizer.encode(rows.input())));
  double error = 0;
  for (std::size_t i = 0; i < decoded.size(); ++i)
    error += std::pow(decoded[i] - rows.values[i], 2);
  return error;
}

template <class Kind>
class Quantizers : public ::testing::Test {
 protected:
  Kind fitted(const Input& input, const Execution& execution = {}) const {
    return Kind::fit(input, 3, {.n_codes = 8, .max_iter = 2, .execution = execution});
  }

  const Table table = blobs(200, 6, 20, 1);
  const std::string name = std::is_same_v<Kind, ProductQuantizer> ? "product" : "residual";
};
using Kinds = ::testing::Types<ProductQuantizer, ResidualQuantizer>;
TYPED_TEST_SUITE(Quantizers, Kinds);

TYPED_TEST(Quantizers, TakeSparseRowsAsTheirDenseForm) {
  const Table dense = texts(200, 6, 2);
  const Compressed sparse(dense);
  const TypeParam quantizer = this->fitted(sparse.input());
  EXPECT_EQ(quantizer.to_bytes(), this->fitted(dense.input()).to_bytes());
  EXPECT_EQ(quantizer.encode(sparse.input()), quantizer.encode(dense.input()));
}

TYPED_TEST(Quantizers, EncodeAndDecodeAsBruteForceDoes) {
  const TypeParam quantizer = this->fitted(this->table.input());
  const Table others = blobs(100, 6, 20, 2);
  const auto [codes, decoded] = by_brute_force(quantizer, others);
  EXPECT_EQ(std::get<Bytes>(quantizer.encode(others.input())), codes);
  EXPECT_EQ(std::get<std::vector<float>>(quantizer.decode(std::span(codes))), decoded);
  EXPECT_LT(error_of(quantizer, this->table),
            error_of(TypeParam::fit(this->table.input(), 1, {.n_codes = 8}), this->table));
}

TYPED_TEST(Quantizers, GiveTheSameBytesFromAnyInputOnAnyDevice) {
  Table rows = this->table;
  for (std::int64_t row = 0; row < rows.rows(); ++row)
    rows.weights.push_back(static_cast<double>(row % 3));
  const TypeParam expected = this->fitted(rows.input(), {.device = Device::cpu(), .threads = 1});
  EXPECT_NE(expected.to_bytes(), this->fitted(this->table.input()).to_bytes());
  TableSource source(rows, true);
  const Execution other{.device = has_gpu() ? Device::cuda() : Device::cpu(), .threads = 3};
  for (const Input& input : {rows.input(), Input(source)}) {
    EXPECT_EQ(this->fitted(input, other).to_bytes(), expected.to_bytes());
    EXPECT_EQ(expected.encode(input, other), expected.encode(rows.input()));
  }
}

TYPED_TEST(Quantizers, SurviveAnyFailedAllocationAndTheirMinimum) {
  const Table rows = blobs(3000, 6, 20, 3);
  TableSource source(rows);
  const TypeParam quantizer = this->fitted(rows.input());
  for (const Input& input : {rows.input(), Input(source)}) {
    expect_to_survive_on_the_host(
        [&](const Execution& how) { return this->fitted(input, how).to_bytes(); });
    expect_to_survive_on_the_host(
        [&](const Execution& how) { return quantizer.encode(input, how); });
  }
}

TYPED_TEST(Quantizers, OpenTheirFixtureAndWriteItAgain) {
  const std::string file = "tests/model/fixtures/" + this->name + "-quantizer-v1.safetensors";
  const TypeParam quantizer = TypeParam::load(file);
  EXPECT_EQ(quantizer.to_bytes(), read_file(file));
  EXPECT_EQ(std::vector(quantizer.codebooks().begin(), quantizer.codebooks().end()),
            (std::vector<double>{1, 2, 3, 4, 5, 6, 0.5, 0, -0.5, 0, 0, 0.25}));
  const Bytes codes{2, 1};
  const std::vector<float> expected =
      this->name == "product" ? std::vector<float>{5, 6, -0.5, 0} : std::vector<float>{4.5, 6};
  EXPECT_EQ(std::get<std::vector<float>>(quantizer.decode(std::span(codes))), expected);
}

TYPED_TEST(Quantizers, RefuseEveryDamagedFileByName) {
  const std::string bytes = TypeParam::fit(this->table.input(), 2, {.n_codes = 2}).to_bytes();
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    EXPECT_TRUE(fails_with<BadInput>([&] { TypeParam::from_bytes(bytes.substr(0, at)); },
                                     {"the quantizer is"}))
        << at;
    std::string changed = bytes;
    changed[at] = static_cast<char>(changed[at] ^ 0x41);
    EXPECT_TRUE(fails_with<BadInput>([&] { TypeParam::from_bytes(changed); }, {"the quantizer "}))
        << at;
  }
  const std::vector<double> values(6);
  for (const char* count : {"4", "0", "-2", "2x"}) {
    const std::string file =
        detail::bytes_of({.columns = 1,
                          .metadata = {{"quantizer", this->name}, {"n_codebooks", count}},
                          .tensors = {{"codebooks", {values}}}});
    EXPECT_TRUE(fails_with<BadInput>([&] { TypeParam::from_bytes(file); },
                                     {"'n_codebooks'", count, "6 rows"}));
  }
}

TYPED_TEST(Quantizers, AreNotTakenForModelsNorReplaceThem) {
  const ScratchFolder folder;
  const TypeParam quantizer = this->fitted(this->table.input());
  const Model model = Model::from_centroids(this->table.input());
  quantizer.save(folder.path() / "q");
  quantizer.save(folder.path() / "q");
  model.save(folder.path() / "m");
  EXPECT_EQ(TypeParam::load(folder.path() / "q").to_bytes(), quantizer.to_bytes());
  EXPECT_TRUE(
      fails_with<BadInput>([&] { Model::load(folder.path() / "q"); }, {this->name, "quantizer"}));
  EXPECT_TRUE(
      fails_with<BadInput>([&] { TypeParam::load(folder.path() / "m"); }, {"k-means model"}));
  EXPECT_THROW(model.save(folder.path() / "q"), InvalidArgument);
  EXPECT_THROW(quantizer.save(folder.path() / "m"), InvalidArgument);
  quantizer.save(folder.path() / "m", {.overwrite = true});
  EXPECT_EQ(read_file(folder.path() / "m"), quantizer.to_bytes());
}

TYPED_TEST(Quantizers, NameWhatIsWrongWithTheirInput) {
  const TypeParam quantizer = this->fitted(this->table.input());
  std::vector<double> values = this->table.values;
  values[6 * 9 + 5] = NAN;
  const Table bad(values, 6);
  EXPECT_TRUE(fails_with<BadInput>([&] { this->fitted(bad.input()); }, {"row 9, column 5", "NaN"}));
  EXPECT_TRUE(fails_with<BadInput>([&] { quantizer.encode(bad.input()); }, {"row 9, column 5"}));
  EXPECT_TRUE(fails_with<InvalidArgument>([&] { quantizer.encode(lattice(2).input()); },
                                          {"2 features", "has 6"}));
  EXPECT_TRUE(fails_with<InvalidArgument>([&] { TypeParam::fit(this->table.input(), 3); },
                                          {"n_codes is 256", "200"}));
  EXPECT_TRUE(
      fails_with<InvalidArgument>([&] { TypeParam::fit(this->table.input(), 0); }, {" is 0"}));
  EXPECT_TRUE(fails_with<BadInput>([&] { quantizer.decode(Codes(Bytes{0, 0, 0, 1, 8, 2})); },
                                   {"row 1, column 1", "code 8", "0 to 7"}));
  EXPECT_TRUE(fails_with<InvalidArgument>([&] { quantizer.decode(Codes(Bytes{0, 0})); },
                                          {"2 codes", "has 3"}));
}

TEST(ProductQuantizer, HasTheCodebooksOfLoneFitsOnItsSubspaces) {
  const Table rows = blobs(300, 6, 20, 4, DataType::float64);
  const auto quantizer = ProductQuantizer::fit(
      rows.input(), 2, {.n_codes = 5, .algorithm = Algorithm::lloyd, .seed = 3});
  const Model second = fit(MatrixView<double>{&rows.values[3], 300, 3, 6},
                           {.k = 5, .n_init = 1, .max_iter = 25, .seed = 3})
                           .model;
  EXPECT_TRUE(std::ranges::equal(quantizer.codebooks().subspan(15), second.centroids()));
  EXPECT_TRUE(std::holds_alternative<std::vector<double>>(
      quantizer.decode(quantizer.encode(rows.input()))));
  EXPECT_TRUE(fails_with<InvalidArgument>([&] { ProductQuantizer::fit(rows.input(), 4); },
                                          {"n_subspaces is 4", "6 features"}));
  EXPECT_TRUE(fails_with<BadInput>([&] { ResidualQuantizer::from_bytes(quantizer.to_bytes()); },
                                   {"'product' quantizer"}));
}

TEST(ProductQuantizer, CodesAreOfTheSmallestTypeThatHoldsThem) {
  for (const auto& [codes, kind] : {std::pair{256, 0}, {257, 1}, {65536, 1}, {65537, 2}}) {
    std::vector<double> values(codes);
    for (int i = 0; i < codes; ++i) values[i] = i;
    const auto quantizer = ProductQuantizer::from_bytes(
        detail::bytes_of({.columns = 1,
                          .metadata = {{"quantizer", "product"}, {"n_codebooks", "1"}},
                          .tensors = {{"codebooks", {values}}}}));
    const Codes last = quantizer.encode(Table({1e9}).input());
    EXPECT_EQ(last.index(), kind);
    EXPECT_EQ(std::get<std::vector<float>>(quantizer.decode(last)).at(0), codes - 1);
  }
}

}  // namespace
}  // namespace tilemeans::testing
