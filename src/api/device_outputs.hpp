#pragma once

// The results that a caller may ask for in GPU memory.

#include <cstdint>
#include <string_view>

#include <tilemeans/fit.hpp>

#include "src/data/rows.hpp"

namespace tilemeans::detail {

/// Throws `InvalidArgument` unless there is room for exactly `count` of what `noun` names.
void check_room(const void* data, std::int64_t size, std::int64_t count, std::string_view noun);

/// Throws unless the outputs that are set in `options` are on a GPU and have the right sizes.
void check_device_outputs(const Options& options, const Rows& rows);

/// Does nothing unless `options.device_centroids` is set.
void write_device_centroids(const Options& options, const Model& model);

}  // namespace tilemeans::detail
