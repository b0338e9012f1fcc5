#include "src/runtime/many_calls.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory_resource>
#include <mutex>
#include <optional>

#include "src/backend/cuda/gpu.hpp"

namespace tilemeans::detail {
namespace {

constexpr std::int64_t most_seats = 1024;
/// A seat costs the host about as much as fitting so many products a pass would.
constexpr double least_products_for_seat = 0x1p22;
/// In all: about what the CPU does while a GPU's context is made.
constexpr double least_products_for_gpu = 0x1p29;

/// Lets the problems' calls take from one call's memory, which counts and never overlaps.
class SharedResource final : public std::pmr::memory_resource {
 public:
  explicit SharedResource(HostMemory& memory) : memory_(memory) {}

 private:
  void* do_allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    return memory_.allocate(static_cast<std::int64_t>(bytes));
  }
  void do_deallocate(void* pointer, std::size_t bytes, std::size_t /*alignment*/) override {
    memory_.deallocate(pointer, static_cast<std::int64_t>(bytes));
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  HostMemory& memory_;
};

/// Hands the problems out to workers, and keeps the earliest failure.
class Queue {
 public:
  Queue(Call& call, const SmallProblems& problems, const SmallCall& run, int workers)
      : call_(call),
        problems_(problems),
        run_(run),
        resource_(call.memory),
        execution_{.device = Device::cpu(),
                   .threads = 1,
                   .host_resource = &resource_,
                   .spill_directory = call.execution.spill_directory,
                   .heartbeat = [this] { poll(); }},
        held_(call.memory.counter().held()),
        workers_(workers) {}

  /// By each worker, until no problem is left.
  void work(Seat* seat) {
    for (std::int64_t place = 0; (place = take_next()) < std::ssize(problems_.chosen); end_one()) {
      try {
        run_one(problems_.chosen[place], seat);
      } catch (const OutOfMemory&) {
        // Ignored: alone it has more room.
      } catch (const DeviceError&) {
        // Ignored: alone it recovers, or fails for good.
      } catch (...) {
        fail(place);
      }
    }
  }

  /// Only the calling thread tells the caller that the call is alive, so it stays to the end.
  void watch_others() {
    while (call_.is_calling_thread()) {
      try {
        poll();
      } catch (...) {
        fail(-1);
      }
      std::unique_lock lock(mutex_);
      if (ended_.wait_for(lock, std::chrono::milliseconds(50), [&] { return running_ == 0; }))
        return;
    }
  }

  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  void poll() {
    if (is_stopped_) throw Cancelled("stopped on request");
    try {
      call_.tick(0);
      if (call_.watcher.pause_requested()) call_.watcher.wait_while_paused();
    } catch (...) {
      fail(-1);
      throw;
    }
  }

 private:
  void run_one(std::int64_t problem, Seat* seat) {
    Execution execution = execution_;
    execution.host_memory = std::max<std::int64_t>((call_.host_budget() - held_) / workers_, 1);
    const Input& rows = problems_.all[problem];
    const AnyView& view = InputAccess::view(rows);
    const std::int64_t bytes = view.rows * view.features * size_of(view.type);
    // A fit reads its rows many times, and a few columns among many are slow to read.
    const bool is_scattered =
        view.data != nullptr && !view.on_device && view.row_stride > 2 * view.features;
    const bool is_copied =
        view.on_device ? seat != nullptr : is_scattered && 4 * bytes <= execution.host_memory;
    if (!is_copied) return run_(problem, rows, execution, seat);

    const HostArray<std::byte> copy(call_.memory, bytes);
    execution.host_memory = std::max<std::int64_t>(execution.host_memory - bytes, 1);
    view.on_device ? seat->fetch(view, copy.data()) : pack_rows(view, copy.data(), view.features);
    run_(
        problem,
        InputAccess::from_view({copy.data(), view.type, view.rows, view.features, view.features, 1},
                               InputAccess::weights(rows)),
        execution, seat);
  }

  std::int64_t take_next() {
    const std::scoped_lock lock(mutex_);
    if (failure_ || next_ == std::ssize(problems_.chosen)) return std::ssize(problems_.chosen);
    ++running_;
    return next_++;
  }

  void end_one() {
    const std::scoped_lock lock(mutex_);
    if (--running_ == 0) ended_.notify_all();
  }

  /// Called while an exception is being handled. Place -1 is the call's own, and stops all.
  void fail(std::int64_t place) {
    const std::scoped_lock lock(mutex_);
    if (failure_ && failed_place_ <= place) return;
    failure_ = std::current_exception();
    failed_place_ = place;
    if (place < 0) is_stopped_ = true;
  }

  Call& call_;
  const SmallProblems& problems_;
  const SmallCall& run_;
  SharedResource resource_;
  Execution execution_;
  std::int64_t held_;
  int workers_;

  std::mutex mutex_;
  std::condition_variable ended_;
  std::int64_t next_ = 0;
  int running_ = 0;
  std::atomic<bool> is_stopped_ = false;
  std::exception_ptr failure_;
  std::int64_t failed_place_ = 0;
};

const AnyView* first_on_device(const SmallProblems& problems) {
  for (const std::int64_t problem : problems.chosen) {
    if (const AnyView& view = InputAccess::view(problems.all[problem]); view.on_device)
      return &view;
  }
  return nullptr;
}

bool wants_gpu(const Call& call, const SmallProblems& problems) {
  const Device::Kind kind = single_device(call.execution).kind;
  if (kind != Device::Kind::automatic) return kind == Device::Kind::cuda;
  const double enough =
      std::max(least_products_for_gpu,
               least_products_for_seat * static_cast<double>(problems.chosen.size()));
  return first_on_device(problems) != nullptr ||
         ((problems.products >= enough || call.tuning.gpu_for_small_jobs) && gpu_is_present());
}

void run_on_threads(Call& call, const SmallProblems& problems, const SmallCall& run) {
  const int workers = call.pool.threads();
  if (std::ssize(problems.chosen) < workers) return;  // One by one they use more of them.
  Queue queue(call, problems, run, workers);
  call.pool.run(workers, workers, [&](std::int64_t /*task*/, int /*worker*/) {
    queue.work(nullptr);
    queue.watch_others();
  });
  queue.rethrow_failure();
}

void run_in_seats(Call& call, const SmallProblems& problems, const SmallCall& run) {
  const Execution& execution = call.execution;
  const AnyView* const on_device = first_on_device(problems);
  const std::unique_ptr<GpuBackend> gpu =
      open_gpu(single_device(execution, on_device).ordinal, on_device, execution.device_resource,
               call.device_bytes);
  if (execution.monitor.on_sample) call.watcher.watch_gpu(gpu->pci_bus_id());
  const SeatShape& shape = problems.seat.value();
  const SeatBytes each = seat_bytes(shape);
  std::int64_t device_room = gpu->usable_bytes();
  for (const std::int64_t budget : {execution.device_memory, call.watcher.device_budget()})
    device_room = budget > 0 ? std::min(device_room, budget) : device_room;
  const std::int64_t host_room = call.host_budget() - call.memory.counter().held();
  const std::int64_t wanted =
      std::min({most_seats, std::ssize(problems.chosen), device_room / each.device,
                host_room / (each.pinned + shape.host_bytes)});
  if (wanted < 1) return;
  const int seats = thread_count({.threads = static_cast<int>(wanted), .host_memory = host_room});

  std::optional<Queue> queue;  // It shares out the host memory that the seats leave.
  const std::unique_ptr<SharedGpu> shared =
      share_gpu(gpu->spec(), shape, seats,
                {execution.device_resource, call.device_bytes, call.memory, call.pool.threads(),
                 [&](std::int64_t /*rows_done*/) { queue.value().poll(); }});
  for (const std::int64_t problem : problems.chosen) {
    if (const AnyView& view = InputAccess::view(problems.all[problem]); view.on_device)
      shared->follow(view);
  }
  call.report().plan = {.device = Device::cuda(gpu->spec().ordinal),
                        .method = "shared",
                        .peak_device_bytes = each.device};
  queue.emplace(call, problems, run, seats);
  ThreadPool pool(seats);
  pool.run(seats, seats, [&](std::int64_t index, int /*worker*/) {
    if (index >= pool.threads()) return;  // The system refused its thread.
    shared->use_seat(static_cast<int>(index), pool.threads(),
                     [&](Seat& seat) { queue.value().work(&seat); });
    queue.value().watch_others();
  });
  queue.value().rethrow_failure();
}

}  // namespace

void run_side_by_side(Call& call, const SmallProblems& problems, const SmallCall& run) {
  if (problems.chosen.empty()) return;
  if (!wants_gpu(call, problems)) return run_on_threads(call, problems, run);
  if (!problems.seat || !call.tuning.gpu_method.empty()) {
    if (single_device(call.execution).kind == Device::Kind::automatic)
      run_on_threads(call, problems, run);
    return;
  }
  try {
    run_in_seats(call, problems, run);
  } catch (const OutOfMemory&) {
    // Ignored: one by one they need less.
  } catch (const DeviceError&) {
    // Ignored: each meets it again, and then recovers or fails for good.
  }
}

}  // namespace tilemeans::detail
