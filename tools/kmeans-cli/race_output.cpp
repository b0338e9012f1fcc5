#include "race_output.hpp"

#include <cmath>

namespace tilemeans::cli {

nlohmann::ordered_json race_json(std::span<const MethodRate> race) {
  if (race.empty()) return nullptr;
  nlohmann::ordered_json json{{"winner", race.front().method}};
  for (const MethodRate& rate : race) json["pairs_per_second"][rate.method] = rate.pairs_per_second;
  return json;
}

std::string race_text(std::span<const MethodRate> race) {
  std::string text = race.front().method + " won";
  for (const MethodRate& rate : race.subspan(1)) {
    const double share = rate.pairs_per_second / race.front().pairs_per_second;
    text += ", " + rate.method + " had " + std::to_string(std::lround(100 * share)) + "%";
  }
  return text + " of its speed";
}

}  // namespace tilemeans::cli
