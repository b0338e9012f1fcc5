#pragma once

#include <tilemeans/io/writers.hpp>
#include <tilemeans/overview.hpp>
#include <tilemeans/sweep.hpp>

#include "history.hpp"
#include "outcome.hpp"

namespace tilemeans::cli {

struct ClusterView {
  const Result& result;
  const ColumnSpread& spread;  ///< Empty for sparse rows.
  const Projection& projection;
};

/// Writes a page that needs no other file and no network. `clusters` or `sweep` may be null. Its
/// size is bounded, whatever the numbers of rows, features and clusters.
void write_report(io::RawFile& file, const Run& run, const History& history,
                  const ClusterView* clusters, const SweepResult* sweep);

}  // namespace tilemeans::cli
