#pragma once

// Parsers of flags' values. Each throws `InvalidArgument` with what it expected.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <tilemeans/fit.hpp>

namespace tilemeans::cli {

/// A whole number in decimal, also as "2e6".
std::int64_t parse_count(std::string_view text, std::int64_t least, std::int64_t most);

std::uint64_t parse_seed(std::string_view text);

/// A finite number that is not negative.
double parse_amount(std::string_view text);

/// At least one byte, as "123456", "512MiB" or "1.5GB".
std::int64_t parse_size(std::string_view text);

/// Sets one interval of `checkpoint`, from "5" iterations or a time such as "10m", and turns the
/// other off.
void parse_interval(std::string_view text, Checkpointing& checkpoint);

/// Values and ranges such as "2..20,50,1000..9000:1000".
std::vector<std::int64_t> parse_ks(std::string_view text);

/// Splits at commas; "\," is a comma within a name.
std::vector<std::string> parse_names(std::string_view text);

char parse_delimiter(std::string_view text);

}  // namespace tilemeans::cli
