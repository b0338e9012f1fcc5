#include "src/api/scanned_rows.hpp"

#include "src/algorithms/job_setup.hpp"
#include "src/algorithms/training/fit_identity.hpp"
#include "src/api/scaled_model.hpp"
#include "src/base/nvtx_range.hpp"
#include "src/data/statistics.hpp"

namespace tilemeans::detail {
namespace {

/// A batch of sparse rows costs far less than the move of all centroids that follows it.
Options with_algorithm_for(Call& call, Options options) {
  if (options.algorithm == Algorithm::automatic && options.batch_size == 0 &&
      call.team.any(call.rows.is_sparse())) {
    options.algorithm = Algorithm::lloyd;
  }
  return options;
}

FitSchedule checked_schedule(Call& call, const Options& options,
                             std::optional<StreamBatch> stream) {
  check_ranks_agree(call, options);
  // A batch may have fewer rows than a model has centroids.
  const std::int64_t rows = call.rows.total();
  const bool has_model = stream && stream->earlier != nullptr;
  check_options(options, has_model && rows > 0 ? std::max(rows, options.k) : rows,
                call.rows.features());
  check_limits_suit(options, call.rows.weighted(), !call.team.alone());
  if (options.standardize && call.rows.is_sparse()) {
    throw InvalidArgument(
        "sparse rows cannot be standardized: subtracting the means would leave no zeros; scale "
        "their columns beforehand, or make them dense");
  }
  return {with_algorithm_for(call, options), rows, call.rows.features(), stream.has_value()};
}

}  // namespace

ScannedRows::ScannedRows(Call& call, const Options& options, std::optional<StreamBatch> stream)
    : schedule(checked_schedule(call, options, stream)),
      description{.k = options.k,
                  .features = call.rows.features(),
                  .type = call.rows.type(),
                  .columns = options.columns,
                  .metric = options.metric} {
  const NvtxRange range("tilemeans scanning");
  Rows& rows = call.rows;
  call.memory.counter().add(column_bytes(rows.features()));
  call.set_spilled_to_memory(spilled_to_memory(rows, options, schedule).value_or(0));
  const ModelData* const earlier = stream ? stream->earlier : nullptr;
  if (earlier != nullptr) {
    description.means = earlier->means;
    description.scales = earlier->scales;
    // A narrower batch must not round the model that it moves.
    if (earlier->type == DataType::float64) description.type = DataType::float64;
  }
  Scaling scaling = scaling_of(description);
  scaling.in_float64 = description.type != rows.type();
  rows.set_scaling(scaling);

  facts = scan_rows(call.host_pass(), options.columns);
  if (facts.largest_weight == 0)
    throw BadInput("every weight is zero; at least one must be positive");
  if (options.standardize) {
    description.means = column_means(call.host_pass(), facts);
    description.scales = column_scales(call.host_pass(), facts, description.means);
    rows.set_scaling(scaling_of(description));
    facts = scan_rows(call.host_pass(), options.columns);
  }
  if (schedule.batches > 1) {
    schedule = {options, rows.total(), rows.features(), false,
                total_weights(call.host_pass(), facts).effective_rows};
  }
  job = describe_fit(rows, schedule, facts.sums, call.pool.threads());
}

}  // namespace tilemeans::detail
