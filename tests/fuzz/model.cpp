#include <algorithm>
#include <cmath>

#include <tilemeans/error.hpp>

#include "src/model/model_file.hpp"
#include "tests/fuzz/targets.hpp"

namespace tilemeans::fuzz {
namespace {

bool check_model(std::string_view bytes) try {
  const Model model = Model::from_bytes(bytes);
  require(model.k() > 0 && std::ssize(model.centroids()) == model.k() * model.features(),
          "the centroids have the model's shape");
  require(model.columns().empty() || std::ssize(model.columns()) == model.features(),
          "each feature has a name, or none has");
  require(std::ranges::all_of(model.centroids(), [](double x) { return std::isfinite(x); }),
          "centroids are finite");
  require(std::ranges::all_of(model.column_scales(), [](double x) { return x > 0; }),
          "scales are positive");
  return true;
} catch (const BadInput&) {
  return false;
}

detail::ModelData plain_model() {
  detail::ModelData model;
  model.k = 2;
  model.features = 2;
  model.centroids = {1, 2, 3, 4};
  model.columns = {"x", "y"};
  return model;
}

/// Changed bytes rarely pass the checksum, so they also become the metadata and values of a file
/// that is sealed properly: a line for each entry, in order, and then the values.
std::string sealed(std::string_view bytes) {
  const detail::ModelData model = plain_model();
  detail::SafetensorsContent content = detail::describe_model(model);
  for (auto& [key, value] : content.metadata) {
    const std::string_view line = bytes.substr(0, bytes.find('\n'));
    bytes.remove_prefix(std::min(bytes.size(), line.size() + 1));
    if (line.empty()) continue;
    value = line;
    for (char& c : value) c &= 0x7F;
  }
  std::vector<double> values(std::max<std::size_t>(1, bytes.size() / 16) * 2, 1);
  bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * 8);
  content.type = DataType::float64;
  content.tensors["centroids"] = {values};
  std::string file;
  detail::write_safetensors(content, [&file](std::string_view part) { file += part; });
  return file;
}

bool run_model(std::string_view bytes) { return check_model(bytes) || check_model(sealed(bytes)); }

}  // namespace

Target model() {
  const detail::ModelData plain = plain_model();
  detail::SafetensorsContent content = detail::describe_model(plain);
  content.tensors["centroids"] = {plain.centroids};
  std::string file;
  detail::write_safetensors(content, [&file](std::string_view part) { file += part; });
  std::string lines;
  for (const auto& [key, value] : content.metadata) lines += value + "\n";
  return {run_model, {file, lines}};
}

}  // namespace tilemeans::fuzz
