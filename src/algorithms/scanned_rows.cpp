#include "src/algorithms/scanned_rows.hpp"

#include "src/algorithms/job_setup.hpp"
#include "src/core/statistics.hpp"
#include "src/monitor/nvtx_range.hpp"

namespace tilemeans::detail {

ScannedRows::ScannedRows(Call& call, const Options& options) {
  const NvtxRange range("tilemeans scanning");
  Rows& rows = call.rows;
  check_options(options, rows.count(), rows.features());
  call.memory.counter().add(column_bytes(rows.features()));
  description = {
      .k = options.k, .features = rows.features(), .type = rows.type(), .columns = options.columns};

  facts = scan_rows(call.host_pass(), options.columns);
  if (facts.largest_weight == 0)
    throw BadInput("every weight is zero; at least one must be positive");
  if (options.standardize) {
    description.means = column_means(call.host_pass(), facts);
    description.scales = column_scales(call.host_pass(), facts, description.means);
    rows.set_scaling({description.means, description.scales});
    facts = scan_rows(call.host_pass(), options.columns);
  }
  job = describe_fit(rows, options, facts.sums, call.pool.threads());
}

}  // namespace tilemeans::detail
