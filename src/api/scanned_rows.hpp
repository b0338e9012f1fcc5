#pragma once

#include <tilemeans/fit.hpp>

#include "src/algorithms/fit_schedule.hpp"
#include "src/data/scan.hpp"
#include "src/model/model_data.hpp"
#include "src/runtime/call.hpp"

namespace tilemeans::detail {

/// Makes a fit take its rows as one batch of a stream.
struct StreamBatch {
  const ModelData* earlier = nullptr;  ///< The model that it moves, whose scaling stays.
};

/// The first passes of a fit: checks the options and the rows, and scales them if asked.
/// The call's rows point into this object from then on.
struct ScannedRows {
  ScannedRows(Call& call, const Options& options, std::optional<StreamBatch> stream = {});
  ScannedRows(const ScannedRows&) = delete;
  ScannedRows& operator=(const ScannedRows&) = delete;

  FitSchedule schedule;
  ModelData description;  ///< The model without its centroids.
  RowFacts facts;
  Job job;
};

}  // namespace tilemeans::detail
