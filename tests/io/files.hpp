#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <string>
#include <vector>

#include <tilemeans/error.hpp>
#include <tilemeans/io.hpp>

#include "src/data/rows.hpp"
#include "src/model/model_data.hpp"
#include "tests/support/failure.hpp"
#include "tests/support/scratch_folder.hpp"

namespace tilemeans::testing {

using Names = std::vector<std::string>;
using Values = std::vector<double>;
using Parts = std::initializer_list<std::string_view>;

constexpr std::int64_t mebibyte = 1 << 20;

template <class T>
Values values_as(const Input& input) {
  std::vector<T> values(input.rows() * input.features());
  if (RowSource* source = detail::InputAccess::source(input)) {
    // In two parts, so that a read also starts in the middle.
    const std::int64_t split = input.rows() / 3;
    source->read(split, input.rows() - split, values.data() + split * input.features());
    source->read(0, split, values.data());
  } else {
    std::memcpy(values.data(), detail::InputAccess::view(input).data, values.size() * sizeof(T));
  }
  return {values.begin(), values.end()};
}

inline Values values_of(const io::Dataset& data) {
  const Input input = data.input();
  return input.data_type() == DataType::float64 ? values_as<double>(input)
                                                : values_as<float>(input);
}

inline Values weights_of(const io::Dataset& data) {
  const Input input = data.input();
  const auto held = detail::InputAccess::weights(input);
  Values weights(held.begin(), held.end());
  if (RowSource* source = detail::InputAccess::source(input); source && source->has_weights()) {
    weights.resize(input.rows());
    source->read_weights(0, weights);
  }
  return weights;
}

inline std::string warnings_of(const io::Dataset& data) {
  std::string all;
  for (const std::string& warning : data.summary().warnings) all += warning + "\n";
  return all;
}

inline Model model_of(const Values& centroids, std::int64_t features, const Names& columns,
                      DataType type = DataType::float64) {
  return detail::ModelAccess::make({.k = std::ssize(centroids) / features,
                                    .features = features,
                                    .type = type,
                                    .centroids = centroids,
                                    .columns = columns});
}

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

inline std::string npy(const std::string& type, const std::string& shape, const std::string& data,
                       const std::string& fortran = "False") {
  const std::string header =
      "{'descr': " + type + ", 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY" + std::string{1, 0, static_cast<char>(header.size()), 0} + header + data;
}

class Files : public ::testing::Test {
 protected:
  io::Dataset open(std::string_view name, std::string_view contents,
                   const io::ReadOptions& options = {}) const {
    return io::Dataset::open({folder.write(name, contents)}, options);
  }

  template <class Expected = BadInput>
  ::testing::AssertionResult refuses(std::string_view name, std::string_view contents, Parts parts,
                                     const io::ReadOptions& options = {}) const {
    return fails_with<Expected>([&] { open(name, contents, options); }, parts);
  }

  /// Writes labels that count the rows, and returns the file's contents.
  std::string labels_of(const io::Dataset& data, std::string_view name = "labels.csv",
                        const io::WriteOptions& options = {}) {
    io::OutputFile file(folder / name);
    io::LabelWriter writer(file, data, options);
    for (std::int32_t row = 0; row < data.rows(); ++row) {
      const double distance = row + 0.5;
      writer.write({row, {&row, 1}, {&distance, 1}});
    }
    writer.finish();
    file.commit();
    notices = file.notices();
    return read_file(folder / name);
  }

  ScratchFolder folder;
  Names notices;
};

}  // namespace tilemeans::testing
