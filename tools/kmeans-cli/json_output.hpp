#pragma once

// Each function gives one line of JSON. Keys are only ever added.

#include <string>
#include <vector>

#include <tilemeans/devices.hpp>
#include <tilemeans/sweep.hpp>

#include "outcome.hpp"

namespace tilemeans::cli {

std::string as_json(const Run& run, const Result& result);
std::string as_json(const Run& run, const Prediction& prediction);
std::string as_json(const Run& run, const SweepResult& sweep);
std::string as_json(const Forecast& forecast);
std::string as_json(const std::filesystem::path& generated, const Shape& shape, std::int64_t k);
std::string as_json(const std::vector<DeviceInfo>& devices);
std::string failure_json(const Failure& failure);

std::string iteration_event(double seconds, std::int64_t k, const Iteration& iteration);
std::string fallback_event(double seconds, const Fallback& fallback);
std::string resource_event(const ResourceSample& sample);

/// `text` in quotes, with no line end.
std::string json_string(const std::string& text);

}  // namespace tilemeans::cli
