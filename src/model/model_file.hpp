#pragma once

#include <string>
#include <string_view>

#include "src/model/model_data.hpp"
#include "src/model/safetensors.hpp"

namespace tilemeans::detail {

/// All of a model's file but its tensors.
SafetensorsContent describe_model(const ModelData& model);

/// Throws `FileDefect` for a negative one.
void read_weights(const SafetensorsReader& file, std::string_view name, std::span<double> weights);

/// The bytes that `Model::save` writes.
std::string serialize_model(const Model& model);

/// `Model::load` for bytes in memory. Whatever they are, it returns a valid model or throws
/// `BadInput`, in memory proportional to their length.
Model parse_model(std::string_view bytes);

}  // namespace tilemeans::detail
