#include "workload.hpp"

#include <algorithm>
#include <limits>

#include <tilemeans/plan.hpp>

#include "src/system/limits.hpp"
#include "src/system/spill_file.hpp"
#include "text.hpp"

namespace tilemeans::cli {
namespace {

/// The library takes a budget of 0 for no budget.
std::int64_t left_of(std::int64_t budget, std::int64_t taken) {
  return budget == 0 ? 0 : std::max<std::int64_t>(1, budget - taken);
}

bool names_host_minimum(const OutOfMemory& error) {
  return error.kind() == ErrorKind::host_out_of_memory && error.minimum_bytes() > 0;
}

bool can_be_read_twice(const std::filesystem::path& input) {
  std::error_code ignored;
  return input != "-" && (is_regular_file(input, ignored) || is_directory(input, ignored));
}

/// Reading may take hours, so what would stop the work after it is tried before.
void check_machine(const Arguments& arguments) {
  const Execution& execution = arguments.options.execution;
  if (!execution.spill_directory.empty()) {
    const tilemeans::detail::SpillFile trial(execution.spill_directory);
  }
  if (execution.device.kind != Device::Kind::cuda || arguments.command == Command::plan) return;
  try {
    plan_fit(Shape{1, 1}, {.k = 1, .execution = {.device = execution.device}});
  } catch (const OutOfMemory&) {
    // Ignored: only the real job can name its minimum.
  }
}

}  // namespace

OutOfMemory host_budget_too_small(std::int64_t budget, std::int64_t minimum) {
  const std::string need = "this job needs at least " + byte_size(minimum) + " of host memory";
  if (budget == 0) {
    return {ErrorKind::host_out_of_memory,
            need + ", which is more than is available; free some, or lower -k", minimum};
  }
  return {ErrorKind::host_out_of_memory,
          need + ", but the budget is " + byte_size(budget) + "; pass --host-memory " +
              std::to_string(minimum) + " or more",
          minimum};
}

Workload::Workload(const Arguments& arguments, Console& console, const std::optional<Model>& model)
    : budget_(arguments.options.execution.host_memory),
      reserved_(model ? static_cast<std::int64_t>(model->centroids().size_bytes()) : 0),
      data_(read(arguments, console, model)),
      options_(arguments.options) {
  console.warn(data_.summary().warnings);
  peak_ = reserved_ + data_.summary().peak_bytes;
  least_to_read_ = reserved_ + data_.summary().minimum_bytes;
  options_.columns = data_.columns();
  if (!arguments.initial_centroids.empty()) {
    initial_centroids_ = io::read_centroids(arguments.initial_centroids, data_);
    reserve(initial_centroids_->held_bytes());
    options_.initial_centroids = initial_centroids_->input();
    if (options_.k == 0) options_.k = initial_centroids_->rows();
    if (options_.n_init > 1) console.warn("--n-init has no effect with starting centroids");
  }
  read_seconds_ = console.seconds();
}

io::Dataset Workload::read(const Arguments& arguments, Console& console,
                           const std::optional<Model>& model) {
  check_machine(arguments);
  const Execution& execution = arguments.options.execution;
  io::ReadOptions options = arguments.reading;
  options.model = model;
  options.host_memory = left_of(budget_, reserved_);
  if (budget_ == 0 && arguments.policy.pause_below_available != 0) {
    // Otherwise our own rows could cause a pause that never ends.
    options.host_memory =
        left_of(tilemeans::detail::available_host_memory(), arguments.policy.pause_below_available);
  }
  options.threads = execution.threads;
  options.spill_directory = execution.spill_directory;
  options.stop = console.stop();
  options.on_progress = [&console](const io::ReadProgress& progress) {
    console.show({.name = "reading",
                  .fraction = progress.fraction,
                  .detail = counted(progress.rows, "row")});
  };
  console.show({.name = "reading"});

  for (;;) {
    try {
      return io::Dataset::open(arguments.inputs, options);
    } catch (const OutOfMemory& error) {
      const bool over = options.host_memory != 0 && error.minimum_bytes() > options.host_memory;
      if (!over || !std::ranges::all_of(arguments.inputs, can_be_read_twice)) throw;
      // `run` refuses a --host-memory this low, but only the data can tell which one is enough.
      options.host_memory = error.minimum_bytes();
    }
  }
}

std::int64_t Workload::attempt(const Job& job, std::int64_t budget) {
  std::int64_t minimum = std::numeric_limits<std::int64_t>::max();
  for (;;) {
    const std::int64_t job_budget = left_of(budget, held_bytes());
    try {
      peak_ = std::max(peak_, held_bytes() + job(job_budget));
      return 0;
    } catch (const OutOfMemory& error) {
      if (!names_host_minimum(error) || error.minimum_bytes() <= job_budget) throw;
      minimum = std::min(minimum, held_bytes() + error.minimum_bytes());
      if (!data_.in_memory() || output_has_begun_) return std::max(minimum, least_to_read_);
    }
    data_.move_to_disk();
  }
}

void Workload::run(const Job& job) {
  const bool could_read = budget_ == 0 || budget_ >= least_to_read_;
  const std::int64_t minimum = could_read ? attempt(job, budget_) : find_minimum(job);
  if (minimum != 0) throw host_budget_too_small(budget_, minimum);
}

std::int64_t Workload::find_minimum(const Job& job) { return attempt(job, 1); }

}  // namespace tilemeans::cli
