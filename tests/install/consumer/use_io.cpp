#include <fstream>

#include <tilemeans/io.hpp>
#include <tilemeans/tilemeans.hpp>

int main() {
  std::ofstream("pairs.csv") << "x,y\n0,5\n1,5\n10,5\n11,5\n";
  const auto data = tilemeans::io::Dataset::open({"pairs.csv"});
  const tilemeans::Result result = tilemeans::fit(data.input(), {.k = 2});
  try {
    tilemeans::io::Dataset::open({"absent.csv"});
  } catch (const tilemeans::BadInput&) {
    return result.inertia == 1 ? 0 : 1;
  }
  return 1;
}
