#pragma once

// The outcome of a race between a GPU's methods, which has the winner first.

#include <span>
#include <string>

#include <nlohmann/json.hpp>

#include <tilemeans/report.hpp>

namespace tilemeans::cli {

/// Null if there was no race.
nlohmann::ordered_json race_json(std::span<const MethodRate> race);

/// There was one.
std::string race_text(std::span<const MethodRate> race);

}  // namespace tilemeans::cli
