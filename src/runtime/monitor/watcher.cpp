#include "src/runtime/monitor/watcher.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include <tilemeans/error.hpp>

namespace tilemeans {

Steering MemoryPolicy::operator()(const ResourceSample& sample) const {
  const MemoryUse& host = sample.host;
  if (cancel_above_process > 0 &&
      host.process_bytes.value_or(host.fit_bytes) > cancel_above_process) {
    return {Steering::Action::cancel};
  }
  if (pause_below_available <= 0 || !host.available_bytes) return {};
  const std::int64_t spare = *host.available_bytes - pause_below_available;
  if (spare < 0) return {Steering::Action::pause};
  // A call that took all the memory there is would wait for itself for ever.
  const bool is_starting = host.fit_bytes == 0;
  return {.host_memory = is_starting ? spare - spare / 8 : 0};
}

namespace detail {
namespace {

/// Keeps 0 from spinning, and `milliseconds::max()` from overflowing the clock.
std::chrono::milliseconds bounded(std::chrono::milliseconds interval) {
  if (interval.count() < 0) {
    throw InvalidArgument("the monitor's interval is " + std::to_string(interval.count()) +
                          " ms, but must not be negative");
  }
  return std::clamp<std::chrono::milliseconds>(interval, std::chrono::milliseconds(1),
                                               std::chrono::years(1));
}

std::string describe_cancellation(const ResourceSample& sample) {
  const auto mebibytes = [](std::int64_t bytes) { return std::to_string(bytes >> 20) + " MiB"; };
  std::string text = "cancelled by the resource monitor";
  if (const MemoryUse& host = sample.host; host.process_bytes && host.available_bytes) {
    text += " when this process held " + mebibytes(*host.process_bytes) + " of host memory (" +
            mebibytes(host.fit_bytes) + " for this call) and " + mebibytes(*host.available_bytes) +
            " were available";
  }
  return text;
}

void lower(std::atomic<std::int64_t>& budget, std::int64_t bytes) {
  if (bytes > 0 && (budget == 0 || bytes < budget)) budget = bytes;
}

}  // namespace

/// The monitor's thread writes the answers under `mutex`; the atomics let the engine poll them.
class Watcher::Impl {
 public:
  void start(const Monitor& monitor, const MemoryCounter& host, const MemoryCounter& device,
             const SampleSources& sources) {
    monitor_ = {monitor.on_sample, bounded(monitor.interval)};
    try {
      thread_ = std::jthread(
          [&, sources](const std::stop_token& finished) { run(finished, host, device, sources); });
    } catch (const std::system_error& error) {
      throw OutOfMemory(ErrorKind::host_out_of_memory,
                        std::string("cannot start the monitor's thread (") + error.what() +
                            "): raise the limit on memory or on processes",
                        0, {.name = "pthread_create", .code = error.code().value()});
    }
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return answered_ || failed; });
  }

  std::stop_token stop;
  std::mutex mutex;
  std::condition_variable_any changed;
  std::string pci_bus_id;
  std::exception_ptr failure;  ///< Never changes once `failed` is set.
  std::atomic<bool> failed{false};
  std::atomic<bool> paused{false};
  std::atomic<std::int64_t> host_budget{0};
  std::atomic<std::int64_t> device_budget{0};

 private:
  void run(const std::stop_token& finished, const MemoryCounter& host, const MemoryCounter& device,
           const SampleSources& sources) noexcept {
    try {
      Sampler sampler(sources);
      do {
        ResourceSample sample = sampler.take(watched_gpu());
        sample.paused = paused;
        sample.host.fit_bytes = host.held();
        sample.device.fit_bytes = device.held();
        const Steering steering = monitor_.on_sample(sample);
        if (steering.action == Steering::Action::cancel) {
          throw Cancelled(describe_cancellation(sample));
        }
        publish(steering);
      } while (sleep(finished));
    } catch (...) {
      const std::scoped_lock lock(mutex);
      failure = std::current_exception();
      failed = true;
      changed.notify_all();
    }
  }

  std::string watched_gpu() {
    const std::scoped_lock lock(mutex);
    return pci_bus_id;
  }

  void publish(const Steering& steering) {
    const std::scoped_lock lock(mutex);
    lower(host_budget, steering.host_memory);
    lower(device_budget, steering.device_memory);
    paused = steering.action == Steering::Action::pause;
    answered_ = true;
    changed.notify_all();
  }

  /// False once the call is over.
  bool sleep(const std::stop_token& finished) {
    std::unique_lock lock(mutex);
    return !changed.wait_for(lock, finished, monitor_.interval,
                             [&] { return finished.stop_requested(); });
  }

  Monitor monitor_;
  bool answered_ = false;
  std::jthread thread_;  ///< Last, so that it is joined before the rest is destroyed.
};

Watcher::Watcher(const Execution& execution, const MemoryCounter& host, const MemoryCounter& device,
                 const SampleSources& sources)
    : impl_(std::make_unique<Impl>()) {
  impl_->stop = execution.stop;
  if (execution.monitor.on_sample) impl_->start(execution.monitor, host, device, sources);
}

Watcher::~Watcher() = default;

void Watcher::watch_gpu(const std::string& pci_bus_id) {
  const std::scoped_lock lock(impl_->mutex);
  impl_->pci_bus_id = pci_bus_id;
}

void Watcher::throw_if_cancelled() const {
  if (impl_->stop.stop_requested()) throw Cancelled("cancelled on request");
  if (impl_->failed) std::rethrow_exception(impl_->failure);
}

bool Watcher::pause_requested() const { return impl_->paused; }
std::int64_t Watcher::host_budget() const { return impl_->host_budget; }
std::int64_t Watcher::device_budget() const { return impl_->device_budget; }

void Watcher::wait_while_paused() {
  {
    std::unique_lock lock(impl_->mutex);
    impl_->changed.wait(lock, impl_->stop, [&] { return !impl_->paused || impl_->failed; });
  }
  throw_if_cancelled();
}

}  // namespace detail
}  // namespace tilemeans
