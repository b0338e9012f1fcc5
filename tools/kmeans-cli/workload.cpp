#include "workload.hpp"

#include <algorithm>

#include <tilemeans/devices.hpp>
#include <tilemeans/io/ranks.hpp>
#include <tilemeans/plan.hpp>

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

std::int64_t value_bytes(const io::Dataset& data) {
  const Input input = data.input();
  return input.rows() * input.features() * size_of(input.data_type());
}

/// Reading may take hours, so what would stop the work after it is tried before.
void check_machine(const Execution& execution, Command command) {
  if (!execution.spill_directory.empty()) io::check_spill_directory(execution.spill_directory);
  if (execution.device.kind != Device::Kind::cuda || command == Command::plan) return;
  try {
    plan_fit(Shape{1, 1},
             {.k = 1, .execution = {.device = execution.device, .devices = execution.devices}});
  } catch (const OutOfMemory&) {
    // Ignored: only the real job can name its minimum.
  }
}

Options with_share_of_machine(Options options, const ProcessGroup& group) {
  options.execution = group.share_of_machine(options.execution);
  return options;
}

}  // namespace

OutOfMemory host_budget_too_small(std::int64_t budget, std::int64_t minimum) {
  const std::string need = "this job needs at least " + byte_size(minimum) + " of host memory";
  if (budget == 0 || budget >= minimum) {
    return {ErrorKind::host_out_of_memory,
            need + ", which is more than the machine and its limits leave; free some, raise any " +
                "ulimit -v or ulimit -d, or lower -k",
            minimum};
  }
  return {ErrorKind::host_out_of_memory,
          need + ", but the budget is " + byte_size(budget) + "; pass --host-memory " +
              std::to_string(minimum) + " or more",
          minimum};
}

Workload::Workload(const Arguments& arguments, Console& console, ProcessGroup& group,
                   const std::optional<Model>& model)
    : group_(group),
      options_(with_share_of_machine(arguments.options, group)),
      budget_(options_.execution.host_memory),
      spills_to_memory_(spills_to_memory(options_.execution.spill_directory)),
      reserved_(model ? static_cast<std::int64_t>(model->centroids().size_bytes()) : 0),
      data_(read(arguments, console, model)) {
  count_rows(console);
  peak_ = reserved_ + data_.summary().peak_bytes;
  least_for_rows_ = reserved_ + data_.summary().minimum_bytes;
  options_.columns = data_.columns();
  if (!arguments.initial_centroids.empty()) {
    const io::Dataset& centroids =
        initial_centroids_.emplace(read_centroids(arguments.initial_centroids));
    peak_ = std::max(peak_, held_bytes() + centroids.summary().peak_bytes);
    least_for_centroids_ = reserved_ + centroids.summary().minimum_bytes;
    // Their values count even on disk, since a larger budget would keep them in memory.
    reserve(centroids.held_bytes() + (centroids.in_memory() ? 0 : value_bytes(centroids)));
    options_.initial_centroids = centroids.input();
    if (options_.k == 0) options_.k = centroids.rows();
    if (options_.n_init > 1) console.warn("--n-init has no effect with starting centroids");
  }
  read_seconds_ = console.seconds();
}

io::Dataset Workload::read(const Arguments& arguments, Console& console,
                           const std::optional<Model>& model) {
  const Execution& execution = options_.execution;
  const Ranks& ranks = group_.ranks();
  check_machine(execution, arguments.command);
  if (arguments.mpi) io::check_same_inputs(arguments.inputs, arguments.reading, group_);
  io::ReadOptions options = arguments.reading;
  options.model = model;
  options.part = {ranks.rank, ranks.count};
  options.host_memory = left_of(budget_, reserved_);
  if (arguments.options.execution.host_memory == 0 && arguments.policy.pause_below_available != 0) {
    // Otherwise our own rows could cause a pause that never ends.
    options.host_memory = left_of(available_host_bytes() / ranks.local_count,
                                  arguments.policy.pause_below_available / ranks.local_count);
  }
  // `run` refuses a --host-memory below the reader's minimum, but only the data can tell which one
  // is enough for the job too.
  options.stretch_budget = true;
  options.threads = execution.threads;
  options.spill_directory = execution.spill_directory;
  options.stop = console.stop();
  RollCall roll_call(group_);
  options.on_progress = [&](const io::ReadProgress& progress) {
    roll_call.answer();
    console.show({.name = "reading",
                  .fraction = progress.fraction,
                  .detail = counted(progress.rows, "row") + (group_.alone() ? "" : " on rank 0")});
  };
  console.show({.name = "reading"});

  try {
    io::Dataset data = io::Dataset::open(arguments.inputs, options);
    roll_call.finish(console);
    return data;
  } catch (const OutOfMemory& error) {
    if (is_from_another_rank(error) || !names_host_minimum(error)) throw;
    throw host_budget_too_small(0, error.minimum_bytes());
  }
}

io::Dataset Workload::read_centroids(const std::filesystem::path& file) {
  const auto read_within_budget = [&](bool stretch) {
    return io::read_centroids(file, data_, {}, left_of(budget_, held_bytes()), stretch);
  };
  if (budget_ != 0 && data_.in_memory() && !spills_to_memory_) {
    try {
      // A pipe has only one try, so it gets all the room.
      if (std::error_code unknown; is_regular_file(file, unknown)) return read_within_budget(false);
    } catch (const OutOfMemory&) {
      // Ignored: there is more room once the rows are on disk.
    }
    data_.move_to_disk();
  }
  return read_within_budget(true);
}

std::int64_t Workload::least_to_read() const {
  return std::max(least_for_rows_,
                  initial_centroids_ ? data_.held_bytes() + least_for_centroids_ : 0);
}

void Workload::count_rows(Console& console) {
  for (const auto& warnings : gather_texts(group_, data_.summary().warnings))
    console.warn(warnings);
  rows_ = group_.sum(data_.rows());
  first_row_ = group_.sum_before(data_.rows());
  dropped_rows_ = group_.sum(data_.summary().dropped_rows);
  if (rows_ == 0) {
    throw BadInput("every row of " + data_.summary().files[0].string() +
                   " has a missing value; leave the sparse columns out with --exclude");
  }
  if (const std::int64_t idle = group_.sum(data_.rows() == 0 ? 1 : 0); idle > 0) {
    console.warn(grouped(idle) + " of " + counted(group_.ranks().count, "rank") +
                 " got no rows, since a CSV file or a Parquet row group is never divided; split "
                 "the input further, or start fewer ranks");
  }
}

std::optional<std::int64_t> Workload::try_once(const Job& job, std::int64_t job_budget) {
  group_.check();  // A rank that has failed already would not take part in what follows.
  try {
    group_.together([&] { peak_ = std::max(peak_, held_bytes() + job(job_budget)); });
    return std::nullopt;
  } catch (const OutOfMemory& error) {
    const bool own = group_.alone() || !is_from_another_rank(error);
    // A plan is also refused within the budget, if the process's limits leave less than that.
    const bool had_begun = !error.call().name.empty();
    const bool lacks_room = error.minimum_bytes() > job_budget || !had_begun;
    if (own && !(names_host_minimum(error) && lacks_room)) throw;
    if (!group_.any(own)) throw;
    // The next try would otherwise refuse this one's checkpoints.
    if (group_.any(own && had_begun) && !options_.checkpoint.directory.empty())
      options_.checkpoint.resume = true;
    return own ? error.minimum_bytes() : 0;
  }
}

std::int64_t Workload::attempt(const Job& job, std::int64_t budget) {
  while (const auto needed = try_once(job, left_of(budget, held_bytes()))) {
    const bool is_short = *needed > 0;
    const bool can_make_room =
        is_short && data_.in_memory() && !spills_to_memory_ && !output_has_begun_;
    if (!group_.any(can_make_room)) {
      const std::int64_t for_all =
          group_.maximum(is_short ? least_budget(*needed) : least_to_read());
      return is_short ? for_all : 0;
    }
    if (can_make_room) data_.move_to_disk();
  }
  return 0;
}

std::int64_t Workload::least_budget(std::int64_t job_minimum) const {
  const std::int64_t least = std::max(held_bytes() + job_minimum, least_to_read());
  if (!spills_to_memory_ || data_.in_memory()) return least;
  // Arrays that are read in place now are loaded once they take at most half, and then stay.
  const std::int64_t row_bytes = value_bytes(data_);
  return row_bytes <= least / 2 ? least + row_bytes : least;
}

void Workload::reserve_spill(std::int64_t bytes) {
  if (spills_to_memory_) reserve(bytes);
}

void Workload::run(const Job& job) {
  const bool could_read = budget_ == 0 || budget_ >= least_to_read();
  const std::int64_t minimum = could_read ? attempt(job, budget_) : find_minimum(job);
  if (minimum != 0) throw host_budget_too_small(budget_, minimum);
  group_.check();
}

std::int64_t Workload::find_minimum(const Job& job) { return attempt(job, 1); }

}  // namespace tilemeans::cli
