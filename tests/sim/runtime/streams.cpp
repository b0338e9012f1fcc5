// Streams and events. Queued work runs only when the host waits for it, so a result that is read
// too early, or a stream that does not wait for another, gives a wrong answer every time.

#include <cfenv>

#include "tests/sim/runtime/state.hpp"

namespace tilemeans::sim {
namespace {

void advance(const Mark& mark) {
  while (mark.queue && mark.queue->done < mark.position) {
    const std::function<void()> work = std::move(mark.queue->work.front());
    mark.queue->work.pop_front();
    ++mark.queue->done;
    work();
  }
}

Mark end_of(const std::shared_ptr<Queue>& queue) { return {queue, queue ? queue->queued() : 0}; }

bool reached(const Mark& mark) { return !mark.queue || mark.queue->done >= mark.position; }

cudaError_t wait_for(const Mark& mark, int device) {
  ++state().counters.synchronisations;
  finish(mark);
  return state().devices[device].fault;
}

/// Unfinished work is "not ready" once, so that polling is exercised and still ends.
cudaError_t poll(const Mark& mark, int device) {
  if (reached(mark)) return state().devices[device].fault;
  wait_for(mark, device);
  return cudaErrorNotReady;
}

/// Will hold the device's clock as of the end of the work now in `queue`. It adds no work of its
/// own, so an event that is recorded on an idle stream has been reached.
std::shared_ptr<double> clock_after(Queue& queue) {
  const double& clock = state().devices[queue.device].seconds;
  auto seconds = std::make_shared<double>(clock);
  if (!queue.work.empty()) {
    queue.work.back() = [&clock, seconds, last = std::move(queue.work.back())] {
      last();
      *seconds = clock;
    };
  }
  return seconds;
}

cudaError_t with_queue(cudaStream_t stream, const std::function<cudaError_t(const Mark&)>& body) {
  return call(Needs::driver, [&] {
    const auto queue = queue_of(stream);
    return queue ? body(end_of(queue)) : cudaErrorInvalidResourceHandle;
  });
}

cudaError_t with_event(cudaEvent_t event, const std::function<cudaError_t(Event&)>& body) {
  return call(Needs::driver, [&] {
    const auto found = state().events.find(serial(event));
    return found != state().events.end() ? body(found->second)
                                         : reject("no such event", cudaErrorInvalidResourceHandle);
  });
}

}  // namespace

std::shared_ptr<Queue> queue_of(cudaStream_t stream) {
  State& all = state();
  if (serial(stream) <= serial(cudaStreamPerThread)) {
    ++all.counters.default_stream_uses;
    auto& queue = all.devices[current_device()].default_queue;
    if (!queue) queue = std::make_shared<Queue>(Queue{.device = current_device()});
    return queue;
  }
  const auto found = all.streams.find(serial(stream));
  if (found != all.streams.end()) return found->second;
  reject("no such stream");
  return nullptr;
}

void finish(const Mark& mark) {
  if (reached(mark)) return;
  // A device does not share the host's rounding and flush-to-zero modes.
  std::fenv_t host_modes;
  std::fegetenv(&host_modes);
  std::fesetenv(FE_DFL_ENV);
  expose_device_memory(true);
  if (state().machine.stream_order == StreamOrder::others_first) {
    for (const auto& [handle, queue] : state().streams) {
      if (queue != mark.queue) advance(end_of(queue));
    }
  }
  advance(mark);
  expose_device_memory(false);
  std::fesetenv(&host_modes);
}

void finish_device(int device) {
  finish(end_of(state().devices[device].default_queue));
  for (const auto& [handle, queue] : state().streams) {
    if (queue->device == device) finish(end_of(queue));
  }
}

void finish_before_free(int device) {
  ++state().counters.device_synchronisations;
  ++state().counters.synchronising_frees;
  finish_device(device);
}

void enqueue(Queue& queue, std::function<void()> work) {
  queue.work.emplace_back([device = queue.device, run = std::move(work)] {
    if (state().devices[device].fault == cudaSuccess) run();
  });
}

}  // namespace tilemeans::sim

using namespace tilemeans::sim;

cudaError_t cudaDeviceSynchronize() {
  return call(Needs::context, [] {
    ++state().counters.device_synchronisations;
    finish_device(current_device());
    return use_context();
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return call(Needs::context, [&] {
    if (flags != cudaStreamNonBlocking) return reject("blocking streams are not simulated");
    *stream = new_handle<cudaStream_t>();
    state().streams[serial(*stream)] = std::make_shared<Queue>(Queue{.device = current_device()});
    return cudaSuccess;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return with_queue(stream, [&](const Mark& end) {
    finish(end);
    if (state().streams.erase(serial(stream)) == 0) return reject("destroying the default stream");
    --state().counters.live_objects;
    return state().devices[end.queue->device].fault;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return with_queue(stream, [](const Mark& end) { return wait_for(end, end.queue->device); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return with_queue(stream, [](const Mark& end) {
    if (state().machine.streams_seem_busy && !reached(end)) return cudaErrorNotReady;
    return poll(end, end.queue->device);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return with_queue(stream, [&](const Mark& end) {
    return with_event(event, [&](const Event& awaited) {
      end.queue->work.emplace_back([mark = awaited.mark] { advance(mark); });
      return state().devices[end.queue->device].fault;
    });
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return call(Needs::context, [&] {
    *event = new_handle<cudaEvent_t>();
    state().events[serial(*event)] = {.device = current_device(),
                                      .timed = (flags & cudaEventDisableTiming) == 0};
    return cudaSuccess;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return with_event(event, [&](const Event& doomed) {
    const cudaError_t fault = state().devices[doomed.device].fault;
    state().events.erase(serial(event));
    --state().counters.live_objects;
    return fault;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return with_queue(stream, [&](const Mark& end) {
    return with_event(event, [&](Event& recorded) {
      if (recorded.device != end.queue->device) {
        return reject("event and stream are of different devices", cudaErrorInvalidResourceHandle);
      }
      recorded.mark = end;
      if (recorded.timed) recorded.seconds = clock_after(*end.queue);
      return state().devices[recorded.device].fault;
    });
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return with_event(event, [](const Event& found) { return wait_for(found.mark, found.device); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return with_event(event, [](const Event& found) { return poll(found.mark, found.device); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return with_event(start, [&](const Event& first) {
    return with_event(end, [&](const Event& last) {
      if (!first.seconds || !last.seconds || first.device != last.device) {
        return reject("timing events that are untimed, unrecorded or of different devices",
                      cudaErrorInvalidResourceHandle);
      }
      if (!reached(first.mark) || !reached(last.mark)) return cudaErrorNotReady;
      *milliseconds = static_cast<float>(1000 * (*last.seconds - *first.seconds));
      return state().devices[last.device].fault;
    });
  });
}
