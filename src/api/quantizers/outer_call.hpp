#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "src/runtime/call.hpp"
#include "src/runtime/whole_plan.hpp"

namespace tilemeans::detail {

inline LabelSink sink_into(std::span<std::int32_t> labels) {
  return [labels](const LabelBatch& batch) {
    std::ranges::copy(batch.labels, labels.begin() + batch.first_row);
  };
}

/// The call around a quantizer's fits and predictions, which have the monitor in turn.
class OuterCall {
 public:
  /// It holds `held` bytes throughout. A bad value is named here, by its place in the whole rows.
  OuterCall(const Input& input, const Execution& execution, std::int64_t held);

  Rows& rows() { return call_.rows; }
  HostMemory& memory() { return call_.memory; }
  std::int64_t room() { return call_.host_budget() - call_.memory.counter().held(); }

  /// Runs work(execution) in what is left of the budget.
  template <class Work>
  auto within_budget(Work work) {
    Execution inner = execution_;
    inner.host_memory = std::max<std::int64_t>(room(), 1);
    try {
      return work(inner);
    } catch (const OutOfMemory& error) {
      if (error.kind() != ErrorKind::host_out_of_memory ||
          error.minimum_bytes() <= inner.host_memory)
        throw;
      throw host_shortage(error.minimum_bytes() + call_.memory.counter().held(),
                          call_.host_budget());
    }
  }

  /// Copies rows, as they are clustered, and their weights if there is room for those.
  AnyView copy_rows(std::int64_t first, std::int64_t count, std::byte* out,
                    std::span<double> weights = {});

  /// Takes each copied row's centroid off it.
  void subtract(std::byte* copy, std::span<const double> centroids,
                std::span<const std::int32_t> labels);

 private:
  const Execution& execution_;
  Execution unwatched_;
  Call call_;
};

}  // namespace tilemeans::detail
