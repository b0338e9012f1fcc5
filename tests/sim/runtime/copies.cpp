// Copies and fills. As on hardware, pageable host memory is read before the call returns and pinned
// memory only when the stream gets there.

#include <cstring>
#include <vector>

#include "tests/sim/runtime/state.hpp"

using namespace tilemeans::sim;

namespace {

enum class Place : std::uint8_t { pageable, pinned, device };

Place place_of(const void* pointer, std::size_t bytes) {
  const auto found = allocation_at(pointer);
  if (found == state().allocations.end()) return Place::pageable;
  const std::size_t room = found->second.bytes - (serial(pointer) - serial(found->first));
  const bool on_device = found->second.kind == MemoryKind::device;
  if (room == 0 && !on_device) return Place::pageable;
  if (bytes > room || found->second.freed) violation("a copy or fill runs outside its allocation");
  return on_device ? Place::device : Place::pinned;
}

void copy_lines(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                std::size_t width, std::size_t height) {
  for (std::size_t line = 0; line < height; ++line) {
    std::memcpy(static_cast<char*>(to) + line * to_pitch,
                static_cast<const char*>(from) + line * from_pitch, width);
  }
}

cudaError_t queue_copy(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                       std::size_t width, std::size_t height, cudaMemcpyKind kind,
                       cudaStream_t stream) {
  const auto queue = queue_of(stream);
  if (!queue) return cudaErrorInvalidResourceHandle;
  if (width == 0 || height == 0) return cudaSuccess;
  const Place target = place_of(to, (height - 1) * to_pitch + width);
  const Place source = place_of(from, (height - 1) * from_pitch + width);
  const auto direction = (source == Place::device ? 2 : 0) + (target == Place::device ? 1 : 0);
  if (kind != cudaMemcpyDefault && kind != direction) violation("a copy names the wrong direction");

  const auto bytes = static_cast<std::int64_t>(width * height);
  if (direction == cudaMemcpyHostToDevice) state().counters.bytes_to_device += bytes;
  if (direction == cudaMemcpyDeviceToHost) state().counters.bytes_to_host += bytes;
  // A card makes the host wait for this, but does not promise to, so the copy is still only queued.
  if (source == Place::device && target == Place::pageable) ++state().counters.synchronisations;
  const auto copy = [=](const void* lines, std::size_t pitch) {
    copy_lines(to, to_pitch, lines, pitch, width, height);
    if (direction == cudaMemcpyHostToDevice && height == 1) watch_pinned_addresses(to, width);
  };
  if (source == Place::pageable) {
    std::vector<char> staged(width * height);
    copy_lines(staged.data(), width, from, from_pitch, width, height);
    enqueue(*queue, [=, lines = std::move(staged)] { copy(lines.data(), width); });
  } else {
    enqueue(*queue, [=] { copy(from, from_pitch); });
  }
  return cudaSuccess;
}

}  // namespace

cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from,
                              std::size_t from_pitch, std::size_t width, std::size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream) {
  return call(Needs::context, [&] {
    if (width > to_pitch || width > from_pitch || to_pitch > INT32_MAX || from_pitch > INT32_MAX) {
      return reject("a pitch is under the width or over 2^31 - 1", cudaErrorInvalidPitchValue);
    }
    return queue_copy(to, to_pitch, from, from_pitch, width, height, kind, stream);
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return call(Needs::context, [&] { return queue_copy(to, 0, from, 0, bytes, 1, kind, stream); });
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return call(Needs::context, [&] {
    const std::int64_t waits = state().counters.synchronisations;
    const cudaError_t status = queue_copy(to, 0, from, 0, bytes, 1, kind, nullptr);
    state().counters.synchronisations = waits;  // Whatever the memory, it is one wait.
    return status != cudaSuccess ? status : cudaStreamSynchronize(nullptr);
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  return call(Needs::context, [&] {
    const auto queue = queue_of(stream);
    if (!queue) return cudaErrorInvalidResourceHandle;
    if (bytes == 0) return cudaSuccess;
    if (place_of(to, bytes) == Place::pageable) return reject("filling pageable host memory");
    enqueue(*queue, [=] { std::memset(to, value, bytes); });
    return cudaSuccess;
  });
}
